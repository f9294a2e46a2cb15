"""`idestream consume`."""

from __future__ import annotations

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import click

from idestream.options import (
    INPUT_FILE,
    group_options,
    kafka_options,
    model_options,
    notify_option,
    serving_options,
    until_idle_option,
)
from idestream.serving import metrics_options, served
from idestream_consumers.signals import stop_signal
from idestream_core.errors import SettingError, StateError

if TYPE_CHECKING:
    from idestream_core.settings import Settings
    from idestream_core.transport.client import Connection
    from idestream_core.transport.layout import Layout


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
@click.option("--load", type=INPUT_FILE, help="Begin each partition that has no models yet with these.")
@click.option("--no-learn", is_flag=True, help="Only apply the models: those loaded, or the group's own.")
@notify_option
@serving_options
@metrics_options
@until_idle_option
@click.option("--dry-run", is_flag=True, help="Show what would be made of the topic; join and write nothing.")
@click.option("--keep-going", is_flag=True, help="Go on even if nearly all messages are rejects.")
@click.option("--reject-payloads", is_flag=True, help="Copy unreadable messages into their rejects.")
@click.option(
    "--schema-registry", metavar="URL", help="For Avro, Protobuf and JSON in Schema Registry framing."
)
@click.option("--schema-registry-login", metavar="USER:PASSWORD", help="Best given as a variable.")
def consume(
    connection: Connection,
    layout: Layout,
    start_text: str,
    settings: Settings,
    load: Path | None,
    no_learn: bool,
    notify: str | None,
    host: str,
    port: int | None,
    metrics_host: str,
    metrics_port: int | None,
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
    with stop_signal() as stop, ExitStack() as stack:
        from idestream_consumers.kafka.job import Job
        from idestream_consumers.kafka.loop import Worker
        from idestream_consumers.reporting.monitor import Monitor
        from idestream_consumers.reporting.summary import summarise
        from idestream_consumers.sinks.webhook import Webhook
        from idestream_core.pipeline.saving import saved_settings
        from idestream_core.transport.decoding import Decoder
        from idestream_core.transport.group import Group
        from idestream_core.transport.positions import parse_start
        from idestream_core.transport.properties import REGISTRY_LOGIN, REGISTRY_URL
        from idestream_core.transport.registry import SchemaRegistry

        start = parse_start(start_text)
        url = schema_registry or connection.properties.get(REGISTRY_URL)
        login = schema_registry_login or connection.properties.get(REGISTRY_LOGIN)
        decoder = Decoder(SchemaRegistry(url, login, layout.topic) if url else None, refuse=not keep_going)
        webhook = stack.enter_context(Webhook(notify, layout.group)) if notify else None
        saved = load.read_bytes() if load else None
        try:
            settings = settings if saved is None else settings.over(saved_settings(saved))
            job = Job(
                settings, decoder, not no_learn, saved, until_idle, keep_going, reject_payloads, webhook
            )
            job.new_pipeline()  # a wrong option or file is refused before the cluster is touched
        except StateError as error:
            raise StateError(f"--load {load}: {error}") from error
        if dry_run:
            from idestream_consumers.kafka.dry_run import dry_run as lines_of_dry_run

            for line in lines_of_dry_run(connection, layout.topic, job, start):
                click.echo(line)
            return
        monitor = Monitor(layout.topic, views=(port, metrics_port) != (None, None), ready=False)
        stack.enter_context(served(monitor, (host, port), (metrics_host, metrics_port)))
        group = stack.enter_context(Group(connection, layout))
        group.with_retries(group.prepare)
        if no_learn and not load and not group.with_retries(group.exists):
            raise SettingError(
                "--no-learn applies saved models, and this group has none: name a file with --load"
            )
        group.with_retries(lambda: group.begin(start))
        Worker(group, job, monitor, stop).run()
    click.echo(summarise(monitor))
