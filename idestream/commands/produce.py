"""`idestream produce`."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import closing
from itertools import takewhile
from typing import TYPE_CHECKING

import click

from idestream.options import POSITIVE, kafka_options, source_options
from idestream_consumers.signals import stop_signal
from idestream_core.errors import UserError

if TYPE_CHECKING:
    from idestream_core.data.batch import Batch
    from idestream_core.transport.client import Connection
    from idestream_core.transport.wire import Format
    from idestream_producers.sources import Source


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
    from idestream_consumers.local.feed import read_ahead
    from idestream_consumers.local.progress import progress
    from idestream_producers.kafka.publisher import Destination
    from idestream_producers.kafka.replay import replay

    def batches() -> Generator[Batch | None]:
        with closing(read_ahead(source.batches)) as ahead, progress(source.total) as advance:
            for batch in takewhile(lambda _: not stop_asked(), ahead):
                yield batch
                advance(0 if batch is None else batch.size)

    with stop_signal() as stop_asked, closing(batches()) as stream:
        summary = replay(stream, connection, Destination(topic, partitions, format, key))
    if stop_asked() and source.repeatable and not source.endless:
        raise UserError(f"stopped before the end of {source.name}: {summary}")
    click.echo(summary)
