"""`idestream run`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from idestream.options import (
    INPUT_FILE,
    OUTPUT_FILE,
    model_options,
    notify_option,
    serving_options,
    source_options,
)

if TYPE_CHECKING:
    from idestream_core.settings import Settings
    from idestream_producers.base import Source


@click.command()
@click.option("--out", type=OUTPUT_FILE, default="-", help="A .csv, .jsonl or .parquet.  [default: stdout]")
@click.option("--events", type=OUTPUT_FILE, help="Write drift and the clusters' lives as JSON Lines.")
@click.option("--rejects", type=OUTPUT_FILE, help="List the records that could not be used, and why.")
@click.option("--report", type=OUTPUT_FILE, help="Write an HTML report that opens offline.")
@click.option("--save", type=OUTPUT_FILE, help="Save the models at the end.")
@click.option("--load", type=INPUT_FILE, help="Continue from saved models.")
@click.option("--no-learn", is_flag=True, help="Only apply the loaded models.")
@click.option("--relabel", is_flag=True, help="Give every row its final cluster, in a second pass.")
@notify_option
@source_options
@model_options
@serving_options
def run(
    source: Source,
    settings: Settings,
    load: Path | None,
    no_learn: bool,
    relabel: bool,
    notify: str | None,
    host: str,
    port: int | None,
    **targets: Path | None,
) -> None:
    """Cluster or classify a file, a folder, a data set or stdin.

    SOURCE is a CSV, JSON Lines, Parquet, ARFF or Excel file (compressed or not), a folder or archive,
    a name from `idestream datasets`, or - for stdin.

    \b
    Example:
      idestream run sensors.csv --time timestamp --out clusters.csv --report report.html
    """
    from idestream.session import run_source, start_pipeline
    from idestream_consumers.sinks.results import Targets

    files = Targets(**targets)
    pipeline = start_pipeline(source.complete(settings), load, files, no_learn=no_learn, relabel=relabel)
    run_source(source, pipeline, files, (host, port), learn=not no_learn, relabel=relabel, notify=notify)
