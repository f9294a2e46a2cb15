"""Feed a source to a publisher, until it ends or the process is asked to stop."""

from __future__ import annotations

import logging
import signal
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from producers.publisher import open_publisher
from stream.columnar import from_numpy
from stream.errors import UserError
from stream.features.names import require_column

if TYPE_CHECKING:
    import pyarrow as pa

    from producers.base import Source
    from stream.batch import Batch
    from stream.transport.client import Connection
    from stream.transport.wire import Format

log = logging.getLogger(__name__)

NAMED_FAULTS = 10  # unreadable records that get a line each; the rest are counted


def replay(
    source: Source,
    connection: Connection,
    topic: str,
    partitions: int | None,
    format: Format,
    key: str | None,
    progress: Callable[[int], object],
) -> str:
    """Return a summary. Unreadable records stay out of the topic, which may have other readers."""
    skipped: Counter[str] = Counter()
    tables = _readable(source, skipped, progress)
    if (first := next(tables, None)) is None:
        raise UserError(f"{source.name} has no readable record{_reasons(skipped)}")
    if key:
        require_column(first.column_names, key, "--key")
    with open_publisher(connection, topic, partitions, format, key) as publisher, _Stop() as stop:
        for table in chain([first], tables):
            with stop.postponed():
                publisher.send(table)
    count = publisher.topic.partitions
    layout = f"{format}, {count} partition{'s' * (count > 1)}"
    summary = f"{publisher.acknowledged:,} records written to {topic} ({layout})"
    if stop.asked and not source.endless:
        raise UserError(f"stopped before the end of {source.name}: {summary}{_reasons(skipped)}")
    return summary + _reasons(skipped)


def _readable(source: Source, skipped: Counter[str], progress: Callable[[int], object]) -> Iterator[pa.Table]:
    row = 0
    for batch in source.batches():
        _note_faults(batch, row, skipped)
        row += batch.size
        if not batch.faults:
            yield batch.table
        elif len(batch.faults) < batch.size:
            yield batch.table.take(from_numpy(np.delete(np.arange(batch.size), list(batch.faults))))
        progress(batch.size)


def _note_faults(batch: Batch, row: int, skipped: Counter[str]) -> None:
    for index, fault in sorted(batch.faults.items()):
        if skipped.total() < NAMED_FAULTS:
            where = f"row {row + index}" if batch.positions is None else f"line {batch.positions[index]}"
            log.warning("Skipped %s: %s", where, fault.detail)
        skipped[fault.reason] += 1


def _reasons(skipped: Counter[str]) -> str:
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in skipped.most_common())
    return f"; {skipped.total():,} unreadable skipped ({reasons})" if skipped else ""


class _Stop:
    """Ends its block at SIGINT or SIGTERM: at once while the source waits, but never amid a send."""

    def __enter__(self) -> _Stop:
        self.asked = self._busy = False
        self._before = {
            number: signal.signal(number, self._ask) for number in (signal.SIGINT, signal.SIGTERM)
        }
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> bool:
        for number, handler in self._before.items():
            signal.signal(number, handler)
        return kind is KeyboardInterrupt

    @contextmanager
    def postponed(self) -> Iterator[None]:
        self._busy = True
        yield
        self._busy = False
        if self.asked:
            raise KeyboardInterrupt

    def _ask(self, *_: object) -> None:
        self.asked = True
        if not self._busy:
            raise KeyboardInterrupt
