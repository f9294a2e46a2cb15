"""JSON Lines, and the two other ways in which people save records: one array, or indented objects."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from stream.batch import Batch
from stream.errors import UserError
from stream.records import MAX_RECORD_BYTES, json_batches

_NOT_LINES = re.compile(rb"\s*(\[\s*(\{|\]\s*\Z|\Z)|\{[ \t]*\n\s*(\"|\Z))")
_BETWEEN_RECORDS = re.compile(r"[\s,\[\]]*")


def read_json(blocks: Iterator[bytes], name: str) -> Iterator[Batch]:
    first = next(blocks)
    blocks = filter(None, chain([first], blocks))
    return _spread_records(blocks, name) if _NOT_LINES.match(first) else _lines(blocks)


def _lines(blocks: Iterable[bytes]) -> Iterator[Batch]:
    line = 1
    for block in blocks:
        lines = block.split(b"\n")[:-1]
        filled = np.flatnonzero([bool(text) and not text.isspace() for text in lines])
        if len(filled):
            yield from json_batches([lines[index] for index in filled.tolist()], line + filled)
        line += len(lines)


def _spread_records(blocks: Iterable[bytes], name: str) -> Iterator[Batch]:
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
            yield from json_batches(records, np.array(positions))
