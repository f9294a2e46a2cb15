"""A self-organising map for endless streams."""

from __future__ import annotations

from typing import Annotated, Any, Self

import numpy as np
from msgspec import Meta

from idestream_core.arrays import Floats, Ints, Singles
from idestream_core.data.state import State
from idestream_core.models.base import CODES, Parameters, Setup
from idestream_core.models.clustering.base import Assignments, Clusterer
from idestream_core.models.clustering.frame import GAIN, UNIT, new_frame, to_raw
from idestream_core.models.clustering.scaling import new_scale
from idestream_core.models.clustering.som import loop
from idestream_core.models.clustering.som.categories import SIDES
from idestream_core.models.clustering.som.lattice import Lattice, node_grid, u_matrix
from idestream_core.models.events import Event
from idestream_core.models.snapshot import ClusterView, Snapshot

OPENING_RADIUS = 1 / 3  # of the longer side: every node then feels every record
REOPENED_PACE = 6.0  # a stream that has left its map once may soon again, so its map settles this much faster
SETTLED_AGE = 20  # settling times; the radius is then within a fifth of a node of its end
FIRST_SCATTER = 1.25  # mean square over squared mean of the errors, until a window has measured it
_SETTINGS = ("separately", "opening_radius", "final_radius", "settling", "memory")  # of the head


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
        height, width, dims = parameters.height, parameters.width, setup.numbers + SIDES * setup.categories
        self._learnt = learnt = loop.Learnt(
            np.zeros(1, loop.HEAD),
            new_scale(setup.numbers),
            new_frame(setup.numbers),
            Lattice.empty(height, width, dims),
            np.zeros(height * width, loop.TALLY),
            np.zeros((height * width, setup.categories, CODES + 1), np.float32),
            np.empty((loop.HELD, len(setup.features))),
            np.empty(dims, np.float32),
        )
        head = self._head = learnt.head[0]
        self._frame, self._lattice, self._tallies = learnt.frame, learnt.lattice, learnt.tallies
        head["separately"], head["final_radius"] = setup.scale, parameters.radius
        head["opening_radius"] = OPENING_RADIUS * max(height, width)
        head["settling"], head["memory"] = parameters.settling, parameters.memory

    def assign_span(
        self, x: Floats, rows: Ints, start: int, learnt: int, stop: int, out: Assignments
    ) -> None:
        last = loop.run(self._learnt, x, start, learnt, stop, out)
        while last >= 0:
            if self._head["is_open"]:
                self.events.append(Event("warning", int(rows[last]), self.name))
            self._open()
            last = loop.run(self._learnt, x, last + 1, learnt, stop, out)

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
        points = np.empty((self._head["held"], len(self._learnt.point)), np.float32)
        loop.place_held(self._learnt, points)
        return points

    def _open(self) -> None:
        """Lay the map out on the held records, with its widest radius and highest rate."""
        head, sample = self._head, self._sample()
        head["pace"] = REOPENED_PACE if head["is_open"] else 1.0
        head["is_open"], head["age"], head["collected"], head["tested"], head["folded"] = True, 0, 0, 0, 0
        self._tallies[:] = self._learnt.values[:] = 0
        loop.open_on(self._lattice, _without_glitches(sample))
        head["watch"]["evidence"] = head["watch"]["windows"] = 0
        self._train(sample)

    def _train(self, sample: Singles, passes: int = 1) -> None:
        for _ in range(passes):
            loop.train(self._learnt, sample)
        square = self._tallies["squares"].sum() / max(self._tallies["hits"].sum(), 1e-9)
        self._head["watch"]["error"], self._head["watch"]["square"] = square**0.5, FIRST_SCATTER * square

    def continue_from(self, earlier: Self) -> None:
        """On the same grid the nodes stay where they are, in the features that both maps have."""
        new, old = self._learnt, earlier._learnt
        if (len(new.lattice.sums), len(new.tallies)) != (len(old.lattice.sums), len(old.tallies)):
            self.skip_ids(earlier.next_id)
            return
        for name in set(loop.HEAD.names or ()) - set(_SETTINGS):
            new.head[name] = old.head[name]
        new.tallies[:], new.lattice.mass[:], new.held[:] = old.tallies, old.lattice.mass, np.nan
        (ours, theirs), nodes = (model._coordinates() for model in (self, earlier)), len(new.tallies)
        sums, old_sums = new.lattice.sums.reshape(nodes, -1), old.lattice.sums.reshape(nodes, -1)
        sums[:, -1] = old_sums[:, -1]
        for j, (key, rows) in enumerate(ours.items()):
            if key not in theirs:
                continue
            k = list(theirs).index(key)
            new.lattice.weights[rows], sums[:, rows] = (
                old.lattice.weights[theirs[key]],
                old_sums[:, theirs[key]],
            )
            new.held[:, j] = old.held[:, k]
            if j < self.setup.numbers:
                new.scale[:, j], new.frame[:, j] = old.scale[:, k], old.frame[:, k]
            else:
                new.values[:, j - self.setup.numbers] = old.values[:, k - earlier.setup.numbers]

    def _coordinates(self) -> dict[tuple[str, bool], slice]:
        """By a feature's name and whether it is a number, its rows of the weights."""
        numbers, rows = self.setup.numbers, {}
        for j, name in enumerate(self.setup.features):
            first, count = (j, 1) if j < numbers else (numbers + (j - numbers) * SIDES, SIDES)
            rows[name, j < numbers] = slice(first, first + count)
        return rows

    @property
    def next_id(self) -> int:
        return int(self._head["first_id"]) + (len(self._tallies) if self._head["is_open"] else 0)

    def skip_ids(self, next_id: int) -> None:
        if not self._head["is_open"]:
            self._head["first_id"] = max(self._head["first_id"], next_id)

    def component_planes(self) -> Floats:
        """The nodes in the user's units, as number x row x column."""
        return np.moveaxis(to_raw(self._frame, node_grid(self._lattice)), 2, 0)

    def snapshot(self) -> Snapshot:
        head, units = self._head, np.append(self._frame[UNIT], np.ones(self.setup.categories))
        if not head["is_open"]:
            return Snapshot(self.setup.features)
        hits, first_id = self._tallies["hits"].copy(), int(head["first_id"])
        radii = np.sqrt(self._tallies["squares"] / np.maximum(hits, 1e-9))
        spreads = np.outer(radii, units) / max(int(np.count_nonzero(self._frame[GAIN])), 1) ** 0.5
        spreads[:, self.setup.numbers :] = 0.0
        counts = self._learnt.values[:, :, :CODES].astype(float)
        values = counts / np.maximum(counts.sum(axis=2, keepdims=True), 1e-30)
        centres = np.hstack([to_raw(self._frame, self._lattice.weights.T), counts.argmax(axis=2)])
        columns = hits.tolist(), (hits / max(hits.sum(), 1e-9)).tolist(), radii.tolist()
        nodes = zip(*columns, centres, spreads, values if values.size else [None] * len(hits), strict=True)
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

    def _arrays(self) -> dict[str, Any]:
        lattice = self._lattice
        return {
            "head": self._learnt.head,
            "scale": self._learnt.scale,
            "frame": self._frame,
            "weights": lattice.weights,
            "mass": lattice.mass,
            "sums": lattice.sums,
            "tallies": self._tallies,
            "values": self._learnt.values,
        }

    def get_state(self) -> State:
        return self._arrays() | {"held": self._learnt.held[: self._head["held"]]}

    def set_state(self, state: State) -> None:
        for name, array in self._arrays().items():
            array[:] = state[name]
        self._learnt.held[: len(state["held"])] = state["held"]


def _without_glitches(sample: Singles) -> Singles:
    """A copy in which the values that are absurdly far from their feature's median are gaps."""
    ordered = np.sort(sample, axis=0)  # NaN comes last
    middle = ordered[np.count_nonzero(~np.isnan(sample), axis=0) // 2, np.arange(sample.shape[1])]
    return np.where(np.abs(sample - middle) > loop.GLITCH * sample.shape[1] ** 0.5, np.float32("nan"), sample)
