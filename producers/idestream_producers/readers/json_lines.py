"""JSON Lines, and the other ways in which people save records: an array, indented objects, or one object."""

from __future__ import annotations

import json
import logging
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

import numpy as np

from idestream_core.arrays import Ints
from idestream_core.data.batch import Batch
from idestream_core.data.records import MAX_RECORD_BYTES, json_batches, object_batches, parse_json
from idestream_core.errors import UserError
from idestream_producers.readers.content import LARGE_BLOCK
from idestream_producers.readers.long_lines import without_long_lines

log = logging.getLogger(__name__)

Part = tuple[list[bytes], Ints]  # records, and the lines on which they begin
LEAST_TABLE = 20  # fewer objects in a lone record may well be the items of an order

_NOTE = r"(?://|```).*+\n"  # a comment, or the fence of text that was copied from a page
_NOT_LINES = re.compile(rf'(?:\s|{_NOTE})*+(\[\s*(\{{|\]\s*\Z|\Z)|\{{[ \t]*\n\s*("|\Z))'.encode())
_BETWEEN_RECORDS = re.compile(rf"(?:[\s,\[\]]++|{_NOTE})*+")


def read_json(blocks: Iterator[bytes], name: str, alone: bool) -> Iterator[Batch]:
    """A file that is `alone` may be one object around a table. In a folder, that could be one record."""
    first = next(blocks)
    blocks = filter(None, chain([first], blocks))
    is_spread = _NOT_LINES.match(first) and not _lists_readings(first)
    parts = _spread_records(blocks, name) if is_spread else _lines(without_long_lines(blocks))
    opening = list(islice(parts, 1))
    inside = _table_inside(parse_json(opening[0][0][0])) if alone and _count(opening) == 1 else []
    if len(inside) >= LEAST_TABLE:
        opening += islice(parts, 1)
        if _count(opening) == 1:
            log.info(f"{name}: read the table of {len(inside):,} records inside its one object")
            yield from object_batches(inside)
            return
    for records, lines in chain(opening, parts):
        yield from _batches(records, lines)


def _batches(records: list[bytes], lines: Ints) -> Iterator[Batch]:
    if sum(map(len, records)) < LARGE_BLOCK:
        return json_batches(records, lines)
    from idestream_core.transport.scanning import json as scanner

    return scanner.read_json(records, lines)


def _lists_readings(text: bytes) -> bool:
    """Whether each line is one message of named readings. The pages of a table would not repeat a name."""
    lines = text.split(b"\n", 2)[:-1]
    match [parse_json(line) for line in lines if line.startswith(b"[")] if len(lines) == 2 else None:
        case [dict(first), dict(second)]:
            return not first.keys().isdisjoint(second) and not any(f"{name}_2" in first for name in first)
    return False


def _count(parts: Iterable[Part]) -> int:
    return sum(len(records) for records, _ in parts)


def _table_inside(whole: object) -> list[Any]:
    """The records in a web service's answer, or in what pandas writes by default or with "split".

    >>> _table_inside({"page": 1, "rows": [{"a": 1}, {"a": 2}]})
    [{'a': 1}, {'a': 2}]
    >>> _table_inside({"a": {"0": 1, "1": 2}}) == _table_inside({"columns": ["a"], "data": [[1], [2]]})
    True
    """
    match whole:
        case {"columns": list(names), "data": [list(), *_] as rows}:
            return [_named(names, row) for row in rows]
        case dict() if lists := [part for part in whole.values() if _holds_objects(part)]:
            return list(max(lists, key=len))
        case dict() if whole and all(isinstance(part, dict) for part in whole.values()):
            index = next(iter(whole.values())).keys()
            if all(cells.keys() == index for cells in whole.values()) and all(map(str.isdigit, index)):
                return [{name: cells[row] for name, cells in whole.items()} for row in index]
    return []


def _named(names: list[object], row: object) -> object:
    """A row that does not fit the names stays as it is, and so becomes a reject."""
    if isinstance(row, list) and len(row) == len(names):
        return dict(zip(map(str, names), row, strict=True))
    return row


def _holds_objects(value: object) -> bool:
    return isinstance(value, list) and any(isinstance(item, dict) for item in value)


def _lines(blocks: Iterable[bytes]) -> Iterator[Part]:
    line = 1
    for block in blocks:
        lines = block.split(b"\n")[:-1]
        filled = np.flatnonzero(np.fromiter(map(len, map(bytes.strip, lines)), np.int64, len(lines)))
        if len(filled):
            yield lines if len(filled) == len(lines) else [lines[at] for at in filled.tolist()], line + filled
        line += len(lines)


def _spread_records(blocks: Iterable[bytes], name: str) -> Iterator[Part]:
    """With no line ends to go by, nothing after a broken record can be trusted."""
    decoder = json.JSONDecoder()
    text, line = "", 1  # what has not been delivered yet, and the line on which that begins
    for block in chain(blocks, [b""]):
        text += block.decode(errors="surrogateescape")
        records, positions = [], []
        start = done = 0
        while (stop := _BETWEEN_RECORDS.match(text, done).end()) < len(text):  # type: ignore[union-attr]
            line += text.count("\n", start, stop)
            start = stop
            try:
                _, done = decoder.raw_decode(text, start)
            except (ValueError, RecursionError) as error:
                if not block or len(text) - start > MAX_RECORD_BYTES:
                    reason = getattr(error, "msg", "it is too long or too deeply nested")
                    raise UserError(
                        f"{name}: the record on line {line} is not valid JSON: {reason}"
                    ) from None
                done = start
                break
            records.append(text[start:done].encode(errors="surrogateescape"))
            positions.append(line)
        line += text.count("\n", start, done)
        text = text[done:]
        if records:
            yield records, np.array(positions)
