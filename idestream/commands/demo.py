"""`idestream demo`."""

from __future__ import annotations

import logging
import os
import socket
from dataclasses import replace
from pathlib import Path
from tempfile import mkdtemp
from typing import TYPE_CHECKING

import click

from idestream.options import OUTPUT_FILE, POSITIVE, serving_options

if TYPE_CHECKING:
    from idestream_producers.base import Source

log = logging.getLogger(__name__)

MODELS = ("ide", "birch", "som")
RATE = 494_021 / 30  # records a second, at which KDD'99 lasts half a minute
GENERATED_PHASE = round(4 * RATE)  # a change every four seconds is slow enough to watch
SHORTEST = 0.1  # seconds; fewer records would show no clusters
REPORT = "idestream-demo.html"
USUAL_PORT = 8000


@click.command()
@click.option(
    "--seconds", type=POSITIVE, default=30, metavar="N", show_default=True, help="How long to play."
)
@click.option("--report", type=OUTPUT_FILE, help=f"Where to leave the report.  [default: {REPORT}]")
@serving_options
def demo(seconds: float, report: Path | None, host: str, port: int | None) -> None:
    """Watch three clusterers follow the KDD'99 network traffic.

    It needs no broker. It prints the live page's address and each drift, and leaves a report.

    \b
    Example:
      idestream demo --seconds 60 --port 8080
    """
    from idestream.session import run_source
    from idestream_consumers.sinks.results import Targets
    from idestream_core.pipeline.pipeline import Pipeline
    from idestream_core.settings import Settings

    source = _source(round(max(seconds, SHORTEST) * RATE))
    source = replace(source, endless=True)  # so that Ctrl-C, too, leaves the summary and the report
    address = (host, _free_port(host) if port is None else port)
    run_source(source, Pipeline(Settings(MODELS)), Targets(report=report or _report_path()), address)


def _source(records: int) -> Source:
    from idestream_producers.datasets.download import DownloadError
    from idestream_producers.sources import SourceOptions, arranged, generated_source, open_source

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


def _report_path() -> Path:
    return Path("." if os.access(".", os.W_OK) else mkdtemp(), REPORT)
