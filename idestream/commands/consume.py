"""`idestream consume`."""

from __future__ import annotations

import logging
from contextlib import ExitStack
from typing import TYPE_CHECKING

import click

from consumers.signals import stop_signal
from idestream.options import POSITIVE, group_options, kafka_options, model_options, serving_options

if TYPE_CHECKING:
    from stream.settings import Settings
    from stream.transport.client import Connection
    from stream.transport.layout import Layout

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
        from consumers.monitor import Monitor
        from consumers.worker.job import Job
        from consumers.worker.loop import Worker
        from stream.pipeline import Pipeline
        from stream.transport.decoding import Decoder
        from stream.transport.group import Group
        from stream.transport.positions import parse_start
        from stream.transport.registry import SchemaRegistry

        start = parse_start(start_text)
        Pipeline(settings)  # a wrong option is refused before the cluster is touched
        registry = SchemaRegistry(schema_registry, schema_registry_login) if schema_registry else None
        decoder = Decoder(registry, refuse=not keep_going)
        if dry_run:
            from consumers import trial

            for line in trial.dry_run(connection, layout.topic, settings, decoder, start):
                click.echo(line)
            return
        monitor = Monitor(layout.topic, views=port is not None, ready=False)
        if port is not None:
            from consumers.server import serve

            log.info("Live page: %s", stack.enter_context(serve(monitor, host, port)))
        group = stack.enter_context(Group(connection, layout))
        group.prepare()
        group.begin(start)
        Worker(group, Job(settings, decoder, until_idle, keep_going, reject_payloads), monitor, stop).run()
    click.echo(monitor.summary())
