"""`idestream produce`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from idestream.options import POSITIVE, kafka_options, source_options

if TYPE_CHECKING:
    from producers.sources import Source
    from stream.transport.client import Connection
    from stream.transport.wire import Format


@click.command()
@source_options
@kafka_options
@click.option("--topic", required=True, metavar="T", help="Where to write. It is created if need be.")
@click.option(
    "--partitions", type=click.IntRange(1, 10_000), metavar="N", help="For a new topic.  [default: 1]"
)
@click.option("--key", metavar="COLUMN", help="Records with the same value here go to the same partition.")
@click.option(
    "--format",
    type=click.Choice(["json", "arrow"]),
    default="json",
    show_default=True,
    help="A JSON object for each record, or Arrow frames of many, which are far faster.",
)
@click.option("--speed", type=POSITIVE, metavar="X", help="Replay at X times the pace that --time shows.")
def produce(
    source: Source,
    connection: Connection,
    topic: str,
    partitions: int | None,
    key: str | None,
    format: Format,
    speed: float | None,
) -> None:
    """Replay a data set or a file into a Kafka topic.

    \b
    Example:
      idestream produce kdd99 --bootstrap-servers localhost:9092 --topic kdd --rate 5000 --loop
    """
    from consumers.progress import progress_bar
    from producers.replay import replay

    with progress_bar(source.total) as bar:
        summary = replay(source, connection, topic, partitions, format, key, bar.update)
    click.echo(summary)
