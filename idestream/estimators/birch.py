from typing import ClassVar, NamedTuple

import numpy as np

from idestream.estimators.base import Names, StreamClusterer
from idestream_core.arrays import Floats
from idestream_core.models.clustering.birch.model import BirchModel, BirchParameters
from idestream_core.settings import FALSE_ALARMS

_DEFAULT = BirchParameters()


class LeafSummaries(NamedTuple):
    """A row for each leaf, and a column for each number among the `features`, in the input's units."""

    weights: Floats
    means: Floats
    variances: Floats


class Birch(StreamClusterer):
    """Incremental BIRCH (Zhang, Ramakrishnan and Livny, 1996), with no threshold to choose.

    A CF-tree sums the stream up in at most `max_leaves` leaves, which fade. IDE-Stream's search groups them
    into clusters with lasting ids, and finds k unless `n_clusters` fixes it.

    Parameters
    ----------
    seed : int
        Fixes the model's random choices.
    scale : "auto" or "none"
        Whether features are brought to one scale, or used as they are.
    false_alarms : float
        `drift` events to expect in a million records of a stream that does not change.
    columns : list of names, optional
        Use just these fields, as `--features` does. By default ids, times and labels are left out.
    ignore : list of names, optional
        Leave these fields out too.
    max_leaves : int
        The most leaves in the tree, which bounds its memory.
    n_clusters : int, optional
        The number of clusters. By default it is found.
    half_life : float
        Records after which a record's weight has halved: at least 500, or 0 for no fading.
    trim : bool
        Whether records that are far from every cluster are kept from shaping one.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(3000, 2)) + rng.choice([0, 20], size=(3000, 1))
    >>> model = Birch(max_leaves=100)
    >>> model.learn_many(X)
    >>> sorted(round(centre[0], -1) + 0 for centre in model.centers.values())
    [0.0, 20.0]
    >>> len(model.leaves.weights) <= 100
    True
    """

    __module__ = "idestream"  # the name under which it is pickled
    model_type: ClassVar[type[BirchModel]] = BirchModel
    max_leaves: int
    n_clusters: int | None
    half_life: float
    trim: bool

    def __init__(
        self,
        *,
        seed: int | None = 0,
        scale: str | bool = "auto",
        false_alarms: float = FALSE_ALARMS,
        columns: Names = None,
        ignore: Names = None,
        max_leaves: int = _DEFAULT.max_leaves,
        n_clusters: int | None = _DEFAULT.n_clusters,
        half_life: float = _DEFAULT.half_life,
        trim: bool = _DEFAULT.trim,
    ) -> None:
        super().__init__(
            seed=seed,
            scale=scale,
            false_alarms=false_alarms,
            columns=columns,
            ignore=ignore,
            max_leaves=max_leaves,
            n_clusters=n_clusters,
            half_life=half_life,
            trim=trim,
        )

    @property
    def leaves(self) -> LeafSummaries:
        with self._lock:
            model, layout = self._model, self._learner.layout
            if not isinstance(model, BirchModel) or layout is None:
                return LeafSummaries(np.empty(0), np.empty((0, 0)), np.empty((0, 0)))
            weights, means, variances = model.leaves()
        columns = layout.to_array[layout.to_array < model.setup.numbers]
        return LeafSummaries(weights, means[:, columns], variances[:, columns])
