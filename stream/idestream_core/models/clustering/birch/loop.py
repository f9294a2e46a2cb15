"""Put records into the tree, and keep it up between them."""

import math
from typing import Any

import numpy as np

from idestream_core.arrays import Floats, Singles
from idestream_core.jit.direct import direct
from idestream_core.jit.gil import acquire_gil, release_gil
from idestream_core.jit.kernels import helper, hot_kernel, inlined
from idestream_core.models.clustering.birch.probes import AHEAD, Probes, descend, fill_gaps, joins_run, load
from idestream_core.models.clustering.birch.rebuild import FADED, KEPT
from idestream_core.models.clustering.birch.tree import (
    LANES,
    MEAN,
    NONE,
    VARIANCE,
    Records,
    Tree,
    absorb,
    add_leaf,
    has_room,
    merge_cost,
    post_visited,
)
from idestream_core.models.clustering.frame import FAR, STRETCH, Frame, follow, moved, squared_stretch
from idestream_core.models.clustering.scaling import Scale, is_sampled

ROOM, PRUNING = 1, 2  # what is due
PERIOD = 512  # records between two upkeeps
BUSY, IDLE = 1 / 128, 1 / 512  # new leaves per record, between which the threshold is left alone
RAISE, LOWER = 1.12, 0.95  # its steps
COLLAPSE = 16.0  # a stretch this large means that a glitch had set the units, and the threshold with them

HEAD = np.dtype(
    [
        ("separately", "i8"),  # whether each feature has its own unit
        ("fading", "f8"),  # per record, on the log scale
        ("max_leaves", "i8"),
        ("seen", "i8"),
        ("measured", "i8"),  # records from which the units had learnt before any entered the tree
        ("due", "i8"),
        ("created", "i8"),  # leaves, since the last upkeep
        ("rebuilds", "i8"),
    ]
)
Learnt = tuple[Records, Scale, Frame, Tree, Probes]  # the first holds one HEAD


@helper
def _upkeep(head: Any, tree: Tree) -> None:
    """Fade, and steer the threshold."""
    kept, count, faded = math.exp(-head.fading * PERIOD), tree.head[0].leaves, 0
    for index in range(count):
        leaf = tree.leaves[index]
        leaf.weight = max(leaf.weight * kept, FADED / 100)
        faded += leaf.weight < FADED
    post_visited(tree, head.seen - PERIOD)
    if head.created > BUSY * PERIOD:
        tree.head[0].threshold *= RAISE
    elif head.created < IDLE * PERIOD and count - faded < KEPT * head.max_leaves:
        tree.head[0].threshold *= LOWER
    if 2 * faded > count + LANES:
        head.due |= PRUNING
    head.created = 0


@helper
def _re_express(tree: Tree, frame: Frame) -> None:
    stretch, moments = squared_stretch(frame), tree.moments
    tree.head[0].threshold *= stretch if stretch < COLLAPSE else 0.0
    for index in range(tree.head[0].leaves):
        for j in range(frame.shape[1]):
            moments[index, MEAN, j] = moved(frame, j, moments[index, MEAN, j])
            moments[index, VARIANCE, j] = min(moments[index, VARIANCE, j] * frame[STRETCH, j] ** 2, FAR**2)
    for node in range(tree.head[0].nodes):
        for j in range(frame.shape[1]):
            for lane in range(tree.nodes[node].size):
                tree.entries[node, j, lane] = moved(frame, j, tree.entries[node, j, lane])


@inlined
def _insert(head: Any, tree: Tree, path: Any, probe: Singles) -> bool:
    """Whether a leaf absorbed the record."""
    top = tree.head[0]
    leaf = NONE if path.node == NONE else tree.nodes[path.node].children[path.lane]
    fits = leaf != NONE and merge_cost(tree.leaves[leaf].weight, 1.0, path.square) <= top.threshold
    top.in_run = fits & (path.node == top.last_node) & (path.lane == top.last_lane)
    top.last_node, top.last_lane = path.node, path.lane
    if path.gaps:
        fill_gaps(probe, tree, leaf)
    if fits:
        absorb(tree, leaf, probe, 1.0)
    else:
        leaf = add_leaf(tree, path.node, probe, 1.0)
        head.created += 1
        if not has_room(tree):
            head.due |= ROOM
    tree.leaves[leaf].visited = head.seen
    return bool(fits)


@direct
@hot_kernel
def insert(learnt: Learnt, x: Floats, start: int, stop: int) -> int:
    """Insert the numbers of these records, until something is due. Return where that was."""
    heads, scale, frame, tree, probes = learnt
    head, top = heads[0], tree.head[0]
    slot = loaded = descended = 0  # among the probes
    thread, done = release_gil(stop - start), stop
    for i in range(start, stop):
        if slot >= loaded:
            slot, loaded, descended = 0, min(AHEAD, stop - i), 0
            load(probes, frame, x[i : i + loaded])
        probe, path = probes.moments[slot], probes.paths[slot]
        if joins_run(tree, probe):
            path.node, path.lane, path.square = top.last_node, top.last_lane, 0.0
        elif top.leaves == 0:
            path.node = NONE
        elif slot >= descended:
            descended = slot + 1 if top.in_run else loaded
            descend(tree, probes, slot, descended)
        slot += 1
        if not _insert(head, tree, path, probe):
            descended = 0
        is_observed = head.seen >= head.measured and is_sampled(head.seen)
        if is_observed and follow(frame, scale, x[i], head.separately > 0):
            _re_express(tree, frame)
            loaded = 0
        head.seen += 1
        if head.seen % PERIOD == 0:
            _upkeep(head, tree)
            descended = 0
        if head.due:
            done = i + 1
            break
    acquire_gil(thread)
    return done


@hot_kernel
def learn_units(heads: Records, scale: Scale, frame: Frame, x: Floats) -> None:
    """Set the frame from the records of the warm-up, before any of them enters the tree."""
    heads[0].measured = len(x)
    for i in range(len(x)):
        follow(frame, scale, x[i], heads[0].separately > 0)
