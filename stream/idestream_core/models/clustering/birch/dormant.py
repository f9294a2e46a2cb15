"""Retired clusters, remembered so that one which returns gets its id back."""

import numpy as np

from idestream_core.arrays import Floats, Ints, Singles
from idestream_core.data.state import State
from idestream_core.jit.kernels import helper, hot_kernel
from idestream_core.models.clustering.birch.macro import Clusters
from idestream_core.models.clustering.birch.tree import MEAN, VARIANCE
from idestream_core.models.clustering.frame import GAIN, ORIGIN, UNIT, Frame, to_raw
from idestream_core.models.clustering.search.borders import LEAST_DISTANCE

REMEMBERED = 128  # the latest to retire
LIKENESS = 0.5  # of the smaller mean squared radius: how far apart the centres of one cluster may be
CENTRE, SPREAD = 0, 1


class Dormant:
    """Centres and spreads are in the user's units, so they need not follow the frame."""

    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        self.ids: list[int] = []
        self.shapes: Floats = np.empty((0, 2, frame.shape[1]))

    def add(self, clusters: Clusters, index: int) -> None:
        self.ids = [*self.ids[1 - REMEMBERED :], int(clusters.table[index]["id"])]
        frame, moments = self._frame, clusters.moments[index, :, : self._frame.shape[1]]
        shape = to_raw(frame, moments[MEAN]), np.sqrt(moments[VARIANCE]) * frame[UNIT]
        self.shapes = np.concatenate([self.shapes[1 - REMEMBERED :], [shape]])

    def resembling(self, clusters: Clusters) -> dict[int, int]:
        """By index, for each of the clusters that is like a retired one, that one's id."""
        likest = np.empty(len(clusters.table), np.int64)
        _match(self._frame, self.shapes, clusters.table["square"].copy(), clusters.moments, likest)
        return {index: self.ids[found] for index, found in enumerate(likest.tolist()) if found >= 0}

    def forget(self, ids: list[int]) -> None:
        kept = [index for index, cluster in enumerate(self.ids) if cluster not in ids]
        if len(kept) < len(self.ids):
            self.ids, self.shapes = [self.ids[index] for index in kept], self.shapes[kept]

    def get_state(self) -> State:
        return {"ids": self.ids, "shapes": self.shapes}

    def set_state(self, state: State) -> None:
        self.ids, self.shapes = list(state["ids"]), state["shapes"].copy()


@helper
def _unlikeness(frame: Frame, shape: Floats, square: float, mean: Singles) -> float:
    """Up to 1 for a cluster at `mean`, of that mean squared radius, that is the retired one again."""
    gap = own_square = 0.0
    for j in range(frame.shape[1]):
        place = (shape[CENTRE, j] - frame[ORIGIN, j]) * frame[GAIN, j]
        gap += (mean[j] - (place if frame[GAIN, j] > 0 else 0.0)) ** 2
        own_square += (shape[SPREAD, j] * frame[GAIN, j]) ** 2
    return gap / (LIKENESS * min(square, own_square) + LEAST_DISTANCE**2)


@hot_kernel
def _match(frame: Frame, shapes: Floats, squares: Floats, moments: Singles, likest: Ints) -> None:
    for index in range(len(likest)):
        likest[index], least = -1, 1.0
        for other in range(len(shapes)):
            unlikeness = _unlikeness(frame, shapes[other], squares[index], moments[index, MEAN])
            if unlikeness < least:
                likest[index], least = other, unlikeness
