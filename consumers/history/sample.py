"""Records to draw: the latest ones, and an even sample of all."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from stream.arrays import Flags, Floats, Ints

LATEST = 300  # enough to show where the stream is now
SAMPLED = 1200  # at most, and at least half as many: a browser redraws that many dots smoothly


class Dots(NamedTuple):
    rows: Ints
    values: Floats
    ids: Ints  # by record and model
    outliers: Flags  # likewise

    def take(self, which: Ints | Flags | slice) -> Dots:
        return Dots._make(column[which].copy() for column in self)

    def join(self, later: Dots) -> Dots:
        return Dots._make(np.concatenate(pair) for pair in zip(self, later, strict=True))


class Sample:
    def __init__(self, first: Dots) -> None:
        self.latest = self.spread = first.take(slice(0))
        self._chance = 1.0
        self._random = np.random.default_rng(0)
        self.add(first)

    def add(self, dots: Dots) -> None:
        size = len(dots.rows)
        self.latest = self.latest.join(dots.take(slice(-LATEST, None))).take(slice(-LATEST, None))
        while len(self.spread.rows) + size * self._chance > SAMPLED:
            self._chance /= 2
            self.spread = self.spread.take(self._random.random(len(self.spread.rows)) < 0.5)
        if chosen := self._random.binomial(size, self._chance):
            self.spread = self.spread.join(dots.take(self._random.choice(size, chosen, replace=False)))
