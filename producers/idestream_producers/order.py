"""Which records are delivered, and in what order."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from idestream_core.arrays import Ints
from idestream_core.data.batch import Batch, Fault
from idestream_core.data.columnar import from_numpy

BATCH_BYTES = 4 << 20  # as large as a reader's batches: enough to hide the cost per batch


def limited(batches: Iterable[Batch], limit: int) -> Iterator[Batch]:
    for batch in batches:
        yield batch if batch.size <= limit else batch.slice(0, limit)
        limit -= batch.size
        if limit <= 0:
            return


def looped(read: Callable[[], Iterator[Batch]]) -> Iterator[Batch]:
    found = True
    while found:
        found = False
        for batch in read():
            found = True
            yield batch


def shuffled(batches: Iterable[Batch], seed: int) -> Iterator[Batch]:
    whole = _joined(list(batches))
    yield from _in_order(whole, np.random.default_rng(seed).permutation(whole.size))


def by_time(batches: Iterable[Batch], columns: tuple[str, ...], time_format: str | None) -> Iterator[Batch]:
    """A stable sort. A record with no readable time stays behind the record that it followed."""
    from idestream_core.columns.times import NO_TIME, TimeReader

    whole = _joined(list(batches))
    if whole.size:
        micros = TimeReader(columns, time_format).read(whole.table).micros
        last_timed = np.maximum.accumulate(np.where(micros == NO_TIME, 0, np.arange(whole.size)))
        yield from _in_order(whole, np.argsort(micros[last_timed], kind="stable"))


def _in_order(whole: Batch, order: Ints) -> Iterator[Batch]:
    faulty = np.zeros(whole.size, dtype=bool)
    faulty[list(whole.faults)] = True
    step = max(1, BATCH_BYTES * whole.size // max(whole.table.nbytes, 1))
    for start in range(0, whole.size, step):
        chosen = order[start : start + step]
        yield Batch(
            len(chosen),
            whole.table.take(from_numpy(chosen)) if whole.table.num_columns else whole.table,
            {int(index): whole.faults[int(chosen[index])] for index in np.flatnonzero(faulty[chosen])},
            positions=None if whole.positions is None else whole.positions[chosen],
            files=None if whole.files is None else whole.files[chosen],
        )


def _joined(batches: list[Batch]) -> Batch:
    """One batch with the columns of all. A column whose type differs between them is widened."""
    from idestream_core.data.cells import as_text

    types: dict[str, set[pa.DataType]] = defaultdict(set)
    faults: dict[int, Fault] = {}
    size = 0
    for batch in batches:
        for field in batch.table.schema:
            types[field.name].add(field.type)
        faults.update({size + index: fault for index, fault in batch.faults.items()})
        size += batch.size

    def part(batch: Batch, name: str, kind: pa.DataType) -> pa.Array:
        if name not in batch.table.schema.names:
            return pa.nulls(batch.size, kind)
        column = batch.table[name]
        column = as_text(column) if kind == pa.large_string() else column
        column = column.cast(kind, safe=False)
        return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column

    columns = {
        name: pa.concat_arrays([part(batch, name, _common_type(kinds)) for batch in batches])
        for name, kinds in types.items()
    }
    positions = _if_all([batch.positions for batch in batches])
    files = _if_all([batch.files for batch in batches])
    return Batch(size, pa.table(columns), faults, positions=positions, files=files)


def _if_all(parts: list[NDArray[Any] | None]) -> NDArray[Any] | None:
    present = [part for part in parts if part is not None]
    return np.concatenate(present) if present and len(present) == len(parts) else None


def _common_type(kinds: set[pa.DataType]) -> pa.DataType:
    """Text and bytes get 64-bit offsets, since a whole source may hold more than 2 GB of them."""
    kinds = kinds - {pa.null()} or kinds
    if kinds == {pa.binary()}:
        return pa.large_binary()
    if len(kinds) == 1 and kinds != {pa.string()}:
        return next(iter(kinds))
    numeric = all(pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in kinds)
    return pa.float64() if numeric else pa.large_string()
