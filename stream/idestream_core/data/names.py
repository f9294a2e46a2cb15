"""Column names as people type them: letter case and spaces do not count."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from functools import lru_cache

from idestream_core.errors import SettingError

LISTED = 40  # names in one message; more would not be read


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """
    >>> fold(" Wind  Speed ") == fold("wind_speed")
    True
    """
    return "_".join(unicodedata.normalize("NFKC", name).casefold().split())


def words(name: str) -> list[str]:
    """
    >>> words("sensor.deviceID (2)")
    ['sensor', 'device', 'id', '2']
    """
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def find_column(names: Collection[str], wanted: str) -> str | None:
    """The name that is `wanted`, or else the first that differs only in case and spaces."""
    if wanted in names:
        return wanted
    folded = fold(wanted)
    return next((name for name in names if fold(name) == folded), None)


def spellings(names: Sequence[str], wanted: str) -> list[int]:
    """The place of each name that differs from `wanted` at most in case and spaces, the exact one first.

    >>> spellings(["Site", "x", "site"], "site")
    [2, 0]
    """
    folded = fold(wanted)
    places = [place for place, name in enumerate(names) if fold(name) == folded]
    return sorted(places, key=lambda place: names[place] != wanted)


def printable(text: str) -> str:
    """Text with nothing in it that a terminal would obey."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def listed(names: Collection[str]) -> str:
    r"""
    >>> listed(["flow\n(l/s)", "\x1b[2J"])
    'flow (l/s), [2J'
    """
    shown = ", ".join(" ".join(printable(name).split()) for name in list(names)[:LISTED])
    return shown if len(names) <= LISTED else f"{shown} and {len(names) - LISTED} more"


def require_column(names: Collection[str], wanted: str, option: str) -> str:
    found = find_column(names, wanted)
    if found is None:
        raise SettingError(f"{option}: there is no column {wanted!r}; the columns are {listed(names)}")
    return found
