"""`idestream reset`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from idestream.options import group_options, kafka_options

if TYPE_CHECKING:
    from idestream_core.transport.client import Connection
    from idestream_core.transport.layout import Layout


@click.command()
@kafka_options
@group_options
@click.option("--keep-model", is_flag=True, help="Keep what was learnt, and only skip what is lost.")
@click.option(
    "--from",
    "start_text",
    envvar="IDESTREAM_RESET_FROM",  # a worker's IDESTREAM_FROM must not rewind its group by accident
    metavar="earliest|latest|TIME",
    help="Where to go on; records read before are answered again.  [default: where the group stopped]",
)
@click.option(
    "--partition", "partitions", type=click.IntRange(min=0), multiple=True, metavar="N", help="[default: all]"
)
def reset(
    connection: Connection,
    layout: Layout,
    keep_model: bool,
    start_text: str | None,
    partitions: tuple[int, ...],
) -> None:
    """Start a stopped group's models afresh, or skip records that are lost. No cluster id is used again.

    \b
    Example:
      idestream reset --bootstrap-servers localhost:9092 --topic kdd --group kdd-ide --keep-model
    """
    from idestream_consumers.kafka.reset import reset_group
    from idestream_core.transport.group import Group
    from idestream_core.transport.positions import parse_start

    start = parse_start(start_text) if start_text else None
    with Group(connection, layout) as group:
        for line in reset_group(group, partitions, keep_model, start):
            click.echo(line)
