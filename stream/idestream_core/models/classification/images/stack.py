"""The base learners stacked beneath the regression."""

from typing import Any, NamedTuple

import numpy as np

from idestream_core.arrays import Floats, Ints, Singles
from idestream_core.jit.kernels import RandomState
from idestream_core.models.classification.images.learners import (
    CENTRE_GAIN,
    ODDS_PER_COSINE,
    AdaBoost,
    KMeans,
    NaiveBayes,
    Regression,
    directions,
    softmax,
)


class Stack(NamedTuple):
    kmeans: KMeans
    bayes: NaiveBayes
    boost: AdaBoost
    regression: Regression

    @classmethod
    def empty(cls, classes: int, dims: int) -> "Stack":
        return cls(*(part.empty(classes, dims) for part in (KMeans, NaiveBayes, AdaBoost, Regression)))  # type: ignore[arg-type]

    def with_another_class(self) -> "Stack":
        classes, dims = self.bayes.means.shape
        grown = Stack.empty(classes + 1, dims)
        parts: Any = zip(self, grown, strict=True)
        for old_part, new_part in parts:
            for old, new in zip(old_part, new_part, strict=True):
                new[tuple(map(slice, old.shape))] = old
        return grown

    def _origin(self) -> Singles:
        counts = self.bayes.counts
        origin: Singles = np.einsum("c,cd->d", counts / counts.sum(), self.bayes.means).astype(np.float32)
        return origin

    def outputs(self, x: Singles) -> Floats:
        """Picture x class x output: each base learner's probability, and then the cosines to the centres."""
        origin = self._origin()
        z = directions(x, origin)
        cosines = self.kmeans.cosines(z, origin)
        probabilities = (
            softmax(ODDS_PER_COSINE * cosines.max(axis=2)),
            self.bayes.probabilities(x),
            self.boost.probabilities(self.boost.by_learner(z)),
        )
        return np.dstack([*probabilities, CENTRE_GAIN * cosines])

    def learn(self, x: Singles, kinds: Ints, random: RandomState) -> None:
        """Learn the first picture. The others are earlier ones, which the regression sees again."""
        self.bayes.learn(x[0], kinds[0])
        origin = self._origin()
        z = directions(x[:1], origin)
        self.kmeans.learn(x[0], self.kmeans.cosines(z, origin)[0], kinds[0])
        self.boost.learn(z[0], self.boost.by_learner(z)[0], kinds[0], random)
        self.regression.learn(self.outputs(x), kinds)
