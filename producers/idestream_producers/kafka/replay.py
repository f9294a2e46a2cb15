"""From a source's batches to a topic. Unreadable records stay out, since the topic may have other readers."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from idestream_core.data.batch import by_reason
from idestream_core.data.columnar import from_numpy
from idestream_core.data.names import require_column
from idestream_core.errors import UserError
from idestream_core.transport.client import close_clients
from idestream_producers.kafka.publisher import Destination, open_publisher

if TYPE_CHECKING:
    import pyarrow as pa

    from idestream_core.data.batch import Batch
    from idestream_core.transport.client import Connection

log = logging.getLogger(__name__)

NAMED_FAULTS = 100  # unreadable records that get a line each; the rest are counted


def replay(batches: Iterable[Batch | None], connection: Connection, destination: Destination) -> str:
    """Return a summary. None among `batches` means that the source keeps us waiting."""
    close_clients(connection.clients.admin())  # a wrong address is named at once, however slow the source
    skipped: Counter[str] = Counter()
    tables = _readable(batches, skipped)
    if (first := next((table for table in tables if table is not None), None)) is None:
        raise UserError(f"there was no record to write{_reasons(skipped)}")
    if destination.key:
        require_column(first.column_names, destination.key, "--key")
    with open_publisher(connection, destination) as publisher:
        for table in chain([first], tables):
            if table is None:
                publisher.check()
            else:
                publisher.send(table)
    count = publisher.topic.partitions
    layout = f"{destination.format}, {count} partition{'s' * (count > 1)}"
    return f"{publisher.acknowledged:,} records written to {destination.topic} ({layout}){_reasons(skipped)}"


def _readable(batches: Iterable[Batch | None], skipped: Counter[str]) -> Iterator[pa.Table | None]:
    row = 0
    for batch in batches:
        if batch is None:
            yield None
            continue
        for index, fault in sorted(batch.faults.items()):
            if skipped.total() < NAMED_FAULTS:
                line = "" if batch.positions is None else f" (line {batch.positions[index]:,})"
                log.warning(f"Skipped row {row + index:,}{line}: {batch.placed(index, fault).detail}")
            skipped[fault.reason] += 1
        row += batch.size
        if not batch.faults:
            yield batch.table
        elif len(batch.faults) < batch.size:
            yield batch.table.take(from_numpy(np.delete(np.arange(batch.size), list(batch.faults))))


def _reasons(skipped: Counter[str]) -> str:
    return f"; {skipped.total():,} unreadable skipped ({by_reason(skipped)})" if skipped else ""
