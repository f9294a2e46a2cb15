"""Retired clusters, remembered so that one which returns gets its id back."""

import numpy as np

from stream.arrays import Floats, Ints
from stream.clustering.birch.macro import LEAST_VARIANCE, Clusters
from stream.clustering.birch.tree import MEAN, VARIANCE
from stream.features.frame import GAIN, ORIGIN, UNIT, Frame, to_raw
from stream.state import State

REMEMBERED = 128  # the latest to retire
LIKENESS = 0.5  # of the smaller mean squared radius: how far apart the centres of one cluster may be
LEAST_REACH = 100 * LEAST_VARIANCE  # the search parts no groups closer than this


class Dormant:
    """Centres and spreads are in the user's units, so they need not follow the frame."""

    def __init__(self, dims: int) -> None:
        self.ids: Ints = np.empty(0, np.int64)
        self.centres: Floats = np.empty((0, dims))
        self.spreads: Floats = np.empty((0, dims))

    def add(self, clusters: Clusters, which: Ints, frame: Frame) -> None:
        moments = clusters.moments[which, :, : frame.shape[1]]
        self.ids = np.append(self.ids, clusters.table["id"][which])[-REMEMBERED:]
        self.centres = np.vstack([self.centres, to_raw(frame, moments[:, MEAN])])[-REMEMBERED:]
        self.spreads = np.vstack([self.spreads, np.sqrt(moments[:, VARIANCE]) * frame[UNIT]])[-REMEMBERED:]

    def resembling(self, clusters: Clusters, which: Ints, frame: Frame) -> dict[int, int]:
        """For each of `which` that is like a retired cluster, that one's id."""
        if not len(self.ids) or not len(which):
            return {}
        centres = np.nan_to_num(self.centres - frame[ORIGIN]) * frame[GAIN]
        squares = np.square(self.spreads * frame[GAIN]).sum(axis=1)
        found = {}
        for index in which.tolist():
            gaps = np.square(centres - clusters.moments[index, MEAN, : frame.shape[1]]).sum(axis=1)
            gaps /= LIKENESS * np.minimum(squares, clusters.table["square"][index]) + LEAST_REACH
            if gaps.min() <= 1.0:
                found[index] = int(self.ids[gaps.argmin()])
        return found

    def forget(self, cluster: int) -> None:
        kept = self.ids != cluster
        self.ids, self.centres, self.spreads = self.ids[kept], self.centres[kept], self.spreads[kept]

    def get_state(self) -> State:
        return {"ids": self.ids, "centres": self.centres, "spreads": self.spreads}

    def set_state(self, state: State) -> None:
        self.ids, self.centres, self.spreads = (state[name].copy() for name in ("ids", "centres", "spreads"))
