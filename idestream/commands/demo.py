"""`idestream demo`."""

from __future__ import annotations

import logging
import socket
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import click

from idestream.options import OUTPUT_FILE, POSITIVE, serving_options

if TYPE_CHECKING:
    from producers.base import Source

log = logging.getLogger(__name__)

MODELS = ("ide", "birch", "som")
RATE = 16_500  # records a second, at which KDD'99 lasts half a minute
GENERATED_PHASE = 4 * RATE  # a change every four seconds is slow enough to watch
USUAL_PORT = 8000


@click.command()
@click.option(
    "--seconds", type=POSITIVE, default=30, metavar="N", show_default=True, help="How long to play."
)
@click.option("--report", type=OUTPUT_FILE, help="Where to leave the report.  [default: idestream-demo.html]")
@serving_options
def demo(seconds: float, report: Path | None, host: str, port: int | None) -> None:
    """Watch three clusterers follow the KDD'99 network traffic.

    It needs no broker. It prints the live page's address and each drift, and leaves a report.

    \b
    Example:
      idestream demo --seconds 60 --port 8080
    """
    from consumers.results import Targets
    from idestream.session import run_source
    from stream.pipeline import Pipeline
    from stream.settings import Settings

    source = _source(max(round(seconds * RATE), RATE // 10))
    address = (host, _free_port(host) if port is None else port)
    run_source(source, Pipeline(Settings(MODELS)), Targets(report=report or _new_report()), address)


def _source(records: int) -> Source:
    from producers.download import DownloadError
    from producers.sources import SourceOptions, arranged, generated_source, open_source

    options = SourceOptions(limit=records, rate=RATE, loop=True)
    try:
        return open_source("kdd99", options)
    except DownloadError:
        log.info("KDD'99 is not here and could not be downloaded, so this is a generated drifting stream.")
        return arranged(generated_source(min(GENERATED_PHASE, records // 3)), options)


def _free_port(host: str) -> int:
    """The usual one, or else 0 for any."""
    try:
        socket.create_server((host, USUAL_PORT)).close()
    except OSError:
        return 0
    return USUAL_PORT


def _new_report() -> Path:
    names = (Path(f"idestream-demo{f'-{number}' if number > 1 else ''}.html") for number in count(1))
    return next(name for name in names if not name.exists())
