from typing import NamedTuple

import numpy as np

from idestream.estimators.base import StreamClusterer
from idestream_core.arrays import Floats
from idestream_core.models.clustering.birch.model import BirchModel


class LeafSummaries(NamedTuple):
    """A row for each leaf, and a column for each of the model's `features`, in the input's units."""

    weights: Floats
    means: Floats
    variances: Floats


class Birch(StreamClusterer):
    """Incremental BIRCH (Zhang, Ramakrishnan and Livny, 1996), with no threshold to choose.

    A CF-tree sums the stream up in at most `max_leaves` leaves, which fade. IDE-Stream's search groups them
    into clusters with lasting ids, and finds k unless `n_clusters` fixes it.

    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(3000, 2)) + rng.choice([0, 20], size=(3000, 1))
    >>> model = Birch(max_leaves=100)
    >>> model.learn_many(X)
    >>> sorted(round(centre[0], -1) + 0 for centre in model.centers.values())
    [0.0, 20.0]
    >>> len(model.leaves.weights) <= 100
    True
    """

    model_type = BirchModel

    @property
    def leaves(self) -> LeafSummaries:
        if not isinstance(self._model, BirchModel):
            return LeafSummaries(np.empty(0), np.empty((0, 0)), np.empty((0, 0)))
        weights, means, variances = self._model.leaves()
        columns = [self._order.index(name) for name in self.features]
        return LeafSummaries(weights, means[:, columns], variances[:, columns])
