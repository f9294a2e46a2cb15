"""`idestream consume`."""

from __future__ import annotations

import logging
from contextlib import ExitStack
from typing import TYPE_CHECKING

import click

from idestream.options import POSITIVE, group_options, kafka_options, model_options, serving_options
from idestream_consumers.signals import stop_signal

if TYPE_CHECKING:
    from idestream_core.settings import Settings
    from idestream_core.transport.client import Connection
    from idestream_core.transport.layout import Layout

log = logging.getLogger(__name__)


@click.command()
@kafka_options
@group_options
@click.option(
    "--from",
    "start_text",
    default="earliest",
    show_default=True,
    metavar="earliest|latest|TIME",
    help="Where a new group begins. TIME is as in 2026-05-01T08:00 (UTC).",
)
@model_options
@serving_options
@click.option(
    "--until-idle", type=POSITIVE, metavar="SECONDS", help="Stop once nothing has come for so long."
)
@click.option("--dry-run", is_flag=True, help="Show what would be made of the topic; join and write nothing.")
@click.option("--keep-going", is_flag=True, help="Go on even if nearly all messages are rejects.")
@click.option("--reject-payloads", is_flag=True, help="Copy unreadable messages into their rejects.")
@click.option("--schema-registry", metavar="URL", help="For Avro and JSON in Schema Registry framing.")
@click.option("--schema-registry-login", metavar="USER:PASSWORD", help="Best given as a variable.")
def consume(
    connection: Connection,
    layout: Layout,
    start_text: str,
    settings: Settings,
    host: str,
    port: int | None,
    until_idle: float | None,
    dry_run: bool,
    keep_going: bool,
    reject_payloads: bool,
    schema_registry: str | None,
    schema_registry_login: str | None,
) -> None:
    """Run models on a Kafka topic, exactly once. Start more workers with the same group to scale out.

    \b
    Example:
      idestream consume --bootstrap-servers localhost:9092 --topic kdd --group kdd-ide --port 8000
    """
    with stop_signal() as stop, connection.explained(), ExitStack() as stack:
        from idestream_consumers.kafka.job import Job
        from idestream_consumers.kafka.loop import Worker
        from idestream_consumers.reporting.monitor import Monitor
        from idestream_consumers.reporting.summary import summarise
        from idestream_core.pipeline.pipeline import Pipeline
        from idestream_core.transport.decoding import Decoder
        from idestream_core.transport.group import Group
        from idestream_core.transport.positions import parse_start
        from idestream_core.transport.registry import SchemaRegistry

        start = parse_start(start_text)
        Pipeline(settings)  # a wrong option is refused before the cluster is touched
        registry = SchemaRegistry(schema_registry, schema_registry_login) if schema_registry else None
        decoder = Decoder(registry, refuse=not keep_going)
        if dry_run:
            from idestream_consumers.kafka import dry_run as trial

            for line in trial.dry_run(connection, layout.topic, settings, decoder, start):
                click.echo(line)
            return
        monitor = Monitor(layout.topic, views=port is not None, ready=False)
        if port is not None:
            from idestream_consumers.monitoring.server import serve

            log.info("Live page: %s", stack.enter_context(serve(monitor, host, port)))
        group = stack.enter_context(Group(connection, layout))
        group.prepare()
        group.begin(start)
        Worker(group, Job(settings, decoder, until_idle, keep_going, reject_payloads), monitor, stop).run()
    click.echo(summarise(monitor))
