"""CSV and its relatives. The first lines settle the dialect; Arrow parses the rest a block at a time."""

from __future__ import annotations

import csv
import logging
import re
import time
from collections.abc import Iterator
from itertools import chain

from idestream_core.data.batch import Batch
from idestream_core.errors import SettingError, UserError
from idestream_producers.base import SourceOptions
from idestream_producers.readers.cells import Columns
from idestream_producers.readers.header import SAMPLE_ROWS, find_header, holds_numbers
from idestream_producers.readers.lines import LineParser, is_utf8
from idestream_producers.readers.numerals import is_number
from idestream_producers.readers.splitting import Dialect, split_records

DELIMITERS = ",;\t|"
SAMPLE_CELLS = 5_000  # a wide table shows its layout in fewer rows
FEWEST_SAMPLE_ROWS = 30  # enough to outvote a broken one
SAMPLE_SECONDS = 1.0  # a slow pipe is judged by the lines that it gave in this time
DETECTION_LINES = 40  # CleverCSV's cost grows with the sample, and its answer does not improve
BAD_LINES = 2  # that are not UTF-8, beyond a tenth of the sample: more than that is no damage
LONGEST_FOOTER = 64 << 20  # bytes; Excel may write bare delimiters down to its millionth row

_HEADER_MARKS = ("#fields", "#fields:")  # Zeek's and web servers' logs put these before the names
_NO_CONTENT = b",;| \t\n"
_TOTALS = re.compile(rb'(?i)"?(?:(?:grand )?totals?|sum|summe|gesamt):?"? *[,;\t|]')

log = logging.getLogger(__name__)


def read_delimited(blocks: Iterator[bytes], name: str, options: SourceOptions) -> Iterator[Batch]:
    skipped = options.skip_lines or 0
    blocks = _after_lines(blocks, skipped)
    text = _opening(blocks)
    lines = text.split(b"\n", SAMPLE_ROWS)[:-1]
    if not any(line.strip() for line in lines):
        return
    if b"\0" in lines[0]:
        raise UserError(f"{name} is not text, nor a Parquet, Excel or zip file")
    dialect = Dialect(
        _delimiter([line.decode(errors="replace").replace("\0", "") for line in lines], options.delimiter)
    )

    records = list(split_records(dialect.tidied(b"\n".join(lines)).split(b"\n"), dialect))
    widest = max(len(record.cells) for record in records)
    title_rows = next(index for index, record in enumerate(records) if 2 * len(record.cells) > widest)
    records = records[: 2 * title_rows + max(FEWEST_SAMPLE_ROWS, SAMPLE_CELLS // widest)]
    rows = [[cell.strip() for cell in record.cells] for record in records]
    rows = [row[1:] if row[0].lower() in _HEADER_MARKS and row[1:] else row for row in rows]
    if dialect.delimiter == " " and len(rows) > 1:  # numpy's `# a b`; but `#` may also head the row numbers
        rows = [row[1:] if row[0] == "#" and len(row) == len(rows[-1]) + 1 else row for row in rows]
    if not any(map(any, rows)):
        return
    header = find_header(rows, name, options.header, at_top=options.skip_lines is not None)
    garbled = [index for index, line in enumerate(lines) if not is_utf8(line)]
    if len(garbled) > BAD_LINES + len(lines) // 10 or (garbled and not "".join(header.names).isprintable()):
        raise UserError(
            f"{name}: line {skipped + garbled[0] + 1} is not UTF-8. Name the file's encoding, "
            "such as --encoding cp1252 for Windows in western Europe"
        )
    if header.note:
        log.info(f"{name}: {header.note}")
    above = records[header.first_record - 1].stop if header.first_record else 0
    columns = Columns(name, header.names, rows[header.first_record :], options, dialect.delimiter)
    filled = [line for line in lines if line.strip(_NO_CONTENT)]
    total_is_a_value = any(map(_TOTALS.match, filled[:-1]))
    body = _without_footer(chain([text.split(b"\n", above)[-1]], blocks), name, not total_is_a_value)
    yield from LineParser(dialect, columns, header.required).batches(body, skipped + above + 1)


def _without_footer(blocks: Iterator[bytes], name: str, may_have_totals: bool) -> Iterator[bytes]:
    """Rows of bare delimiters, and a line such as `Total,,8515.8`, are records only if others follow."""
    held = b""
    for block in filter(None, blocks):
        text = held + block
        content_end = len(text) - 1 if text[-2:-1] not in _NO_CONTENT else len(text.rstrip(_NO_CONTENT))
        end = text.index(b"\n", content_end) + 1 if content_end else 0
        last_line = text.rfind(b"\n", 0, content_end) + 1
        if may_have_totals and _TOTALS.match(text, last_line):
            end = last_line
        held = text[end:] if len(text) - end < LONGEST_FOOTER else b""
        yield text[: len(text) - len(held)]
    if held.strip(_NO_CONTENT):
        log.info(f"{name}: skipped the totals in the last line")


def _after_lines(blocks: Iterator[bytes], count: int) -> Iterator[bytes]:
    for block in blocks:
        *skipped, rest = block.split(b"\n", min(count, len(block)))
        count -= len(skipped)
        if not count and (rest or not block):
            yield rest


def _opening(blocks: Iterator[bytes]) -> bytes:
    text = b""
    deadline = time.monotonic() + SAMPLE_SECONDS
    for block in blocks:
        text += block
        lines = text.count(b"\n")
        waited = not block or time.monotonic() > deadline
        if lines >= SAMPLE_ROWS or (waited and lines > 1):
            break
    return text


def _delimiter(lines: list[str], given: str | None) -> str:
    if given is not None:
        given = {r"\t": "\t", "tab": "\t", "space": " "}.get(given, given)
        if len(given) != 1 or not given.isascii() or given in '"\r\n\0':
            raise SettingError(rf"--delimiter takes one character, such as ';' or '\t', not {given!r}")
        return given
    lines = [line for line in lines if line.strip()]
    present = [mark for mark in DELIMITERS if 2 * sum(mark in line for line in lines) >= len(lines)]
    if not present:
        spaced = any(len(fields := line.split()) > 1 and holds_numbers(fields) for line in lines[-2:])
        return " " if spaced else max(";,\t|", key=lines[0].count)  # in one column, a comma is decimal
    if present == [","] and "," not in lines[0] and all(is_number(line.strip()) for line in lines[1:]):
        return ";"  # one named column, with decimal commas
    # A mark that alone parts all lines evenly is the surer answer, and saves an import of 0.2 s.
    sample = lines[:DETECTION_LINES]
    even = [mark for mark in present if len({len(row) for row in csv.reader(sample, delimiter=mark)}) == 1]
    if len(even or present) == 1:
        return (even or present)[0]

    from clevercsv import Detector

    found = Detector().detect("\n".join(lines[-DETECTION_LINES:]), delimiters=even or present)
    return found.delimiter if found and found.delimiter else (even or present)[0]
