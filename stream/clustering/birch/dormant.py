"""Retired clusters, remembered so that one which returns gets its id back."""

import numpy as np

from stream.arrays import Floats, Ints
from stream.clustering.birch.macro import Clusters, squared_distances
from stream.clustering.birch.tree import MEAN, VARIANCE
from stream.clustering.search.borders import LEAST_DISTANCE
from stream.features.frame import FAR, GAIN, ORIGIN, UNIT, Frame, to_raw
from stream.state import State

REMEMBERED = 128  # the latest to retire
LIKENESS = 0.5  # of the smaller mean squared radius: how far apart the centres of one cluster may be


class Dormant:
    """Centres and spreads are in the user's units, so they need not follow the frame."""

    def __init__(self, frame: Frame) -> None:
        self._frame, dims = frame, frame.shape[1]
        self.ids: Ints = np.empty(0, np.int64)
        self.centres: Floats = np.empty((0, dims))
        self.spreads: Floats = np.empty((0, dims))

    def add(self, clusters: Clusters, which: Ints) -> None:
        frame = self._frame
        moments = clusters.moments[which, :, : frame.shape[1]]
        self.ids = np.append(self.ids, clusters.table["id"][which])[-REMEMBERED:]
        self.centres = np.vstack([self.centres, to_raw(frame, moments[:, MEAN])])[-REMEMBERED:]
        self.spreads = np.vstack([self.spreads, np.sqrt(moments[:, VARIANCE]) * frame[UNIT]])[-REMEMBERED:]

    def resembling(self, clusters: Clusters) -> dict[int, int]:
        """By index, for each of the clusters that is like a retired one, that one's id."""
        if not len(self.ids):
            return {}
        origin, gain = self._frame[ORIGIN], self._frame[GAIN]
        centres = np.clip((self.centres - origin) * gain, -FAR, FAR).astype(np.float32)
        gaps = squared_distances(
            clusters.moments[:, MEAN, : len(gain)].copy(), np.where(gain > 0, centres, 0)
        )
        squares = np.square(self.spreads * gain).sum(axis=1)
        gaps /= LIKENESS * np.minimum.outer(clusters.table["square"], squares) + LEAST_DISTANCE**2
        nearest = self.ids[gaps.argmin(axis=1)]
        return {index: int(nearest[index]) for index in np.flatnonzero(gaps.min(axis=1) <= 1.0).tolist()}

    def forget(self, ids: list[int]) -> None:
        if not set(ids).isdisjoint(self.ids.tolist()):
            kept = ~np.isin(self.ids, ids)
            self.ids, self.centres, self.spreads = self.ids[kept], self.centres[kept], self.spreads[kept]

    def get_state(self) -> State:
        return {"ids": self.ids, "centres": self.centres, "spreads": self.spreads}

    def set_state(self, state: State) -> None:
        self.ids, self.centres, self.spreads = (state[name].copy() for name in ("ids", "centres", "spreads"))
