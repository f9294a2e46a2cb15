"""The values of a category, and the codes by which models know them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import msgspec
import numpy as np

from idestream_core.arrays import Floats, Ints
from idestream_core.data.cells import category_of, text_of
from idestream_core.models.base import CODES

OTHER = CODES - 1  # the code of all values that have none of their own
_OPEN_CODES = 48  # go to the first values seen; the rest are kept for values that turn out to be frequent
_FREQUENT = 8  # sightings that earn one of those
_TALLIED = 256  # values without a code that are counted at one time


def value_name(values: Sequence[str], code: float) -> str:
    return values[int(code)] if code < len(values) else "(other)"


def _key(name: str) -> str:
    return name.casefold().removesuffix(".")


class Vocabulary(msgspec.Struct, dict=True):
    """A code never changes its meaning. A value keeps the spelling in which it got its code."""

    values: list[str] = []
    tally: dict[str, int] = {}

    @cached_property
    def _codes(self) -> dict[str, float]:
        return {_key(name): float(code) for code, name in enumerate(self.values)}

    def code(self, value: object, learn: bool = True) -> float:
        """
        >>> colours = Vocabulary()
        >>> [colours.code(value) for value in ("red", 7, " Red", "7.0", "?")]
        [0.0, 1.0, 0.0, 1.0, nan]
        """
        return self._code(category_of(text_of(value)), learn)

    def codes(self, names: Sequence[str | None], index: Ints, learn: bool) -> Floats:
        """`code` for each record in turn, whose value is `names[index]`."""
        known = [self._code(name, learn=False) for name in names]
        codes = np.array(known).take(index)
        if learn and len(self.values) < OTHER and OTHER in known:
            new = np.flatnonzero(codes == OTHER)
            for place, at in zip(new.tolist(), index[new].tolist(), strict=True):
                if known[at] == OTHER:
                    known[at] = self._code(names[at], learn)
                codes[place] = known[at]
        return codes

    def _code(self, name: str | None, learn: bool) -> float:
        if name is None:
            return np.nan
        key = _key(name)
        if key in self._codes:
            return self._codes[key]
        if not learn or len(self.values) == OTHER:
            return OTHER
        count = self.tally.pop(key, 0) + 1
        if len(self.values) < _OPEN_CODES or count == _FREQUENT:
            self._codes[key] = float(len(self.values))
            self.values.append(name)
            return self._codes[key]
        if len(self.tally) == _TALLIED:
            self.tally.clear()
        self.tally[key] = count
        return OTHER
