"""Where a table begins among the first rows of a text file or sheet, and what its columns are called."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import NamedTuple

from idestream_core.data.cells import MISSING
from idestream_core.errors import UserError
from idestream_producers.readers.content import check_width
from idestream_producers.readers.numerals import is_number

Row = Sequence[str]  # cells without spaces around them
SAMPLE_ROWS = 200  # well past any title, and enough rows to outvote a few broken ones
VOTING_ROWS = 20  # a sample's lower half decides the width, since a title may be long; at least these do
UNIT_ROWS = 3  # loggers write a row of units, and one of how each value was processed

_DATE_OR_TIME = re.compile(r"[0-9][-/:.][0-9]")
_NAMES_A_TIME = re.compile(r"(?i)time|date|day|zeit|datum|ts?\b")


class Header(NamedTuple):
    names: list[str]  # one for each field of a typical row
    required: int  # fields that a row must have; the rest follow a trailing delimiter
    first_record: int  # index of the row at which the records begin
    note: str | None  # what was decided that the user may want to overrule


def find_header(rows: Sequence[Row], place: str, has_header: bool | None, at_top: bool) -> Header:
    """`at_top` says that the user has had any title skipped. At least one row holds something."""
    filled = [index for index, row in enumerate(rows) if any(row)]
    width = _typical_width([rows[index] for index in filled])
    check_width(width, place)
    full = [index for index in filled if len(rows[index]) == width]
    numeric = [column for column in range(width) if holds_numbers(rows[index][column] for index in full[1:])]
    records = [index for index in full if _is_record(rows[index], numeric)]
    preamble = _preamble(rows, width)
    record = next((index for index in records if index >= preamble), records[0] if records else None)

    above = [index for index in filled[: 1 if at_top else None] if record is None or index < record]
    header = _best_header(rows, [index for index in above if index not in records], width, bool(records))
    first = filled[0] if at_top else full[0]
    if header is None and (has_header or _counts_columns(rows[first])):
        header = first
    if header is None or has_header is False:
        note = "no header found, so its columns are column1, column2, ... (or give --header)"
        return Header(distinct_names([""] * width), width, first, note if has_header is None else None)

    written = [rows[header][0].removeprefix("# "), *rows[header][1:]]  # numpy writes it as a comment
    while written and not written[-1]:
        written.pop()
    below = [rows[index] for index in full if index > header]
    if len(rows[header]) < width and sum(any(row[len(written) :]) for row in below) > len(below) / 2:
        raise UserError(
            f"{place}: the header has {len(written)} names, but the rows have {width} fields. Add the "
            "missing names, or give --delimiter, or --skip-lines if it is a title"
        )
    names = distinct_names(written + [""] * (width - len(written)))
    units = _unit_rows(rows[header + 1 :], numeric)
    notes = ["skipped the title above the header (or give --skip-lines)"] * (header > filled[0])
    notes += ["skipped the units below the header"] * bool(units)
    return Header(names, len(written), header + 1 + units, "; ".join(notes) or None)


def _unit_rows(below: Sequence[Row], numeric: Sequence[int]) -> int:
    """How many rows right below the header have words over the numbers, and nothing that a record has."""

    def describes(row: Row) -> bool:
        cells = {column: cell for column, cell in enumerate(row) if cell not in MISSING}
        recurs = (
            cell in later[column : column + 1]
            for later in below[UNIT_ROWS:]
            for column, cell in cells.items()
        )
        is_value = (is_number(cell) or _DATE_OR_TIME.search(cell) for cell in cells.values())
        return not cells.keys().isdisjoint(numeric) and not any(is_value) and not any(recurs)

    return len(list(takewhile(describes, below[:UNIT_ROWS])))


def holds_numbers(cells: Iterable[str]) -> bool:
    votes = [is_number(cell) for cell in cells if cell not in MISSING]
    return 2 * sum(votes) > len(votes)


def _typical_width(rows: Sequence[Row]) -> int:
    """The commonest number of fields. A title has few, so lines of one field count only if all are."""
    widths = Counter(len(row) for row in rows[max(0, min(len(rows) // 2, len(rows) - VOTING_ROWS)) :])
    return max(widths, key=lambda width: (width > 1, widths[width]))


def _preamble(rows: Sequence[Row], width: int) -> int:
    """How many rows on top may be notes such as `Serial number,4411`, which look much like records."""
    notes = list(takewhile(lambda row: not any(row[2:]) and not is_number(row[0]), rows))
    return len(notes) if width > 2 else max((at for at, row in enumerate(notes) if not any(row)), default=0)


def _is_record(row: Row, numeric: Sequence[int]) -> bool:
    present = [row[column] for column in numeric if row[column] not in MISSING]
    return bool(present) and all(map(is_number, present))


def _best_header(rows: Sequence[Row], above: list[int], width: int, next_to_records: bool) -> int | None:
    """The row with the most names. Of equals, the last paragraph's; then one that begins with a time."""

    def names(index: int) -> float:
        cells = [cell for cell in rows[index] if cell not in MISSING]
        if any(is_number(cell) and not cell.isdigit() for cell in cells):
            return 0  # a year may be a name, but a fraction is a measurement
        words = {cell for cell in cells if not is_number(cell)}
        is_title = len(rows[index]) < width and len(cells) <= max(1, width / 2)
        if is_title or not words:
            return 0
        # A line about the station may be as wide as the table, but it holds a serial number.
        has_values = any(map(is_number, cells))
        return min(len(set(cells)), width) - any(rows[index][width:]) / 2 - has_values / 4

    def paragraph(index: int) -> int:
        return sum(not any(row) for row in rows[:index]) if next_to_records else 0

    def rank(index: int) -> tuple[float, int, bool, int]:
        return names(index), paragraph(index), bool(_NAMES_A_TIME.match(rows[index][0])), -index

    best = max(above, key=rank, default=None)
    return best if best is not None and names(best) else None


def _counts_columns(row: Row) -> bool:
    """Whether this is the header 0,1,2,... that pandas gives to unnamed columns."""
    cells = list(row[1:] if not row[0] else row)
    return len(cells) > 1 and cells == [str(number) for number in range(len(cells))]


def distinct_names(names: Sequence[str]) -> list[str]:
    """
    >>> distinct_names(["a", "", "a"])
    ['a', 'column2', 'a_2']
    """
    taken: dict[str, None] = {}
    for place, written in enumerate(names, 1):
        base = name = unicodedata.normalize("NFC", written) or f"column{place}"
        copies = 1
        while name in taken:
            copies += 1
            name = f"{base}_{copies}"
        taken[name] = None
    return list(taken)
