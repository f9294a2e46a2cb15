"""`idestream evaluate`."""

from __future__ import annotations

import json
import logging
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from idestream.options import model_options, source_options
from idestream_core.data.batch import by_reason
from idestream_core.errors import SettingError, UserError

if TYPE_CHECKING:
    from idestream_core.settings import Settings
    from idestream_producers.sources import Source

log = logging.getLogger(__name__)


@click.command()
@source_options
@model_options
@click.option("--noise", metavar="LABEL", help="Do not score the records that have this label.")
@click.option("--json", "as_json", is_flag=True, help="Print the figures as one JSON object.")
def evaluate(source: Source, settings: Settings, noise: str | None, as_json: bool) -> None:
    """Score models on a stream, against its labels if it has any.

    Each record is answered before it is learnt. The last column is the trivial answer: one cluster, or
    the commonest class.

    \b
    Example:
      idestream evaluate kdd99 --model ide --model birch
    """
    from idestream_consumers.local.first_start import compiling_beside
    from idestream_consumers.local.progress import progress
    from idestream_core.evaluation.evaluator import Evaluator
    from idestream_core.pipeline.pipeline import Pipeline

    if source.endless:
        raise SettingError("evaluate needs a stream that ends: give --limit with --loop")
    settings = source.complete(settings)
    pipeline, evaluator = Pipeline(settings), Evaluator(settings, noise)
    columns = None
    with compiling_beside(settings.models), progress(source.total) as advance:
        for batch in source.batches():
            evaluator.observe(pipeline.process(batch))
            advance(batch.size)
            if not columns and (columns := pipeline.describe_columns()):
                log.info(columns)
    pipeline.settle()
    if evaluator.rejects.total() == evaluator.records:
        raise UserError(
            f"{source.name} has no usable record: {_counts(evaluator.records, evaluator.rejects)}"
        )
    report = evaluator.finish()
    click.echo(json.dumps(report) if as_json else "\n".join(_lines(report)))


def _counts(records: int, rejected: dict[str, int]) -> str:
    reasons = by_reason(rejected)
    return f"{records:,} records" + (f", {sum(rejected.values()):,} rejected ({reasons})" if rejected else "")


def _lines(report: dict[str, Any]) -> Iterator[str]:
    from idestream_consumers.reporting.words import aligned

    yield f"{_counts(report['records'], report['rejected'])}. {report['protocol']}\n"
    columns = {
        name: dict(_cells(figures)) for name, figures in (report["models"] | report["baseline"]).items()
    }
    names = list(dict.fromkeys(name for cells in columns.values() for name in cells))
    figures = [[model, *(cells.get(name, "") for name in names)] for model, cells in columns.items()]
    yield from aligned([["", *names], *figures], [False, *[True] * len(figures)], "   ")


def _cells(figures: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in figures.items():
        if isinstance(value, dict):
            yield from _cells(value, f"{name} of ")
        elif value is None:
            yield name, "n/a"
        else:
            yield prefix + name, f"{value:,}" if isinstance(value, int) else f"{value:.3f}"
