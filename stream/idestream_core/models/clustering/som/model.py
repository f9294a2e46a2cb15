"""A self-organising map for endless streams."""

from __future__ import annotations

from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from idestream_core.arrays import Floats, Ints, Singles
from idestream_core.data.state import State
from idestream_core.models.base import Parameters, Setup
from idestream_core.models.clustering.base import Assignments, Clusterer
from idestream_core.models.clustering.frame import GAIN, UNIT, new_frame, place_all, to_raw
from idestream_core.models.clustering.scaling import new_scale
from idestream_core.models.clustering.som import loop, watch
from idestream_core.models.clustering.som.lattice import Lattice, node_grid, u_matrix
from idestream_core.models.events import Event, FeatureChange
from idestream_core.models.snapshot import ClusterView, Snapshot

OPENING_RADIUS = 1 / 3  # of the longer side: every node then feels every record
REOPENED_PACE = 6.0  # a stream that has drifted once may soon again, so its map settles this much faster
SETTLED_AGE = 20  # settling times; the radius is then within a fifth of a node of its end
FIRST_SCATTER = 1.25  # mean square over squared mean of the errors, until a window has measured it
NAMED_FEATURES = 10  # in a drift event


class SOMParameters(Parameters, frozen=True):
    """`radius` is the neighbourhood's final width in nodes: less fits closer, more keeps better order.

    After `settling` records the radius is halfway there. A settled map averages over `memory` records.
    """

    height: Annotated[int, Meta(ge=1, le=100)] = 15
    width: Annotated[int, Meta(ge=2, le=100)] = 15
    radius: Annotated[float, Meta(ge=0.1, le=100)] = 1.6
    settling: Annotated[int, Meta(ge=1, le=10**6)] = 600
    memory: Annotated[int, Meta(ge=100, le=10**12)] = 5000


class SOMModel(Clusterer):
    """The cluster is the best-matching unit, numbered row by row."""

    name = "som"
    parameter_type = SOMParameters

    def __init__(self, parameters: SOMParameters, setup: Setup) -> None:
        super().__init__(parameters, setup)
        dims, height, width = len(setup.features), parameters.height, parameters.width
        self._heads = np.zeros(1, loop.HEAD)
        head = self._head = self._heads[0]
        head["separately"], head["final_radius"] = setup.scale, parameters.radius
        head["opening_radius"] = OPENING_RADIUS * max(height, width)
        head["settling"], head["memory"] = parameters.settling, parameters.memory
        self._scale, self._frame = new_scale(dims), new_frame(dims)
        self._lattice = Lattice.empty(height, width, dims)
        self._tallies = np.zeros(height * width, loop.TALLY)
        self._held = np.empty((loop.HELD, dims))
        point = np.empty(dims, np.float32)
        self._arrays = self._heads, self._scale, self._frame, self._lattice, self._tallies, self._held, point

    def assign(self, x: Floats, rows: Ints, learn: bool, out: Assignments) -> None:
        last = loop.run(self._arrays, x, 0, learn, out)
        while last >= 0:
            if self._head["is_open"]:
                self.events.append(self._drift(int(rows[last])))
            self._open()
            last = loop.run(self._arrays, x, last + 1, learn, out)

    def settle(self) -> None:
        """A map that still holds all its records goes over them until its radius has settled."""
        head = self._head
        if not 0 < head["seen"] <= loop.HELD:
            return
        if not head["is_open"]:
            self._open()
        sample = self._sample()
        head["pace"] = REOPENED_PACE
        self._train(sample, int((SETTLED_AGE * head["settling"] - head["age"]) / REOPENED_PACE / len(sample)))

    def _sample(self) -> Singles:
        return place_all(self._frame, self._held[: self._head["held"]])

    def _open(self) -> None:
        """Lay the map out on the held records, with its widest radius and highest rate."""
        head, sample = self._head, self._sample()
        head["pace"] = REOPENED_PACE if head["is_open"] else 1.0
        head["is_open"], head["age"], head["collected"], head["tested"], head["folded"] = True, 0, 0, 0, 0
        self._tallies[:] = 0
        loop.open_on(self._lattice, _without_glitches(sample))
        head["watch"]["evidence"] = head["watch"]["windows"] = 0
        self._train(sample)

    def _train(self, sample: Singles, passes: int = 1) -> None:
        for _ in range(passes):
            loop.train(self._heads, self._lattice, self._tallies, sample)
        square = self._tallies["squares"].sum() / max(self._tallies["hits"].sum(), 1e-9)
        self._head["watch"]["error"], self._head["watch"]["square"] = square**0.5, FIRST_SCATTER * square

    def _drift(self, row: int) -> Event:
        hits = self._tallies["hits"] + 1e-9
        before = (self._lattice.weights * hits).sum(axis=1) / hits.sum()
        after = np.ma.masked_invalid(_without_glitches(self._sample())).mean(axis=0, dtype=float)
        after = np.where(after.mask, before, after.data)
        order = np.argsort(-np.abs(after - before), kind="stable")[:NAMED_FEATURES].tolist()
        old, new = to_raw(self._frame, before).tolist(), to_raw(self._frame, after).tolist()
        return Event(
            "drift",
            row,
            self.name,
            cause="levels",
            start_row=max(row + 1 - watch.LASTING * watch.WINDOW, 0),
            k_before=len(hits),
            k_after=len(hits),
            features=[FeatureChange(self.setup.features[j], old[j], new[j]) for j in order],
            size=float(np.sqrt(((after - before) ** 2).sum())),
        )

    @property
    def next_id(self) -> int:
        return int(self._head["first_id"]) + (len(self._tallies) if self._head["is_open"] else 0)

    def skip_ids(self, next_id: int) -> None:
        if not self._head["is_open"]:
            self._head["first_id"] = max(self._head["first_id"], next_id)

    def component_planes(self) -> Floats:
        """The nodes in the user's units, as feature x row x column."""
        return np.moveaxis(to_raw(self._frame, node_grid(self._lattice)), 2, 0)

    def snapshot(self) -> Snapshot:
        head, units = self._head, self._frame[UNIT].copy()
        if not head["is_open"]:
            return Snapshot(self.setup.features)
        hits, first_id = self._tallies["hits"].copy(), int(head["first_id"])
        radii = np.sqrt(self._tallies["squares"] / np.maximum(hits, 1e-9))
        spreads = np.outer(radii, units) / max(int(np.count_nonzero(self._frame[GAIN])), 1) ** 0.5
        columns = hits.tolist(), (hits / max(hits.sum(), 1e-9)).tolist(), radii.tolist()
        nodes = zip(*columns, to_raw(self._frame, self._lattice.weights.T), spreads, strict=True)
        gauges = {
            "quantisation_error": float(head["watch"]["error"]),
            "topographic_error": float(head["folded"] / max(head["tested"], 1e-9)),
            "radius": float(head["radius"]),
            "rate": float(head["rate"]),
        }
        ridges = u_matrix(self._lattice)
        return Snapshot(
            self.setup.features,
            units,
            tuple(ClusterView(first_id + index, *node) for index, node in enumerate(nodes)),
            gauges | ({"first_id": first_id} if first_id else {}),
            grids={"u_matrix": ridges, "hits": hits.reshape(ridges.shape)},
        )

    def _learnt(self) -> dict[str, Any]:
        lattice = self._lattice
        return {
            "head": self._heads,
            "scale": self._scale,
            "frame": self._frame,
            "weights": lattice.weights,
            "mass": lattice.mass,
            "sums": lattice.sums,
            "tallies": self._tallies,
        }

    def get_state(self) -> State:
        return self._learnt() | {"held": self._held[: self._head["held"]]}

    def set_state(self, state: State) -> None:
        for name, array in self._learnt().items():
            array[:] = state[name]
        self._held[: len(state["held"])] = state["held"]


def _without_glitches(sample: Singles) -> Singles:
    """A copy in which the values that are absurdly far from their feature's median are gaps."""
    ordered = np.sort(sample, axis=0)  # NaN comes last
    middle = ordered[np.count_nonzero(~np.isnan(sample), axis=0) // 2, np.arange(sample.shape[1])]
    return np.where(np.abs(sample - middle) > loop.GLITCH * sample.shape[1] ** 0.5, np.float32("nan"), sample)
