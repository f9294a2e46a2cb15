"""What the scanners share: a template of fixed bytes with slots between, and columns from their cells."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from idestream_core.arrays import Floats, Ints
from idestream_core.data.batch import Batch
from idestream_core.data.columnar import from_numpy
from idestream_core.data.records import RecordError, flat_record
from idestream_core.data.vectors import parsed_column
from idestream_core.jit.kernels import hot_kernel, inlined

Bytes = NDArray[np.uint8]
Words = NDArray[np.uint64]

FEWEST = 32  # messages; for fewer, making a template costs more than it saves
LONGEST = 1 << 18  # bytes of a message, so that a template stays small
MOST_BYTES = 1 << 30  # a cell has 32 bits for the start of its text

# What a cell holds. NUMBER is a float; TRUTH and INTEGER are integers; the rest are spans of the input.
NULL, NUMBER, TRUTH, INTEGER, TEXT, BYTES, JSON, DIGITS = (1 << bit for bit in range(8))


class Input(NamedTuple):
    """Messages laid end to end."""

    data: Bytes
    words: Words  # the eight bytes from each position on
    ends: Ints


class Literals(NamedTuple):
    """The fixed bytes before each slot and after the last, eight at a time."""

    words: Words
    masks: Words
    first_word: Ints
    lengths: Ints


class Cells(NamedTuple):
    """By message and slot. `numbers` and `integers` are the same memory."""

    kinds: Bytes
    numbers: Floats
    integers: Ints


def lay_out(values: Sequence[bytes]) -> Input | None:
    lengths = np.fromiter(map(len, values), np.int64, len(values))
    if len(values) < FEWEST or lengths.max() > LONGEST or lengths.sum() > MOST_BYTES:
        return None
    data = np.frombuffer(b"".join([*values, bytes(16)]), np.uint8)
    return Input(data, np.ndarray(len(data) - 7, np.uint64, data, strides=(1,)), lengths.cumsum())


def literals_of(pieces: Sequence[bytes]) -> Literals:
    def in_words(parts: Sequence[bytes]) -> Words:
        return np.frombuffer(b"".join(part + bytes(-len(part) % 8) for part in parts), np.uint64).copy()

    lengths = np.array(list(map(len, pieces)))
    first_word = np.concatenate([[0], np.cumsum((lengths + 7) // 8)])
    return Literals(
        in_words(pieces), in_words([b"\xff" * len(piece) for piece in pieces]), first_word, lengths
    )


def empty_cells(messages: int, slots: int) -> Cells:
    integers = np.empty((messages, slots), np.int64)
    return Cells(np.empty((messages, slots), np.uint8), integers.view(np.float64), integers)


@inlined
def past_literal(source: Input, at: int, end: int, literals: Literals, index: int) -> int:
    """Where the literal ends, or -1 if it does not stand at `at`."""
    stop = at + literals.lengths[index]
    if stop > end:
        return -1
    for word in range(literals.first_word[index], literals.first_word[index + 1]):
        if source.words[np.uint64(at)] & literals.masks[np.uint64(word)] != literals.words[np.uint64(word)]:
            return -1
        at += 8
    return int(stop)


@inlined
def span(start: int, stop: int) -> int:
    return start << 32 | stop - start


@hot_kernel
def _copy_spans(data: Bytes, spans: Ints, out: Bytes) -> None:
    filled = 0
    for cell in spans:
        start, length = cell >> 32, cell & 0xFFFFFFFF
        for step in range(length):
            out[np.uint64(filled + step)] = data[np.uint64(start + step)]
        filled += length


def texts_of(source: Input, spans: Ints) -> pa.Array:
    """Raises ArrowInvalid unless all are UTF-8."""
    spans, offsets = np.ascontiguousarray(spans), np.zeros(len(spans) + 1, np.int32)
    np.cumsum(spans & 0xFFFFFFFF, out=offsets[1:])
    _copy_spans(source.data, spans, data := np.empty(offsets[-1], np.uint8))
    texts = pa.Array.from_buffers(pa.string(), len(spans), [None, pa.py_buffer(offsets), pa.py_buffer(data)])
    texts.validate(full=True)
    return texts


def slots_by_name(tree: object) -> dict[str, int | list[int]] | None:
    """The columns of a record whose values are the numbers of their slots.

    None if a column's name or meaning may hang on a value, as in a list of named readings.
    """
    if not isinstance(tree, dict) or not _is_plain(tree) or isinstance(tree.get("schema"), dict):
        return None
    try:
        return flat_record(tree)
    except RecordError:
        return None


def _is_plain(tree: object) -> bool:
    if isinstance(tree, list):
        return all(type(item) is int for item in tree)
    return all(map(_is_plain, tree.values())) if isinstance(tree, dict) else True


def batch_of(
    source: Input,
    cells: Cells,
    slots: Mapping[str, int | list[int]],
    positions: Ints,
    converters: Mapping[int, Callable[[Any], object]],
) -> Batch | None:
    """`converters` give the meaning of some slots' values, such as a time for a number."""
    held = np.bitwise_or.reduce(cells.kinds, axis=0)
    size, columns = len(cells.kinds), []
    for slot in slots.values():
        if isinstance(slot, list):
            if (held[slot] & ~np.uint8(NULL | NUMBER)).any() or not converters.keys().isdisjoint(slot):
                return None
            items = _numbers(
                cells.numbers.take(slot, axis=1).ravel(), cells.kinds.take(slot, axis=1).ravel() == NULL
            )
            columns.append(
                pa.ListArray.from_arrays(from_numpy(np.arange(size + 1, dtype=np.int32) * len(slot)), items)
            )
        elif held[slot] == NUMBER and slot not in converters:
            columns.append(from_numpy(cells.numbers[:, slot]))
        else:
            try:
                columns.append(_column(source, cells, slot, held[slot], converters.get(slot)))
            except ValueError:  # the general reader says what is wrong with the text
                return None
    return Batch(size, pa.Table.from_arrays(columns, list(slots)), positions=positions)


def _numbers(values: NDArray[Any], absent: NDArray[np.bool_]) -> pa.Array:
    return from_numpy(values, absent if absent.any() else None)


def _column(
    source: Input, cells: Cells, slot: int, held: int, convert: Callable[[Any], object] | None
) -> pa.Array:
    kinds, numbers, integers = (part[:, slot] for part in cells)
    absent = kinds == NULL
    if convert is None and held | NULL == NULL | TEXT and held != NULL:
        texts = texts_of(source, np.where(absent, 0, integers))
        return texts.take(from_numpy(np.arange(len(texts)), absent)) if absent.any() else texts
    if convert is None and held | NULL == NULL | NUMBER:
        return _numbers(numbers, absent)
    if convert is None and held | NULL == NULL | TRUTH:
        return _numbers(integers == 1, absent)
    data = source.data.data
    values = [
        _value(data, *cell) for cell in zip(kinds.tolist(), numbers.tolist(), integers.tolist(), strict=True)
    ]
    return parsed_column(
        [None if value is None else convert(value) for value in values] if convert else values
    )


def _value(data: memoryview, kind: int, number: float, integer: int) -> object:
    if kind == NULL:
        return None
    if kind == NUMBER:
        return number
    if kind in (INTEGER, TRUTH):
        return integer if kind == INTEGER else bool(integer)
    raw = bytes(data[integer >> 32 : (integer >> 32) + (integer & 0xFFFFFFFF)])
    return raw.decode() if kind == TEXT else raw if kind == BYTES else msgspec.json.decode(raw)
