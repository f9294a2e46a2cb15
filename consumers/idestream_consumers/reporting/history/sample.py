"""Records to draw: the latest ones, and an even sample of all."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from collections.abc import Iterable

    from idestream_core.arrays import Flags, Floats, Ints

LATEST = 300  # enough to show where the stream is now
SAMPLED = 1200  # at most, and at least half as many: a browser redraws that many dots smoothly


class Dots(NamedTuple):
    rows: Ints
    values: Floats
    ids: Ints  # by record and model
    outliers: Flags  # likewise

    def take(self, which: Ints | Flags | slice) -> Dots:
        return Dots._make(column[which].copy() for column in self)


def joined(pieces: Iterable[Dots]) -> Dots:
    return Dots._make(np.concatenate(columns) for columns in zip(*pieces, strict=True))


class Sample:
    """Kept in pieces, which are joined only when somebody looks."""

    def __init__(self, first: Dots) -> None:
        self.latest = first.take(slice(0))
        self._pieces = [self.latest]
        self._size = 0
        self._chance = 1.0
        self._random = np.random.default_rng(0)
        self.add(first)

    def spread(self) -> Dots:
        self._pieces = [joined(self._pieces)]
        return self._pieces[0]

    def add(self, dots: Dots) -> None:
        size, tail = len(dots.rows), slice(-LATEST, None)
        self.latest = (dots if size >= LATEST else joined([self.latest, dots])).take(tail)
        while self._size + size * self._chance > SAMPLED:
            self._chance /= 2
            self._pieces = [self.spread().take(self._random.random(self._size) < 0.5)]
            self._size = len(self._pieces[0].rows)
        if chosen := self._random.binomial(size, self._chance):
            self._pieces.append(dots.take(self._random.choice(size, chosen, replace=False)))
            self._size += chosen
