"""Which records are delivered, and in what order."""

from __future__ import annotations

import errno
import os
import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from tempfile import TemporaryFile, gettempdir
from typing import IO, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from idestream_core.arrays import Ints
from idestream_core.data.batch import Batch, Fault
from idestream_core.data.columnar import from_numpy
from idestream_core.errors import UserError

BATCH_BYTES = 4 << 20  # as large as a reader's batches: enough to hide the cost per batch
HELD_BYTES = 64 << 20  # of records that are reordered at once; a few copies of them are in memory

_Stored = Callable[[], Batch]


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
    with _spill("--shuffle") as spill:
        parts = [spill.put(part) for part in _parts(batches)]
        yield from _reordered(spill, parts, np.random.default_rng(seed).permutation(spill.records))


def by_time(batches: Iterable[Batch], columns: tuple[str, ...], time_format: str | None) -> Iterator[Batch]:
    """A stable sort. A record with no readable time stays behind the record that it followed."""
    from idestream_core.columns.times import NO_TIME, TimeReader

    reader, parts, times = TimeReader(columns, time_format), [], []
    with _spill("--sort") as spill:
        for part in _parts(batches):
            times.append(reader.read(part.table, part.size).micros)
            parts.append(spill.put(part))
        if parts:
            micros = np.concatenate(times)
            micros = micros[np.maximum.accumulate(np.where(micros == NO_TIME, 0, np.arange(len(micros))))]
            yield from _reordered(spill, parts, np.argsort(micros, kind="stable"))


class _Spill:
    """Holds the first batch in memory, and all later ones in a temporary file."""

    def __init__(self, file: IO[bytes]) -> None:
        self.records = 0
        self._file = file

    def put(self, batch: Batch) -> _Stored:
        is_first, self.records = not self.records, self.records + batch.size
        if is_first:
            return lambda: batch
        start = self._file.seek(0, os.SEEK_END)
        pickle.dump(batch, self._file, pickle.HIGHEST_PROTOCOL)
        return partial(self._get, start)

    def _get(self, start: int) -> Batch:
        self._file.seek(start)
        batch: Batch = pickle.load(self._file)  # the file has no name, so only `put` can have written this
        return batch


@contextmanager
def _spill(option: str) -> Iterator[_Spill]:
    try:
        with TemporaryFile() as file:
            yield _Spill(file)
    except MemoryError:
        raise UserError(f"{option} ran out of memory: split the source, or order it beforehand") from None
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise UserError(
            f"{option} has filled {gettempdir()}: set TMPDIR to a folder with more room"
        ) from None


def _parts(batches: Iterable[Batch]) -> Iterator[Batch]:
    held, size = [], 0
    for batch in batches:
        held.append(batch)
        size += batch.table.nbytes + sum(len(fault.payload or b"") for fault in batch.faults.values())
        if size >= HELD_BYTES:
            yield _joined(held)
            held, size = [], 0
    if held:
        yield _joined(held)


def _reordered(spill: _Spill, parts: list[_Stored], order: Ints) -> Iterator[Batch]:
    """Deal each part out to the stretches of the new order, and then put one stretch in order at a time."""
    if len(parts) <= 1:
        yield from _in_order(parts[0](), order) if parts else ()
        return
    length = -(-len(order) // len(parts))
    stretch_of = np.empty(len(order), np.int32)
    stretch_of[order] = np.arange(len(order)) // length
    stretches: list[list[_Stored]] = [[] for _ in parts]
    for load in parts:
        part = load()
        targets, stretch_of = stretch_of[: part.size], stretch_of[part.size :]
        for stretch in np.unique(targets).tolist():
            stretches[stretch].append(spill.put(_taken(part, np.flatnonzero(targets == stretch))))
    for start, pieces in zip(range(0, len(order), length), stretches, strict=False):
        wanted = order[start : start + length]
        yield from _in_order(_joined([load() for load in pieces]), np.searchsorted(np.sort(wanted), wanted))


def _in_order(whole: Batch, order: Ints) -> Iterator[Batch]:
    step = max(1, BATCH_BYTES * whole.size // max(whole.table.nbytes, 1))
    return (_taken(whole, order[start : start + step]) for start in range(0, whole.size, step))


def _taken(whole: Batch, chosen: Ints) -> Batch:
    faulty = np.flatnonzero(np.isin(chosen, list(whole.faults)))
    return Batch(
        len(chosen),
        whole.table.take(from_numpy(chosen)) if whole.table.num_columns else whole.table,
        {index: whole.faults[int(chosen[index])] for index in faulty.tolist()},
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
        for name, column in zip(batch.table.schema.names, batch.table.columns, strict=True):
            types[name].add(column.type if column.null_count < batch.size else pa.null())
        faults.update({size + index: fault for index, fault in batch.faults.items()})
        size += batch.size

    def part(batch: Batch, name: str, kind: pa.DataType) -> pa.Array:
        if name not in batch.table.schema.names or batch.table[name].null_count == batch.size:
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
