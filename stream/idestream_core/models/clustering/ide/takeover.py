"""Carry what one model has learnt over to other features, or to a window of another size."""

import math

import numpy as np

from idestream_core.arrays import Floats
from idestream_core.models.base import Setup
from idestream_core.models.clustering.ide.mixture import SCATTER, Mixture, Records
from idestream_core.models.clustering.ide.window import Window


class Columns:
    """Where each of today's features was before. A number that was a category, or the reverse, is new."""

    def __init__(self, before: Setup, now: Setup) -> None:
        places = {(name, j < before.numbers): j for j, name in enumerate(before.features)}
        self.sources = np.array(
            [places.get((name, j < now.numbers), -1) for j, name in enumerate(now.features)]
        )
        self.before, self.now = before, now

    def steps(self, old: Floats, blank: Floats) -> Floats:
        sources = self.sources[: self.now.numbers]
        blank[:, sources >= 0] = old[:, sources[sources >= 0]]
        return blank

    def records(self, values: Records) -> Records:
        padded = np.concatenate([values, np.full((len(values), 1), np.nan, values.dtype)], axis=1)
        return np.ascontiguousarray(padded[:, self.sources])

    def mixture(self, old: Mixture) -> Mixture:
        numbers, new = (
            self.now.numbers,
            Mixture.empty(self.now.numbers, self.now.categories).resized(len(old.table)),
        )
        new.table[:], new.order[:] = old.table, old.order
        is_kept = self.sources >= 0
        new.vectors[:, SCATTER] = np.inf
        new.vectors[:, :, is_kept[:numbers]] = old.vectors[:, :, self.sources[:numbers][is_kept[:numbers]]]
        kept_categories = self.sources[numbers:][is_kept[numbers:]] - self.before.numbers
        new.surprises[:, is_kept[numbers:]] = old.surprises[:, kept_categories]
        new.table["usual"] *= math.sqrt(is_kept.sum() / len(self.before.features))
        return new

    def window(self, old: Window, written: int, size: int) -> tuple[Window, int]:
        """With the number of records that it holds, oldest first."""
        places = np.arange(max(written - min(len(old.entries), size), 0), written) % len(old.entries)
        new = Window.empty(size, self.records(old.readings))
        new.entries[: len(places)], new.offsets[: len(places)] = (
            old.entries[places],
            self.records(old.offsets[places]),
        )
        return new, len(places)
