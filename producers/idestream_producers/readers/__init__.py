"""Picks the reader for a file by what it holds, since names are often missing or wrong."""

from __future__ import annotations

import logging
import re
import sys
import tarfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import IO
from urllib.parse import unquote
from zipfile import ZipFile

import numpy as np
import pyarrow as pa

from idestream_core.data.batch import Batch
from idestream_core.data.columnar import from_numpy, from_texts
from idestream_core.data.line_protocol import parse_line
from idestream_core.errors import UserError
from idestream_producers.base import SourceOptions
from idestream_producers.readers.content import Content, plain_suffix, unreadable_as_error
from idestream_producers.readers.long_lines import rejecting_long_lines, without_long_lines
from idestream_producers.readers.members import Member, files_below, in_folder, in_tar, in_zip

log = logging.getLogger(__name__)

TABLE_SUFFIXES = {".csv", ".tsv", ".tab", ".psv", ".json", ".jsonl", ".ndjson", ".parquet", ".pq", ".arff"}
TABLE_SUFFIXES |= {".xlsx", ".xlsm", ".xls", ".ods", ".data", ".lp"}
VAGUE_SUFFIXES = {".txt", ".dat", ".log", ".zip", ""}  # read only where nothing is plainly a table
DEEPEST_ARCHIVE = 3  # archives in a folder or in archives
NAMED_FILES = 5  # of those that are passed over

_HIDDEN = re.compile(r"(^|/)(\.[^./]|~\$)")  # the second form is Excel's lock file
_TOOLS_OWN = re.compile(r"(^|/)_")  # such as Spark's _SUCCESS and _delta_log
_NOTE = re.compile(r"(^|/)(readme|licen[sc]e)", re.IGNORECASE)
_ARFF = re.compile(rb"(?:\s*%[^\n]*\n)*+\s*@relation\b", re.IGNORECASE)
# The second form is a log whose first line is cut off, or is a banner.
_JSON = re.compile(rb"(?:\s|(?://|```).*+\n)*+(?:\[\s*)?\{\s*[\"}]|(?:.*+\n){1,3}\{\s*\"[^\"]*\"\s*:")
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_LINE_PROTOCOL = re.compile(rb"(?:\s*#.*+\n)*+\s*(.{1,9999}+)\n")
_PARTITION = re.compile(r"(?:^|(?<=/))([^/=]+)=([^/]*)/")
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def read_stdin(options: SourceOptions) -> Iterator[Batch]:
    # Not sys.stdin's own buffer: Python cannot exit while a thread waits on that.
    with open(sys.stdin.fileno(), "rb", closefd=False) as file:
        yield from read_stream(file, "stdin", options)


def read_path(path: Path, options: SourceOptions) -> Iterator[Batch]:
    if plain_suffix(path.name) not in TABLE_SUFFIXES and (path.is_file() or path.is_dir()):
        from idestream_producers.readers.documents import holds_documents, read_documents

        if holds_documents(path):
            yield from read_documents(path)
            return
    if not path.is_dir():
        with path.open("rb") as file:
            yield from read_stream(file, str(path), options)
        return
    yield from _read_members(in_folder(path), str(path), options, 1)


def linked_tables(folder: Path) -> list[Path]:
    """The tables that are read through this folder, but lie elsewhere."""
    tables = (path for path in files_below(folder) if plain_suffix(path.name) in TABLE_SUFFIXES)
    return [path for path in map(Path.resolve, tables) if not path.is_relative_to(folder.resolve())]


def read_stream(file: IO[bytes], name: str, options: SourceOptions, depth: int = 0) -> Iterator[Batch]:
    with unreadable_as_error(name):
        yield from (batch for batch in _read(Content(file, name), options, depth) if batch.size)


def _read(content: Content, options: SourceOptions, depth: int) -> Iterator[Batch]:
    if content.head.startswith(b"PAR1"):
        from idestream_producers.readers.parquet import read_parquet

        with content.seekable() as file:
            yield from read_parquet(file, content.name)
    elif content.head.startswith((b"PK\x03\x04", b"PK\x05\x06", _OLD_EXCEL)):
        with content.seekable() as file:
            yield from _read_zip_or_workbook(file, content, options, depth)
    elif content.head[257:262] == b"ustar":
        with content.seekable() as file, tarfile.open(fileobj=file) as tar:
            yield from _read_members(in_tar(tar), content.name, options, depth + 1)
    else:
        yield from rejecting_long_lines(_read_text(content, options, alone=not depth))


def _read_zip_or_workbook(
    file: IO[bytes], content: Content, options: SourceOptions, depth: int
) -> Iterator[Batch]:
    archive = None if content.head.startswith(_OLD_EXCEL) else ZipFile(file)
    if archive is None or {"[Content_Types].xml", "content.xml"} & set(archive.namelist()):
        from idestream_producers.readers.workbook import read_workbook

        file.seek(0)
        return read_workbook(file, content.name, options)
    return _read_members(in_zip(archive, content.name), content.name, options, depth + 1)


def _read_members(
    members: Iterable[Member], place: str, options: SourceOptions, depth: int
) -> Iterator[Batch]:
    """The tables of a folder or archive as one stream. Each record knows which it is from."""
    if depth > DEEPEST_ARCHIVE:
        raise UserError(f"{place}: archives are nested more than {DEEPEST_ARCHIVE} deep")
    by_name = {member.name: member for member in members}  # of a file added twice, the later counts
    for name in _tables_among(by_name, place):
        with by_name[name].open_raw() as file:
            for batch in read_stream(file, f"{place}/{name}", options, depth):
                path = name if batch.files is None else f"{name}/{batch.files[0]}"
                files = np.broadcast_to(np.array(path, object), batch.size)
                yield replace(batch, table=_with_partitions(batch, name), files=files)


def _with_partitions(batch: Batch, path: str) -> pa.Table:
    """Spark, Hive and pandas take a column out of the files, and name folders `key=value` by it."""
    table = batch.table
    for key, value in _PARTITION.findall(path):
        if table.num_columns and unquote(key) not in table.schema.names:
            codes = from_numpy(np.zeros(batch.size, np.int32), np.full(batch.size, value == _NO_PARTITION))
            column = pa.DictionaryArray.from_arrays(codes, from_texts([unquote(value)]))
            table = table.append_column(unquote(key), column)
    return table


def _read_text(content: Content, options: SourceOptions, alone: bool) -> Iterator[Batch]:
    blocks = content.text_blocks(options.encoding)
    first = next((block for block in blocks if block), b"")
    blocks = chain([first], blocks)
    suffix = plain_suffix(content.name)
    if suffix == ".arff" or _ARFF.match(first):
        from idestream_producers.readers.arff import read_arff

        return read_arff(without_long_lines(blocks, content.name), content.name, options)
    if suffix in {".json", ".jsonl", ".ndjson"} or _JSON.match(first) or _is_line_protocol(first):
        from idestream_producers.readers.json_lines import read_json

        return read_json(blocks, content.name, alone)
    from idestream_producers.readers.delimited import read_delimited

    return read_delimited(without_long_lines(blocks, content.name), content.name, options)


def _is_line_protocol(text: bytes) -> bool:
    found = _LINE_PROTOCOL.match(text)
    return bool(found and parse_line(found[1].decode(errors="replace")))


def _tables_among(names: Iterable[str], place: str) -> list[str]:
    """The tables of a folder or archive, with day2 before day10. The log names what is passed over."""
    visible = [name for name in names if not _HIDDEN.search(name)]
    data = [name for name in visible if not _TOOLS_OWN.search(name)]
    tables = [name for name in data if plain_suffix(name) in TABLE_SUFFIXES] or [
        name for name in data if plain_suffix(name) in VAGUE_SUFFIXES and not _NOTE.search(name)
    ]
    if not tables:
        raise UserError(
            f"{place} holds no CSV, JSON Lines, Parquet, ARFF or Excel file, and no mail or pictures"
        )
    if others := sorted(set(visible) - set(tables)):
        more = f" and {len(others) - NAMED_FILES:,} more" if len(others) > NAMED_FILES else ""
        log.info(f"{place}: passed over {', '.join(map(repr, others[:NAMED_FILES]))}{more}")
    return sorted(tables, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))
