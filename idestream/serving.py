"""The live page and the metrics of a command, each on the port that the user chose for it."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from idestream.options import Command
    from idestream_consumers.reporting.monitor import Monitor

log = logging.getLogger(__name__)

Address = tuple[str, int | None]  # with no port, nothing is served


def metrics_options(command: Command) -> Command:
    """Passes `metrics_host: str` and `metrics_port: int | None`."""
    port = click.option(
        "--metrics-port",
        type=click.IntRange(0, 65535),
        metavar="P",
        help="Serve /metrics and the health checks here, without the page.",
    )
    host = click.option(
        "--metrics-host",
        default="127.0.0.1",
        show_default=True,
        metavar="ADDRESS",
        help="Where to serve those.",
    )
    return port(host(command))


@contextmanager
def served(monitor: Monitor, page: Address, metrics: Address = ("", None)) -> Iterator[None]:
    """The page shows records and has no login, so probes and Prometheus can have an address without it."""
    with ExitStack() as stack:
        for (host, port), with_page in ((page, True), (metrics, False)):
            if port is not None:
                from idestream_consumers.monitoring.server import serve

                url = stack.enter_context(serve(monitor, host, port, page=with_page))
                log.info(f"Live page: {url}" if with_page else f"Metrics: {url}metrics")
        yield
