from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from idestream.estimators.base import Names, StreamClusterer
from idestream.frames import Record
from idestream_core.arrays import Floats
from idestream_core.models.clustering.som.model import SOMModel, SOMParameters
from idestream_core.models.snapshot import Snapshot
from idestream_core.settings import FALSE_ALARMS

_DEFAULT = SOMParameters()
KEPT_LABELS = 20_000  # about 90 votes for each node of the default map


class NodeLabel(NamedTuple):
    label: Hashable  # None for a tie
    confidence: float  # the leading label's share of the votes
    votes: int


class SOM(StreamClusterer):
    """Kohonen's self-organising map, for endless streams. A record's cluster is its best-matching unit.

    The nodes lie on a grid of `height` x `width` and are numbered row by row. The map's rate and radius
    settle as it ages, and open up again when it no longer fits. Labels are optional and move no node.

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
    height, width : int
        The size of the grid, in nodes.
    radius : float
        The neighbourhood's final width in nodes. Less fits the records closer, more keeps better order.
    settling : int
        Records after which the radius is halfway to that.
    memory : int
        Records over which a settled map averages.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> y = rng.choice(["low", "high"], 3000)
    >>> X = rng.normal(size=(3000, 2)) + 20 * (y == "high")[:, None]
    >>> model = SOM()
    >>> model.learn_many(X, y)
    >>> model.node_labels[model.predict_one({0: 20, 1: 20})][:2]
    ('high', 1.0)
    >>> model.u_matrix.shape
    (15, 15)
    """

    __module__ = "idestream"  # the name under which it is pickled
    model_type = SOMModel
    height: int
    width: int
    radius: float
    settling: int
    memory: int

    def __init__(
        self,
        *,
        seed: int | None = 0,
        scale: str | bool = "auto",
        false_alarms: float = FALSE_ALARMS,
        columns: Names = None,
        ignore: Names = None,
        height: int = _DEFAULT.height,
        width: int = _DEFAULT.width,
        radius: float = _DEFAULT.radius,
        settling: int = _DEFAULT.settling,
        memory: int = _DEFAULT.memory,
    ) -> None:
        super().__init__(
            seed=seed,
            scale=scale,
            false_alarms=false_alarms,
            columns=columns,
            ignore=ignore,
            height=height,
            width=width,
            radius=radius,
            settling=settling,
            memory=memory,
        )

    @cached_property
    def labelled(self) -> deque[tuple[Record, Hashable]]:
        """The latest records that came with a label."""
        return deque(maxlen=KEPT_LABELS)

    def learn_one(self, x: Record, y: Hashable = None) -> None:
        StreamClusterer.learn_one(self, x)  # quicker than `super`
        if y is not None:
            self.labelled.append((dict(x), y))

    def learn_many(self, X: Any, y: Sequence[Hashable] | None = None) -> None:
        if y is not None and len(y) != len(X):
            raise ValueError(f"X has {len(X)} rows, but y has {len(y)} labels")
        super().learn_many(X)
        if y is not None:
            records = map(dict, self._learner.input(X).records(max(0, len(y) - KEPT_LABELS), len(y)))
            self.labelled.extend(zip(records, np.asarray(y, object)[-KEPT_LABELS:].tolist(), strict=True))

    @property
    def node_labels(self) -> dict[int, NodeLabel]:
        """Each node's majority label. The records vote afresh, so that no vote outlives a move of the map."""
        tallies: dict[int, Counter[Hashable]] = defaultdict(Counter)
        for record, label in list(self.labelled):
            if label is not None and label == label and (node := self.predict_one(record)) >= 0:
                tallies[node][label] += 1
        return {node: _majority(tallies[node]) for node in sorted(tallies)}

    @property
    def u_matrix(self) -> Floats:
        """Each node's mean distance to its neighbours, in scaled units: ridges separate clusters."""
        return self._view().grids["u_matrix"]

    @property
    def hits(self) -> Floats:
        """Each node's faded count of records."""
        return self._view().grids["hits"]

    @property
    def component_planes(self) -> dict[Hashable, Floats]:
        """For each numeric feature, its value at every node, in the input's units."""
        with self._lock:
            grids, layout = self._formed().component_planes(), self._learner.layout
        assert layout
        return {
            layout.keys[name]: grids[layout.spans[name].start]
            for name in layout.keys
            if name in layout.choice.numbers
        }

    @property
    def quantisation_error(self) -> float:
        """The recent records' mean distance to their unit, in scaled units."""
        return self._view().gauges["quantisation_error"]

    @property
    def topographic_error(self) -> float:
        """The share of recent records whose two best units are not neighbours."""
        return self._view().gauges["topographic_error"]

    def _view(self) -> Snapshot:
        self._formed()
        return self.snapshot()

    def _formed(self) -> SOMModel:
        if not isinstance(self._model, SOMModel):
            raise AttributeError("the map is laid out after 64 records; with fewer, call settle() first")
        return self._model


def _majority(tally: Counter[Hashable]) -> NodeLabel:
    (label, most), *others = tally.most_common(2)
    is_tie = any(count == most for _, count in others)
    return NodeLabel(None if is_tie else label, most / tally.total(), tally.total())
