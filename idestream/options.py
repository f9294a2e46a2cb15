"""Groups of options that several commands share. Each decorator says which arguments it passes on."""

from __future__ import annotations

import csv
import functools
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from click.shell_completion import CompletionItem

from idestream_core.errors import SettingError
from idestream_core.models.registry import MODELS
from idestream_core.settings import FALSE_ALARMS, Settings
from idestream_core.transport.layout import ROLES, Layout
from idestream_producers.base import SourceOptions

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]

INPUT_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT_FILE = click.Path(dir_okay=False, path_type=Path)


class _Positive(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        return number if math.isfinite(number) else self.fail(f"{value} is not a finite number.", param, ctx)


POSITIVE = _Positive(min=0, min_open=True)


class Names(click.ParamType):  # type: ignore[type-arg]
    """Column names between commas. A name that holds a comma goes in double quotes."""

    name = "a,b"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not isinstance(value, str):
            return value
        names = next(csv.reader(value.splitlines(), skipinitialspace=True), [])
        return tuple(name.strip() for name in names if name.strip())


def option(*names: str, **attributes: Any) -> Callable[[], click.Option]:
    return functools.partial(click.Option, names, **attributes)


def option_group(
    *options: Callable[[], click.Parameter], **builders: Callable[[dict[str, Any]], Any]
) -> Decorator:
    """Add options to a command. With builders, it gets what they make in place of the options' values."""

    def decorate(command: Command) -> Command:
        declared: list[click.Parameter] = getattr(command, "__click_params__", [])
        parameters = [make() for make in options]
        names = {parameter.name for parameter in parameters}

        @functools.wraps(command)
        def with_built_arguments(**arguments: Any) -> Any:
            values = click.get_current_context().params
            rest = {name: value for name, value in arguments.items() if not builders or name not in names}
            return command(**rest, **{name: build(values) for name, build in builders.items()})

        others = [parameter for parameter in declared if parameter.name not in names]
        with_built_arguments.__click_params__ = [*others, *reversed(parameters)]  # type: ignore[attr-defined]
        return with_built_arguments

    return decorate


def _complete_source(_context: click.Context, _argument: click.Parameter, typed: str) -> list[CompletionItem]:
    from idestream_producers.datasets.catalogue import DATA_SETS

    names = [CompletionItem(name) for name in DATA_SETS if typed and name.startswith(typed)]
    is_file = any(entry.name.startswith(typed) for entry in Path().iterdir())
    return names if names and not is_file else [CompletionItem(typed, type="file")]


def _open_source(values: dict[str, Any]) -> object:
    from idestream_producers.sources import open_source

    return open_source(values["source"], source_options_of(values))


def source_options_of(values: dict[str, Any]) -> SourceOptions:
    named = [values.get(option) for option in ("label", "by", "key")]
    verbatim = ("label", *filter(None, named), *values.get("keep", ()), *values["time"])
    given = {field: values[field] for field in SourceOptions._fields if field in values}
    return SourceOptions(**given, verbatim=verbatim)


def settings_of(values: dict[str, Any]) -> Settings:
    parameters: dict[str, dict[str, str]] = {}
    for assignment in values["assignments"]:
        target, equals, value = assignment.partition("=")
        model, dot, parameter = target.strip().partition(".")
        if not (equals and dot):
            raise SettingError(f"--set takes MODEL.PARAMETER=VALUE, not {assignment!r}")
        parameters.setdefault(model, {})[parameter] = value.strip()
    given = {field: values[field] for field in Settings.__struct_fields__ if values.get(field) is not None}
    models = tuple(name for names in values["models"] for name in names)
    return Settings(**{**given, "models": models, "parameters": parameters})


def _connection(values: dict[str, Any]) -> object:
    from idestream_core.transport.client import Connection
    from idestream_core.transport.properties import load_properties

    properties = load_properties(values["client_properties"], os.environ)
    return Connection(values["bootstrap_servers"], properties, values["client"])


def _layout(values: dict[str, Any]) -> object:
    if values["group"] is None and not values.get("dry_run"):
        raise click.UsageError("Missing option '--group'.")
    group = "dry-run" if values["group"] is None else values["group"]
    return Layout.of(group, values["topic"], **{role: values[f"{role}_topic"] for role in ROLES})


_TIME = (
    option(
        "--time",
        type=Names(),
        default="",
        metavar="COLUMN[,...]",
        help="The record's own time, whole or in parts.",
    ),
    option("--time-format", metavar="FORMAT", help="How it is written, such as '%d/%m/%Y %H:%M', or excel."),
)

# Passes `source: Source`. A command's own --speed option, if it has one, paces the source too.
source_options = option_group(
    lambda: click.Argument(["source"], shell_complete=_complete_source),
    option("--limit", type=click.IntRange(min=1), metavar="N", help="Stop after N records."),
    option("--rate", type=POSITIVE, metavar="N", help="Deliver N records a second."),
    option("--loop", is_flag=True, help="Start again at the end."),
    option("--shuffle", type=click.IntRange(min=0), metavar="SEED", help="Put the records in random order."),
    option("--sort", is_flag=True, help="Put the records in the order of --time."),
    *_TIME,
    option("--delimiter", metavar="CHARACTER", help=r"What parts a CSV file's fields; \t for a tab."),
    option("--decimal", type=click.Choice([".", ","]), help="A CSV file's decimal mark."),
    option("--header/--no-header", default=None, help="Whether a table's first row holds names."),
    option("--skip-lines", type=click.IntRange(min=0), metavar="N", help="Lines above a table."),
    option("--encoding", metavar="NAME", help="A text file's encoding, such as cp1252.  [default: UTF-8]"),
    option("--sheet", metavar="NAME", help="Which sheet of a workbook to read."),
    source=_open_source,
)

# Passes `settings: Settings`. With a source, use `source.complete(settings)`.
model_options = option_group(
    option(
        "--model",
        "models",
        type=Names(),
        multiple=True,
        default=["ide"],
        metavar="NAME",
        shell_complete=lambda _context, _option, typed: [name for name in MODELS if name.startswith(typed)],
        help=f"One of {', '.join(MODELS)}; repeat it to run several.  [default: ide]",
    ),
    option("--set", "assignments", multiple=True, metavar="MODEL.PARAMETER=VALUE", help="Repeatable."),
    option("--seed", type=int, default=0, show_default=True, help="Seeds the models' random choices."),
    option("--label", metavar="COLUMN", help="The true class, if known.  [default: label]"),
    option("--features", type=Names(), default="", help="Use just these columns."),
    option("--ignore", type=Names(), default="", help="Leave these columns out."),
    option(
        "--categories/--no-categories",
        default=None,
        help="Whether text and codes with few values are features.  [default: they are]",
    ),
    option("--missing", multiple=True, metavar="VALUE", help="A placeholder, such as -999. Repeatable."),
    option("--keep", type=Names(), default="", help="Copy these columns to the output."),
    *_TIME,
    option("--by", metavar="COLUMN", help="Keep a model for each value of this column, or of @key."),
    option(
        "--max-devices",
        type=click.IntRange(min=1),
        metavar="N",
        help="The most values of --by that have a model at one time.",
    ),
    option(
        "--scale",
        type=click.Choice(["auto", "none"]),
        default="auto",
        show_default=True,
        help="Whether features are brought to one scale.",
    ),
    option(
        "--learn-first",
        type=click.IntRange(min=1),
        metavar="N",
        help="Learn from the first N records (of each device), and then hold the models still.",
    ),
    option(
        "--false-alarms",
        type=POSITIVE,
        metavar="N",
        help=f"Drift events to expect in a million records without change.  [default: {FALSE_ALARMS:g}]",
    ),
    settings=settings_of,
)

# Passes `host: str` and `port: int | None`.
serving_options = option_group(
    option("--port", type=click.IntRange(0, 65535), metavar="P", help="Serve the live page and /metrics."),
    option("--host", default="127.0.0.1", show_default=True, metavar="ADDRESS", help="Where to serve them."),
)

until_idle_option = click.option(
    "--until-idle", type=POSITIVE, metavar="SECONDS", help="Stop once nothing has come for so long."
)
notify_option = click.option("--notify", metavar="URL", help="Post each drift and recovery to this webhook.")

# Passes `connection: Connection`.
kafka_options = option_group(
    option("--bootstrap-servers", required=True, metavar="HOST:PORT", help="Some brokers of the cluster."),
    option(
        "--client-properties",
        type=INPUT_FILE,
        help="TLS, SASL and other client properties. IDESTREAM_KAFKA_* variables set them too.",
    ),
    option(
        "--client",
        type=click.Choice(["kafka-python", "confluent"]),
        help="The client library.  [default: confluent, if it is installed]",
    ),
    connection=_connection,
)

# Passes `layout: Layout`.
group_options = option_group(
    option("--topic", required=True, metavar="T", help="The input."),
    option("--group", metavar="G", help="The workers' consumer group.  [required, but not for a dry run]"),
    *(option(f"--{role}-topic", metavar="NAME", help=f"[default: G.{role}]") for role in ROLES),
    layout=_layout,
)
