"""Weka's and MOA's ARFF, dense or sparse. Its data lines are rewritten as CSV and parsed as such."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from idestream_core.data.batch import Batch
from idestream_core.errors import UserError
from idestream_producers.base import SourceOptions
from idestream_producers.readers.cells import Columns
from idestream_producers.readers.content import check_width
from idestream_producers.readers.header import SAMPLE_ROWS, distinct_names
from idestream_producers.readers.lines import LineParser
from idestream_producers.readers.splitting import Dialect, split_records

LONGEST_HEADER = 32 << 20  # bytes; nominal attributes list all their values

_CSV = Dialect(",")
_QUOTED = rb"'(?:[^'\\]|\\.)*+'|\"(?:[^\"\\]|\\.)*+\""
_ATTRIBUTE = re.compile(rb"(?im)^[ \t]*@attribute[ \t]+(%b|[^\s{]+)[ \t]*(.*)" % _QUOTED)
_DATA = re.compile(rb"(?im)^[ \t]*@data\b.*\n")
_CELL = re.compile(rb"(?:^|[,\t])\s*((?:%b|[^,\t%%])*+)(?:%%.*)?" % _QUOTED)
_WEIGHT = re.compile(rb",\s*\{[0-9.]+\}$")


class Attribute(NamedTuple):
    name: bytes
    zero: bytes  # what a sparse line means by leaving it out
    is_nominal: bool


def read_arff(blocks: Iterator[bytes], name: str, options: SourceOptions) -> Iterator[Batch]:
    text = b""
    for block in blocks:
        text += block
        if _DATA.search(block) or len(text) > LONGEST_HEADER:
            break
    data = _DATA.search(text)
    attributes = [_attribute(*found) for found in _ATTRIBUTE.findall(text, 0, data.start() if data else 0)]
    if not data or not attributes:
        raise UserError(f"{name} is not ARFF: it needs @attribute lines and then @data")
    check_width(len(attributes), name)

    body = (_as_csv(block, attributes) for block in chain([text[data.end() :]], blocks) if block)
    first = next(body, b"")
    sample = [record.cells for record in split_records(first.split(b"\n", SAMPLE_ROWS)[:-1], _CSV)]
    names = distinct_names([attribute.name.decode(errors="replace").strip() for attribute in attributes])
    nominal = [column for column, attribute in zip(names, attributes, strict=True) if attribute.is_nominal]
    columns = Columns(name, names, sample, options._replace(decimal="."), categories=nominal)
    parser = LineParser(_CSV, columns, len(names))
    yield from parser.batches(chain([first], body), text.count(b"\n", 0, data.end()) + 1)


def _attribute(name: bytes, kind: bytes) -> Attribute:
    is_nominal = kind.startswith(b"{")
    zero = _cells(kind[1:].rpartition(b"}")[0])[0] if is_nominal else b"0"
    return Attribute(_unquoted(name), _unquoted(zero), is_nominal)


def _as_csv(block: bytes, attributes: list[Attribute]) -> bytes:
    block = block.replace(b",\n", b"\n")  # as MOA ends its lines
    if not any(mark in block for mark in b"'\"%{\t"):
        return block
    return b"".join(_line_as_csv(line.strip(), attributes) + b"\n" for line in block.split(b"\n")[:-1])


def _line_as_csv(line: bytes, attributes: list[Attribute]) -> bytes:
    line = _WEIGHT.sub(b"", line)
    if line.startswith(b"{") and b"}" in line:
        cells = [attribute.zero for attribute in attributes]
        for pair in filter(None, _cells(line[1:].rpartition(b"}")[0])):
            index, _, value = pair.partition(b" ")
            if not index.isdigit() or len(index) > 9 or int(index) >= len(cells):
                return b"broken," * (len(cells) + 1)  # too many fields, so it is rejected in its place
            cells[int(index)] = _unquoted(value.strip())
    else:
        cells = [_unquoted(cell) for cell in _cells(line)]
    special = re.compile(rb'[",]').search
    return b",".join(b'"%b"' % cell.replace(b'"', b'""') if special(cell) else cell for cell in cells)


def _cells(line: bytes) -> list[bytes]:
    return [cell.strip() for cell in _CELL.findall(line)]


def _unquoted(cell: bytes) -> bytes:
    r"""
    >>> _unquoted(rb"'it\'s'")
    b"it's"
    """
    if len(cell) > 1 and cell[0] == cell[-1] and cell[0] in b"'\"":
        return re.sub(rb"\\([\\'\"%])", rb"\1", cell[1:-1])
    return cell
