"""JSON objects, raw or parsed, as batches. Nested objects get dotted names."""

from __future__ import annotations

import json
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import starmap
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from stream.arrays import Ints
from stream.batch import Batch, Fault
from stream.columnar import from_numpy
from stream.features.cells import EXACT_INTEGERS, column_of

MAX_RECORD_BYTES = 64 << 20  # room for a mail with attachments, or a photograph in base64
MAX_FIELDS = 4096  # above the widest embeddings in common use
MAX_DEPTH = 16  # objects and lists within each other; telemetry uses three or four
_MAX_CELLS = 1 << 22  # in one batch, so that records with ever new fields cannot fill memory with nulls
_MAX_SHAPED_BYTES = 1 << 20  # beside larger records, the speed of a typed decoder does not matter

TOO_LARGE = Fault("too_large", f"the record is larger than {MAX_RECORD_BYTES >> 20} MB")
TOO_WIDE = Fault("too_many_fields", f"the record has more than {MAX_FIELDS} fields")
TOO_DEEP = Fault("too_deep", f"the record is nested more than {MAX_DEPTH} levels deep")

Record = dict[str, Any]
_Layout = tuple[tuple[str, Any], ...]  # each key, with its type or the layout of its object
_Number = int | float | None
_Scalar = _Number | str | bool


class RecordError(Exception):
    def __init__(self, fault: Fault) -> None:
        self.fault = fault


def json_batches(lines: Sequence[bytes], positions: Ints | None = None) -> Iterator[Batch]:
    """A record for each line or message, readable or not.

    >>> [batch] = json_batches([b'{"a": {"b": 1}}', b"[", b'{"c": "x"}'])
    >>> batch.table.to_pydict(), batch.faults[1].reason
    ({'a.b': [1.0, None, None], 'c': [None, None, 'x']}, 'not_json')
    """
    table = _uniform_table(lines)
    if table is not None:
        yield Batch(len(lines), table, positions=positions)
    else:
        yield from object_batches(map(parse_json, lines), positions, lines)


def parse_json(data: bytes) -> object:
    """The parsed value, or a Fault."""
    if len(data) > MAX_RECORD_BYTES:
        return TOO_LARGE
    try:
        try:
            return msgspec.json.decode(data)
        except msgspec.DecodeError:
            return json.loads(data.decode("utf-8-sig"))  # slower, but it knows NaN and Infinity
    except RecursionError:
        return TOO_DEEP
    except UnicodeDecodeError:
        return Fault("not_utf8", "the record is binary (Protobuf, say), or text that is not UTF-8")
    except ValueError as error:
        if not data.strip():
            return Fault("empty", "the record is empty")
        return Fault("not_json", f"the record is not JSON: {error}")


def object_batches(
    objects: Iterable[object], positions: Ints | None = None, payloads: Sequence[bytes] | None = None
) -> Iterator[Batch]:
    """A record for each parsed object. A Fault among them stands for one that could not be parsed."""
    start, names = 0, dict[str, Any]()
    records: list[Record] = []
    faults: dict[int, Fault] = {}

    def batch() -> Batch:
        columns = [column_of([record.get(name) for record in records]) for name in names]
        places = None if positions is None else positions[start : start + len(records)]
        return Batch(len(records), _table(columns, names), faults, positions=places)

    for index, parsed in enumerate(objects):
        try:
            record = _flat_record(parsed)
        except RecordError as error:
            record = {}
            faults[len(records)] = error.fault._replace(payload=payloads[index] if payloads else None)
        records.append(record)
        names.update(record)
        if len(names) * len(records) > _MAX_CELLS or len(names) > MAX_FIELDS:
            yield batch()
            start, names, records, faults = index + 1, {}, [], {}
    if records:
        yield batch()


def flatten(table: pa.Table) -> pa.Table:
    """Give the fields of struct columns dotted names, as those of nested JSON objects have."""
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    return table


def _table(columns: list[pa.Array], names: Iterable[str]) -> pa.Table:
    return pa.Table.from_arrays(columns, [name.encode(errors="replace") for name in names])


def _flat_record(parsed: object) -> Record:
    if isinstance(parsed, Fault):
        raise RecordError(parsed)
    if not isinstance(parsed, dict):
        raise RecordError(Fault("not_an_object", "the record is not an object with named fields"))
    record = parsed
    if not {dict, list}.isdisjoint(map(type, parsed.values())):
        record = {}
        _add_fields(record, parsed, "", 1)
    if len(record) > MAX_FIELDS:
        raise RecordError(TOO_WIDE)
    return record


def _add_fields(record: Record, fields: Record, prefix: str, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise RecordError(TOO_DEEP)
    for key, value in fields.items():
        if len(record) > MAX_FIELDS:
            raise RecordError(TOO_WIDE)
        if isinstance(value, dict):
            _add_fields(record, value, f"{prefix}{key}.", depth + 1)
            continue
        if isinstance(value, list):
            _check_depth(value, depth + 1)
        record[prefix + key] = value


def _check_depth(items: Iterable[object], depth: int) -> None:
    if depth > MAX_DEPTH:
        raise RecordError(TOO_DEEP)
    for item in items:
        if isinstance(item, dict | list):
            _check_depth(item.values() if isinstance(item, dict) else item, depth + 1)


# The fast path: when all records fit the layout of the first, no dict is made and no float is touched twice.


class _Shape(NamedTuple):
    decode: Callable[[bytes], Any]
    paths: list[str]  # of each field, as attributes of the decoded struct


def _layout(fields: Record) -> _Layout:
    return tuple(
        (key, _layout(value) if isinstance(value, dict) else _Number if _is_number(value) else _Scalar)
        for key, value in fields.items()
    )


def _is_number(value: object) -> bool:
    return type(value) in (int, float)


def _struct_type(layout: _Layout) -> tuple[type, list[str]]:
    fields: list[Any] = []
    paths = []
    for index, (key, inner) in enumerate(layout):
        if not isinstance(inner, tuple):
            fields.append((f"f{index}", inner, msgspec.field(default=None, name=key)))
            paths.append(f"f{index}")
        else:
            inner_type, inner_paths = _struct_type(inner)
            fields.append((f"f{index}", inner_type, msgspec.field(name=key)))
            paths += [f"f{index}.{path}" for path in inner_paths]
    return msgspec.defstruct("Shape", fields, kw_only=True, forbid_unknown_fields=True, gc=False), paths


@lru_cache(maxsize=64)
def _shape(layout: _Layout) -> _Shape:
    struct_type, paths = _struct_type(layout)
    return _Shape(msgspec.json.Decoder(struct_type).decode, paths)


def _uniform_table(lines: Sequence[bytes]) -> pa.Table | None:
    if not lines or max(map(len, lines)) > _MAX_SHAPED_BYTES:
        return None
    try:
        parsed = msgspec.json.decode(lines[0])
        first = _flat_record(parsed)
        shape = _shape(_layout(parsed))
        if len(first) != len(shape.paths) or len(first) * len(lines) > 4 * _MAX_CELLS:
            return None
        records = list(map(shape.decode, lines))
    except (ValueError, RecursionError, RecordError):
        return None
    numeric = [path for path, value in zip(shape.paths, first.values(), strict=True) if _is_number(value)]
    columns = _number_columns(records, numeric)
    for path in shape.paths:
        if path not in columns:
            columns[path] = column_of(list(map(attrgetter(path), records)))
    return _table([columns[path] for path in shape.paths], first)


def _number_columns(records: list[Any], paths: list[str]) -> dict[str, pa.Array]:
    """Those of the columns that floats hold exactly, or none if any cell is not a number."""
    if len(paths) < 2:
        return {}
    try:
        packed = b"".join(starmap(struct.Struct(f"{len(paths)}d").pack, map(attrgetter(*paths), records)))
    except (struct.error, OverflowError):
        return {}
    matrix = np.frombuffer(packed).reshape(len(records), -1).T.copy()
    exact = np.maximum(matrix.max(axis=1), -matrix.min(axis=1)) < EXACT_INTEGERS
    flat, size = from_numpy(matrix.ravel()), len(records)
    return {path: flat.slice(index * size, size) for index, path in enumerate(paths) if exact[index]}
