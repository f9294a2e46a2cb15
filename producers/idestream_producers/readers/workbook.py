"""Excel and OpenDocument sheets. Their rows are rewritten as CSV, so both give the same records."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import IO

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from idestream_core.data.batch import Batch
from idestream_core.errors import SettingError, UserError
from idestream_producers.base import SourceOptions
from idestream_producers.readers.delimited import read_delimited
from idestream_producers.readers.header import SAMPLE_ROWS
from idestream_producers.readers.numerals import decimal_mark

BLOCK_ROWS = 10_000
NOTE_ROWS = 10  # a sheet with no more rows than this, beside a longer one, is a cover or a note


def read_workbook(file: IO[bytes], name: str, options: SourceOptions) -> Iterator[Batch]:
    """The format has no way to stream: one sheet is held in memory."""
    try:
        sheet = _sheet(CalamineWorkbook.from_filelike(file), name, options.sheet)
    except CalamineError as error:
        raise UserError(f"{name} cannot be read as a workbook: {error}") from error
    if not sheet.height:
        return
    # Numbers that were saved as text may have decimal commas; true numbers are then written to match.
    texts = (cell for row in islice(sheet.iter_rows(), SAMPLE_ROWS) for cell in row if isinstance(cell, str))
    mark = options.decimal or decimal_mark(texts)
    blocks = _csv_blocks(sheet.iter_rows(), mark or ".")
    yield from read_delimited(blocks, name, options._replace(delimiter=",", decimal=mark))


def _sheet(book: CalamineWorkbook, name: str, wanted: str | None) -> CalamineSheet:
    if wanted is not None:
        for title in book.sheet_names:
            if title.strip().casefold() == wanted.strip().casefold():
                return book.get_sheet_by_name(title, load_merged_cells=False)
        raise SettingError(f"{name} has no sheet {wanted!r}; it has {', '.join(book.sheet_names)}")
    visible = [about.name for about in book.sheets_metadata if about.visible == SheetVisibleEnum.Visible]
    sheets = [book.get_sheet_by_name(title, load_merged_cells=False) for title in visible or book.sheet_names]
    filled = [sheet for sheet in sheets if sheet.height] or sheets[:1]
    tables = [sheet for sheet in filled if sheet.height > NOTE_ROWS] or filled
    if len(tables) != 1:
        raise UserError(
            f"{name} has the sheets {', '.join(sheet.name for sheet in tables)}: pick one with --sheet"
        )
    return tables[0]


def _csv_blocks(rows: Iterator[Sequence[object]], mark: str) -> Iterator[bytes]:
    def text(cell: object) -> object:
        return repr(cell).removesuffix(".0").replace(".", mark) if isinstance(cell, float) else cell

    while block := list(islice(rows, BLOCK_ROWS)):
        lines = io.StringIO()
        csv.writer(lines, lineterminator="\n").writerows(
            map(text, row) if any(cell != "" for cell in row) else () for row in block
        )
        yield lines.getvalue().replace("\r", "").encode()
