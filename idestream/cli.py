"""The command line: its table of commands, and how failures reach the user."""

import atexit
import gc
import logging
import os
import sys
from pkgutil import resolve_name
from typing import Any

import click

from idestream.config import make_configurable
from idestream_core.errors import UserError

# `name` is the click command of that name in idestream/commands/<name>.py.
COMMANDS = (
    "demo",
    "run",
    "produce",
    "evaluate",
    "consume",
    "merge",
    "reset",
    "datasets",
)
REUSED_BYTES = 16 << 20  # more than any array of a batch


class Failure(click.ClickException):
    def __init__(self, message: str, exit_code: int = 1) -> None:
        super().__init__(" ".join(message.splitlines()))
        self.exit_code = exit_code  # type: ignore[misc]


class Commands(click.Group):
    """Loads a command when it is asked for, and ends each failure that a user can act on with one line."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in COMMANDS and cmd_name not in self.commands:
            self.add_command(make_configurable(resolve_name(f"idestream.commands.{cmd_name}:{cmd_name}")))
        return self.commands.get(cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except UserError as error:
            raise Failure(str(error)) from error
        except click.UsageError as error:
            raise Failure(error.format_message(), error.exit_code) from error
        except KeyboardInterrupt as error:
            raise Failure(str(error) or "interrupted", 130) from error
        except BrokenPipeError as error:
            raise Failure("the reader of the output closed the pipe", 141) from error
        except OSError as error:
            where = f"{error.filename}: " if error.filename else ""
            raise Failure(f"{where}{error.strerror or error}") from error


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="idestream")
def cli() -> None:
    """Cluster endless streams from files or Kafka, and see what drifted.

    Every option can also be set by an IDESTREAM_* variable (--limit by IDESTREAM_LIMIT) or in a TOML
    file given with --config.

    \b
    Example:
      idestream run sensors.csv --out clusters.csv --report report.html
    """


class _ToStderr(logging.Handler):
    """Writes above a progress bar, not through it."""

    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        tqdm.write(self.format(record), file=sys.stderr)


_HANDLER = _ToStderr()


def _tune_process() -> None:
    """A third of a short run went on collecting garbage among imported modules, and on idle BLAS threads."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Once glibc has freed a block of this size, it reuses smaller ones and maps no new pages for each batch.
    bytes(REUSED_BYTES)


def main() -> None:
    _tune_process()
    for package in ("idestream", "idestream_producers", "idestream_consumers", "idestream_core"):
        logging.getLogger(package).setLevel(logging.INFO)
        logging.getLogger(package).addHandler(_HANDLER)
    try:
        cli(prog_name="idestream")
    finally:
        try:
            sys.stdout.flush()
        except OSError:
            # Python flushes stdout as it exits, which would report a closed pipe or a full disk again.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
