"""Records, raw or parsed, as batches. A record is a tree, and each leaf is a column with a dotted name."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import msgspec
import pyarrow as pa

from idestream_core.arrays import Ints
from idestream_core.data.batch import Batch, Fault
from idestream_core.data.connect import with_schema_applied
from idestream_core.data.line_protocol import parse_line
from idestream_core.data.readings import by_name, item_keys
from idestream_core.data.typed_json import Layout, Shape, shape_of, widened
from idestream_core.data.vectors import parsed_column

MAX_RECORD_BYTES = 64 << 20  # room for a mail with attachments, or a photograph in base64
MAX_FIELDS = 4096  # above the widest embeddings in common use
MAX_DEPTH = 16  # objects and lists within each other; telemetry uses three or four
_MAX_CELLS = 1 << 22  # in one batch, so that records with ever new fields cannot fill memory with nulls
_MAX_SHAPES = 8  # tried on one batch; each try starts over
_MAX_SHAPED_BYTES = 1 << 20  # beside larger records, the speed of a typed decoder does not matter
_BRANCHES = frozenset({dict, list})

TOO_LARGE = Fault("too_large", f"the record is larger than {MAX_RECORD_BYTES >> 20} MB")
TOO_WIDE = Fault("too_many_fields", f"the record has more than {MAX_FIELDS} fields")
TOO_DEEP = Fault("too_deep", f"the record is nested more than {MAX_DEPTH} levels deep")

Record = dict[str, Any]


class RecordError(Exception):
    def __init__(self, fault: Fault) -> None:
        self.fault = fault


def json_batches(lines: Sequence[bytes], positions: Ints | None = None) -> Iterator[Batch]:
    """A record for each line or message, readable or not.

    >>> [batch] = json_batches([b'{"a": {"b": 1}}', b"[", b'{"c": "x"}'])
    >>> batch.table.to_pydict(), batch.faults[1].reason
    ({'a.b': [1.0, None, None], 'c': [None, None, 'x']}, 'not_json')
    """
    if batch := _shaped_batch(lines, positions):
        yield batch
    else:
        yield from object_batches(map(parse_json, lines), positions, lines)


def parse_json(data: bytes) -> object:
    """The parsed value, or a Fault. Line protocol and lists of named readings become objects."""
    parsed = _parsed(data)
    return (by_name(parsed) or parsed) if type(parsed) is list and len(parsed) > 1 else parsed


def _parsed(data: bytes) -> object:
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
        return parse_line(data.decode()) or Fault("not_json", f"the record is not JSON: {error}")


def object_batches(
    objects: Iterable[object], positions: Ints | None = None, payloads: Sequence[bytes] | None = None
) -> Iterator[Batch]:
    """A record for each parsed object. A Fault among them stands for one that could not be parsed."""
    start, names = 0, dict[str, Any]()
    records: list[Record] = []
    faults: dict[int, Fault] = {}

    def batch() -> Batch:
        rows = [list(map(record.get, names)) for record in records]
        columns = [parsed_column(cells) for cells in zip(*rows, strict=True)]
        places = None if positions is None else positions[start : start + len(records)]
        return Batch(len(records), _table(columns, names), faults, positions=places)

    for index, parsed in enumerate(objects):
        try:
            record = flat_record(parsed)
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


def with_readings(batch: Batch) -> Iterator[Batch]:
    """The batch with its maps and lists of named readings made columns, as those in JSON are."""
    listed = [field.name for field in batch.table.schema if _names_its_items(field.type)]
    if not listed:
        yield batch
        return
    start = 0
    for part in object_batches(batch.table.select(listed).to_pylist(maps_as_pydicts="lossy")):
        rest = batch.slice(start, start + part.size)
        others = rest.table.drop_columns(listed)
        table = _table(others.columns + part.table.columns, others.schema.names + part.table.schema.names)
        yield replace(rest, table=table, faults={**part.faults, **rest.faults})
        start += part.size


def _names_its_items(kind: pa.DataType) -> bool:
    types = pa.types
    if not (types.is_list(kind) or types.is_large_list(kind)) or not types.is_struct(kind.value_type):
        return bool(types.is_map(kind))
    held = tuple(_python_type(field.type) for field in kind.value_type)
    return item_keys(tuple(kind.value_type.names), held) is not None


def _python_type(kind: pa.DataType) -> type:
    if kind in (pa.string(), pa.large_string()):
        return str
    return int if pa.types.is_integer(kind) else object


def _table(columns: list[pa.Array], names: Iterable[str]) -> pa.Table:
    return pa.Table.from_arrays(columns, [name.encode(errors="replace") for name in names])


def flat_record(parsed: object) -> Record:
    """The leaves by name. A list is a leaf, unless it holds named readings."""
    if isinstance(parsed, Fault):
        raise RecordError(parsed)
    if not isinstance(parsed, dict):
        raise RecordError(Fault("not_an_object", "the record is not an object with named fields"))
    record = parsed
    if not _BRANCHES.isdisjoint(map(type, parsed.values())):
        record = {}
        _add_fields(record, with_schema_applied(parsed) if "payload" in parsed else parsed, "", 1)
    if len(record) > MAX_FIELDS:
        raise RecordError(TOO_WIDE)
    return record


def _add_fields(record: Record, fields: Record, prefix: str, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise RecordError(TOO_DEEP)
    for key, value in fields.items():
        if len(record) > MAX_FIELDS:
            raise RecordError(TOO_WIDE)
        if isinstance(value, list) and value and type(value[0]) in _BRANCHES:
            value = by_name(value) or value
        if isinstance(value, dict):
            _add_fields(record, value, f"{prefix}{key}.", depth + 1)
            continue
        if isinstance(value, list):
            _check_depth(value, depth + 1)
        record[f"{prefix}{key}"] = value


def _check_depth(items: Collection[object], depth: int) -> None:
    if depth > MAX_DEPTH:
        raise RecordError(TOO_DEEP)
    if _BRANCHES.isdisjoint(map(type, items)):
        return
    for item in items:
        if isinstance(item, dict | list):
            _check_depth(item.values() if isinstance(item, dict) else item, depth + 1)


def _shaped_batch(lines: Sequence[bytes], positions: Ints | None) -> Batch | None:
    """Decode by a shape that is widened for each record that does not fit. None if no shape serves."""
    if not lines or max(map(len, lines)) > _MAX_SHAPED_BYTES:
        return None
    layout: Layout = ()
    names: Record = {}  # in order of first appearance, as the slower path has them
    for _ in range(_MAX_SHAPES):
        try:
            shape = shape_of(layout)
        except ValueError:  # a struct's field names may not hold quotes or backslashes
            return None
        if sorted(shape.names) != sorted(names) or len(names) > min(MAX_FIELDS, 4 * _MAX_CELLS // len(lines)):
            return None
        records, faults, misfit = _decode(shape, lines)
        if misfit is None:
            columns = shape.columns(records)
            return Batch(
                len(lines), _table([columns[name] for name in names], names), faults, positions=positions
            )
        names |= flat_record(misfit)
        layout, tried = widened(layout, misfit), layout
        if layout == tried:
            break
    return None


def _decode(shape: Shape, lines: Sequence[bytes]) -> tuple[list[Any], dict[int, Fault], Record | None]:
    """The records and faults before the first record that does not fit, and that record."""
    records: list[Any] = []
    faults = {}
    for line in lines:
        try:
            records.append(shape.decode(line))
        except ValueError:
            parsed: Any = parse_json(line)
            try:
                flat_record(parsed)
                records.append(msgspec.convert(parsed, shape.type))
            except RecordError as error:
                faults[len(records)] = error.fault._replace(payload=line)
                records.append(shape.type())
            except ValueError:
                return records, faults, parsed
    return records, faults, None
