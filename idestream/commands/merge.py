"""`idestream merge`."""

from __future__ import annotations

from contextlib import ExitStack
from typing import TYPE_CHECKING

import click

from idestream.options import kafka_options, serving_options, until_idle_option
from idestream.serving import metrics_options, served
from idestream_consumers.signals import stop_signal

if TYPE_CHECKING:
    from idestream_core.transport.client import Connection


@click.command()
@kafka_options
@click.option("--group", required=True, metavar="G", help="The workers' consumer group, which is not joined.")
@click.option("--checkpoints-topic", metavar="NAME", help="As the workers have it.  [default: G.checkpoints]")
@click.option("--clusters-topic", metavar="NAME", help="Where the map goes.  [default: G.clusters]")
@serving_options
@metrics_options
@until_idle_option
def merge(
    connection: Connection,
    group: str,
    checkpoints_topic: str | None,
    clusters_topic: str | None,
    host: str,
    port: int | None,
    metrics_host: str,
    metrics_port: int | None,
    until_idle: float | None,
) -> None:
    """Keep one clustering across the partitions of a group.

    Each partition has its own model and its own cluster ids. This writes a map from them to global ids
    to the topic G.clusters, as JSON with `partition`, `cluster` and `global_cluster`.

    \b
    Example:
      idestream merge --bootstrap-servers localhost:9092 --group kdd-ide --port 8001
    """
    with stop_signal() as stop, ExitStack() as stack:
        from idestream_consumers.kafka.merge import Merge
        from idestream_consumers.reporting.monitor import Monitor

        topics = checkpoints_topic or f"{group}.checkpoints", clusters_topic or f"{group}.clusters"
        monitor = Monitor(topics[1], views=(port, metrics_port) != (None, None), ready=False)
        stack.enter_context(served(monitor, (host, port), (metrics_host, metrics_port)))
        click.echo(Merge(connection, *topics, monitor, stop, until_idle).run())
