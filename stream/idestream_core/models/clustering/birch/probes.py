"""Records on their way down the tree.

One descent is a chain of steps that each wait for the last. A few records therefore go down side by side,
ahead of their turn, and go down again if the tree changes before it comes.
"""

import math
from typing import NamedTuple

import numpy as np

from idestream_core.arrays import Floats, Singles
from idestream_core.jit.kernels import helper, inlined
from idestream_core.models.clustering.birch.tree import MEAN, NONE, Records, Tree, nearest_lane
from idestream_core.models.clustering.frame import Frame, place

AHEAD = 8  # records; enough to keep the processor busy
PRESENT = 2  # after a record's moments comes a row with 1 for each feature that it has
CLOSE = 1 / 16  # of the threshold: in a run, a record this near the run's leaf joins it with no descent

PATH = np.dtype([("gaps", "i8"), ("node", "i8"), ("lane", "i8"), ("square", "f8")])


class Probes(NamedTuple):
    """Scratch, never state."""

    moments: Singles  # record x (MEAN, VARIANCE, PRESENT) x feature
    paths: Records

    @classmethod
    def empty(cls, tree: Tree) -> "Probes":
        moments = np.zeros((AHEAD, PRESENT + 1, tree.moments.shape[2]), np.float32)
        moments[:, PRESENT] = 1.0
        return cls(moments, np.zeros(AHEAD, PATH))


@inlined
def load(probes: Probes, frame: Frame, x: Floats) -> None:
    """Place the records `x` in the first probes, with 0 in their gaps."""
    for index in range(len(x)):
        probe, path = probes.moments[index], probes.paths[index]
        gaps = place(frame, x[index], probe[MEAN])
        if gaps or path.gaps:
            for j in range(x.shape[1]):
                probe[PRESENT, j] = not math.isnan(probe[MEAN, j])
                probe[MEAN, j] = probe[MEAN, j] if probe[PRESENT, j] else 0.0
        path.gaps = gaps


@helper
def fill_gaps(probe: Singles, tree: Tree, leaf: int) -> None:
    """Before a record is learnt, it takes its leaf's values where it has none."""
    for j in range(probe.shape[1]):
        if probe[PRESENT, j] == 0:
            probe[MEAN, j], probe[PRESENT, j] = 0.0 if leaf == NONE else tree.moments[leaf, MEAN, j], 1.0


@inlined
def joins_run(tree: Tree, probe: Singles) -> bool:
    head = tree.head[0]
    if not head.in_run:
        return False
    mean = tree.moments[tree.nodes[head.last_node].children[head.last_lane], MEAN]
    point, present, square = probe[MEAN], probe[PRESENT], np.float32(0.0)
    for j in range(len(point)):
        square += (mean[j] * present[j] - point[j]) ** 2
    return bool(square <= CLOSE * head.threshold)


@inlined
def descend(tree: Tree, probes: Probes, start: int, stop: int) -> None:
    """Find the node and lane of the leaf that each of these probes reaches. There must be a leaf."""
    moments, paths, root = probes.moments[start:stop], probes.paths[start:stop], tree.head[0].root
    for path in paths:
        path.node = root
    for height in range(tree.nodes[root].height, -1, -1):
        for index in range(len(paths)):
            path, probe = paths[index], moments[index]
            path.lane, path.square = nearest_lane(tree.entries[path.node], probe[MEAN], probe[PRESENT])
            if height:
                path.node = tree.nodes[path.node].children[path.lane]
