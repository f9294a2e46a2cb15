"""The CF-tree with its units: it takes records, and gives leaves or records drawn from them."""

from __future__ import annotations

import math

import numpy as np

from idestream_core.arrays import Floats
from idestream_core.data.state import State
from idestream_core.jit.kernels import RandomState
from idestream_core.models.clustering.birch import loop
from idestream_core.models.clustering.birch.probes import Probes
from idestream_core.models.clustering.birch.rebuild import rebuild
from idestream_core.models.clustering.birch.tree import MEAN, VARIANCE, Tree
from idestream_core.models.clustering.frame import UNIT, new_frame, to_raw
from idestream_core.models.clustering.sampling import lots
from idestream_core.models.clustering.scaling import new_scale

GATHERED = 32  # records that wait for each other, since a call of the kernel costs as much as ten of them
CHURN = 0.25  # new leaves per record, at which a lower threshold would only bring the next rebuild


class Leaves:
    def __init__(self, numbers: int, max_leaves: int, half_life: float, separately: bool) -> None:
        self.numbers, self.max_leaves = numbers, max_leaves
        self.heads = np.zeros(1, loop.HEAD)
        self.configure(half_life, separately)
        self.scale, self.frame, self.tree = (
            new_scale(numbers),
            new_frame(numbers),
            Tree.empty(numbers, max_leaves),
        )
        self._probes, self._waiting = Probes.empty(self.tree), bytearray()

    def configure(self, half_life: float, separately: bool) -> None:
        self.heads["separately"], self.heads["max_leaves"] = separately, self.max_leaves
        self.heads["fading"] = math.log(2) / half_life if half_life else 0.0

    def __len__(self) -> int:
        self._flush()
        return int(self.tree.head["leaves"][0])

    def count(self, name: str) -> int:
        """Of the records `seen`, or of the `rebuilds`."""
        self._flush()
        return int(self.heads[name][0])

    def insert(self, x: Floats, start: int, stop: int) -> None:
        """`x` has numbers only."""
        if stop - start >= GATHERED:
            self._flush()
            self._insert(x, start, stop)
            return
        self._waiting += x[start:stop].tobytes()
        if len(self._waiting) >= GATHERED * self.numbers * x.itemsize:
            self._flush()

    def open(self, x: Floats) -> None:
        """Insert the first records, which set the units."""
        loop.learn_units(self.heads, self.scale, self.frame, x)
        self._insert(x, 0, len(x))

    def _flush(self) -> None:
        if self._waiting:
            x, self._waiting = np.frombuffer(self._waiting).reshape(-1, self.numbers), bytearray()
            self._insert(x, 0, len(x))

    def _insert(self, x: Floats, start: int, stop: int) -> None:
        head = self.heads[0]
        while start < stop:
            start = loop.insert((self.heads, self.scale, self.frame, self.tree, self._probes), x, start, stop)
            if not head["due"]:
                continue
            if head["due"] & loop.PRUNING or self.tree.head[0]["leaves"] == self.max_leaves:
                is_churning = head["created"] > CHURN * max(head["seen"] % loop.PERIOD, loop.PERIOD / 8)
                self.tree = rebuild(self.tree, self.max_leaves, bool(is_churning))
                head["rebuilds"] += 1
            else:
                self.tree = self.tree.with_room(self.max_leaves)
            head["due"] = 0

    def summaries(self) -> tuple[Floats, Floats, Floats]:
        """The leaves' weights, and their means and variances in the user's units."""
        self._flush()
        tree = self.tree.used()
        variances = tree.moments[:, VARIANCE, : self.numbers] * np.square(self.frame[UNIT])
        return tree.leaves["weight"].copy(), to_raw(self.frame, tree.moments[:, MEAN]), variances

    def draw(self, most: int, rng: RandomState) -> Floats:
        """As many records as the leaves stand for, up to `most`, each from a box with its leaf's moments."""
        weights, means, variances = self.summaries()
        running = weights.cumsum()
        # Weights that fade evenly have the evidence of twice their sum.
        size = min(round(2 * running[-1]), int(self.heads["seen"][0]), most)
        leaves = running.searchsorted(lots(size) * running[-1])
        # A leaf is a cell with edges, so the tails of a Gaussian would fill the valleys.
        noise = np.random.default_rng(rng).random((size, self.numbers), np.float32) - 0.5
        records: Floats = means[leaves] + np.sqrt(12 * variances)[leaves] * noise
        return records

    def get_state(self) -> State:
        self._flush()
        return {
            "head": self.heads,
            "scale": self.scale,
            "frame": self.frame,
            "tree": self.tree.used()._asdict(),
        }

    def set_state(self, state: State) -> None:
        self._waiting.clear()
        self.heads[:], self.scale[:], self.frame[:] = state["head"], state["scale"], state["frame"]
        self.tree = Tree.copied(state["tree"]).with_room(self.max_leaves)
