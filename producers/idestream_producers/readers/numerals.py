"""Numbers as a table's author wrote them: decimal commas, thousands marks, currency signs and the like."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from idestream_core.data.columnar import may_hold

_GAPS = " '\u2019\u00a0\u202f"  # spaces and apostrophes only ever part thousands
_EXPONENT = r"(?:[eE][-+]?[0-9]+)?"


def _written_with(mark: str, other: str) -> str:
    # Three marks and no fraction, as in 192.168.100.101, make an address.
    groups = rf"[1-9][0-9]{{0,2}}(?:[{other}{_GAPS}][0-9]{{3}})"
    whole = rf"{groups}{{1,2}}" if other == "." else rf"{groups}+"
    return rf"^[-+]?(?:(?:[0-9]+|[0-9]*[{mark}][0-9]+){_EXPONENT}|{whole}|{groups}+[{mark}][0-9]+)$"


_PATTERNS = {".": _written_with(".", ","), ",": _written_with(",", ".")}
_FITS = {mark: re.compile(pattern).match for mark, pattern in _PATTERNS.items()}
_OTHER = {".": ",", ",": "."}
_UNIT = "[$€£¥₹%]"
# In order, as patterns that both Python and Arrow understand.
_ORNAMENTS = (
    ("^\u2212", "-"),
    (r"^\((.+)\)$", r"-\1"),  # as accountants write a loss
    (r"^([^-]+)-$", r"-\1"),
    (rf"^(-?){_UNIT} ?", r"\1"),
    (rf" ?{_UNIT}$", ""),
)
_UNADORNED = re.compile(r"[-+]?[0-9]*[.,]?[0-9]+")
_ONLY_WITH_POINT = re.compile(r"-?[0-9]+\.(?![0-9]{3}$)[0-9]+")  # a short cut for the commonest cells


def _bare(cell: str) -> str:
    if not _UNADORNED.fullmatch(cell):
        cell = unicodedata.normalize("NFKC", cell)
        for pattern, replacement in _ORNAMENTS:
            cell = re.sub(pattern, replacement, cell)
    return cell


@lru_cache(maxsize=1 << 14)
def is_number(cell: str) -> bool:
    """
    >>> [is_number(cell) for cell in ("1 234,5", "($3.50)", "12 %", "1-2", "192.168.100.101")]
    [True, True, True, False, False]
    """
    if _ONLY_WITH_POINT.fullmatch(cell):
        return True
    cell = _bare(cell)
    return bool(_FITS["."](cell.removesuffix(".")) or _FITS[","](cell))


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that most of these cells show, if any does: 1,234 could be written with either.

    >>> decimal_mark(["1,234", "7", "0,5"]), decimal_mark(["1,234", "7"])
    (',', None)
    """
    lead = sum(map(_leaning, cells))
    return "." if lead > 0 else "," if lead < 0 else None


def _leaning(cell: str) -> int:
    """1 if the cell's decimal mark must be a point, -1 if it must be a comma."""
    if cell.isdigit():
        return 0
    if _ONLY_WITH_POINT.fullmatch(cell):
        return 1
    cell = _bare(cell)
    return bool(_FITS["."](cell)) - bool(_FITS[","](cell))


def without_ornaments(column: pa.Array) -> pa.Array:
    """Cells that are no numbers even so stay as they are.

    >>> without_ornaments(pa.array(["($3.50)", "5-", "12,5 €", "(none)"])).to_pylist()
    ['-3.50', '-5', '12,5', '(none)']
    """
    is_ascii = pc.all(pc.string_is_ascii(column)).as_py()
    if is_ascii and not may_hold(column, "($%") and not pc.any(pc.ends_with(column, "-")).as_py():
        return column
    bare = pc.utf8_normalize(column, "NFKC")
    for pattern, replacement in _ORNAMENTS:
        bare = pc.replace_substring_regex(bare, pattern, replacement)
    return pc.if_else(pc.match_substring_regex(bare, "|".join(_PATTERNS.values())), bare, column)


def unclear_cells(column: pa.Array, mark: str) -> pa.Array:
    """The places of cells such as 1,234, whose value depends on what the mark means."""
    return pc.indices_nonzero(
        pc.match_substring_regex(column, rf"^[-+]?[1-9][0-9]{{0,2}}[{mark}][0-9]{{3}}$")
    )


def with_decimal_points(column: pa.Array, mark: str) -> pa.Array:
    """Write each number plainly; other cells stay as they are. `mark` settles those that fit both ways.

    >>> with_decimal_points(pa.array(["1.234,5", "1.234", "0.5", "a, b"]), ",").to_pylist()
    ['1234.5', '1234', '0.5', 'a, b']
    """
    if not may_hold(column, _OTHER[mark] + _GAPS):
        if mark == ".":
            return column
        return pc.if_else(
            pc.match_substring_regex(column, _PATTERNS[","]), pc.replace_substring(column, ",", "."), column
        )
    plain = column
    for tried in (_OTHER[mark], mark):
        bare = pc.replace_substring_regex(column, f"[{_OTHER[tried]}{_GAPS}]", "")
        fits = pc.match_substring_regex(column, _PATTERNS[tried])
        plain = pc.if_else(fits, pc.replace_substring(bare, ",", "."), plain)
    return plain
