"""Earlier pictures, kept in bounded memory: to match new ones against, and to learn from again."""

from typing import NamedTuple

import numpy as np

from idestream_core.arrays import Ints, Singles
from idestream_core.jit.kernels import RandomState, kernel, uniform

UNLABELLED = -1
NAME_LENGTH = 300
BANDS = ((0.5, "high"), (0.25, "medium"), (-np.inf, "low"))  # as in the paper
PRIOR_PICTURES = 0.5  # imagined at the origin, so that the mean is never the only picture itself


class Match(NamedTuple):
    name: str
    similarity: float
    band: str


class Gallery(NamedTuple):
    embeddings: Singles
    kinds: Ints
    arrivals: Ints
    names: list[str]  # one for each place in use

    @classmethod
    def empty(cls, size: int, dims: int) -> "Gallery":
        return cls(np.zeros((size, dims), np.float32), np.zeros(size, np.int64), np.zeros(size, np.int64), [])

    def nearest(self, x: Singles, count: int) -> list[Match]:
        """By the cosine about the gallery's mean, so that unrelated pictures score about 0."""
        held = self.embeddings[: len(self.names)]
        mean = np.einsum("nd->d", held) / np.float32(len(held) + PRIOR_PICTURES)
        z = x - mean
        # Embeddings have unit length, so their distances to the mean need no copy of the gallery.
        squares = 1 - 2 * np.einsum("nd,d->n", held, mean) + np.square(mean).sum()
        lengths = np.sqrt(np.maximum(squares * np.square(z).sum(), 1e-18))
        cosines = np.clip((np.einsum("nd,d->n", held, z) - (mean * z).sum()) / lengths, -1, 1)
        found = [
            (place, round(float(cosines[place]), 4)) for place in np.argsort(-cosines, kind="stable")[:count]
        ]
        return [
            Match(self.names[place], cosine, next(band for least, band in BANDS if cosine >= least))
            for place, cosine in found
        ]

    def add(self, name: str, x: Singles, kind: int) -> None:
        """When full, the oldest picture of the largest class makes room."""
        place = len(self.names)
        if place == len(self.kinds):
            largest = np.flatnonzero(self.kinds == np.bincount(self.kinds - UNLABELLED).argmax() + UNLABELLED)
            place = int(largest[self.arrivals[largest].argmin()])
        self.names[place : place + 1] = [name[-NAME_LENGTH:]]
        self.embeddings[place], self.kinds[place], self.arrivals[place] = x, kind, self.arrivals.max() + 1

    def sample(self, count: int, random: RandomState) -> Ints:
        """The places of some labelled pictures."""
        labelled = np.flatnonzero(self.kinds[: len(self.names)] != UNLABELLED)
        return labelled[_draw(count, len(labelled), random)]


@kernel
def _draw(count: int, below: int, random: RandomState) -> Ints:
    drawn = np.empty(count, np.int64)
    for i in range(count):
        drawn[i] = int(uniform(random) * below)
    return drawn
