"""BIRCH's work on each record, and the upkeep between records. Searches are left to the caller."""

import math
from typing import Any

import numpy as np

from stream.arrays import Flags, Floats, Ints, Singles
from stream.clustering.birch.lanes import LANES
from stream.clustering.birch.macro import Clusters, likeliest, reassign, summarise
from stream.clustering.birch.rebuild import FADED, KEPT
from stream.clustering.birch.timing import PRUNING, ROOM, TIMING, note_record, note_upkeep
from stream.clustering.birch.tree import (
    MEAN,
    NONE,
    VARIANCE,
    Records,
    Tree,
    absorb,
    add_leaf,
    descend,
    has_room,
    merge_cost,
)
from stream.features.frame import FAR, STRETCH, Frame, follow, moved, place, squared_stretch
from stream.features.scaling import Scale, is_sampled
from stream.kernels import helper, hot_kernel, inlined

PRESENT = 2  # a probe holds one record's moments, and then 1 for each feature that it has

BUSY, IDLE = 1 / 32, 1 / 128  # new leaves per record, between which the threshold is left alone
RAISE, LOWER = 1.25, 0.9  # its steps
PULSE_PACE = 4.0  # a pulse fades this much faster than a weight: a cluster retires after about two half-lives
CLOSE = 1 / 16  # of the threshold: a record this near the last one's leaf joins it with no descent

HEAD = np.dtype(
    [
        ("separately", "i8"),  # whether each feature has its own unit
        ("fading", "f8"),  # per record, on the log scale
        ("max_leaves", "i8"),
        ("trim", "i8"),
        ("seen", "i8"),
        ("due", "i8"),
        ("created", "i8"),  # leaves, since the last upkeep
        ("timing", TIMING),
    ]
)


@helper
def _mask_gaps(probe: Singles, dims: int) -> None:
    for j in range(dims):
        if math.isnan(probe[MEAN, j]):
            probe[MEAN, j] = probe[PRESENT, j] = 0.0


@helper
def _fill_gaps(probe: Singles, tree: Tree, leaf: int) -> None:
    for j in range(probe.shape[1]):
        if probe[PRESENT, j] == 0:
            probe[MEAN, j], probe[PRESENT, j] = 0.0 if leaf == NONE else tree.moments[leaf, MEAN, j], 1.0


@inlined
def _squared_gap(centre: Singles, probe: Singles) -> float:
    point, present, square = probe[MEAN], probe[PRESENT], np.float32(0.0)
    for j in range(len(point)):
        square += (centre[j] * present[j] - point[j]) ** 2
    return float(square)


@inlined
def _reach_leaf(tree: Tree, probe: Singles) -> tuple[int, int, int, bool]:
    """The node, lane and leaf that the probe comes to, and whether that leaf would absorb it."""
    head = tree.head[0]
    if head.leaves == 0:
        return NONE, 0, NONE, False
    if head.in_run:
        leaf = int(tree.nodes[head.last_node].children[head.last_lane])
        if _squared_gap(tree.moments[leaf, MEAN], probe) <= CLOSE * head.threshold:
            return head.last_node, head.last_lane, leaf, True
    node, lane, square = descend(tree, probe[MEAN], probe[PRESENT])
    leaf = int(tree.nodes[node].children[lane])
    return node, lane, leaf, merge_cost(tree.leaves[leaf].weight, 1.0, square) <= head.threshold


@helper
def _upkeep(head: Any, tree: Tree, clusters: Clusters, present: Singles) -> None:
    """Fade, bring the clusters up to date, steer the threshold, and note what is due."""
    period, count, faded = head.seen - head.timing.last_upkeep, tree.head[0].leaves, 0
    kept = math.exp(-head.fading * period)
    for index in range(count):
        leaf = tree.leaves[index]
        leaf.weight = max(leaf.weight * kept, FADED / 100)
        leaf.posted *= kept
        faded += leaf.weight < FADED
    reassign(tree, clusters, present, head.trim > 0)
    summarise(tree, clusters, present)
    if head.created > BUSY * period:
        tree.head[0].threshold *= RAISE
    elif head.created < IDLE * period and count - faded < KEPT * head.max_leaves:
        tree.head[0].threshold *= LOWER
    for cluster in clusters.table:
        cluster.pulse *= kept**PULSE_PACE
    head.due |= note_upkeep(head.timing, head.seen, clusters.table)
    head.due |= PRUNING if 2 * faded > count + LANES else 0
    head.created = 0


@helper
def _re_express(tree: Tree, clusters: Clusters, frame: Frame) -> None:
    stretch = squared_stretch(frame)
    tree.head[0].threshold *= stretch
    for moments in (tree.moments[: tree.head[0].leaves], clusters.moments):
        for index in range(len(moments)):
            for j in range(frame.shape[1]):
                moments[index, MEAN, j] = moved(frame, j, moments[index, MEAN, j])
                moments[index, VARIANCE, j] = min(
                    moments[index, VARIANCE, j] * frame[STRETCH, j] ** 2, FAR**2
                )
    for node in range(tree.head[0].nodes):
        for j in range(frame.shape[1]):
            for lane in range(tree.nodes[node].size):
                tree.entries[node, j, lane] = moved(frame, j, tree.entries[node, j, lane])
    for index in range(len(clusters.table)):
        clusters.table[index].searched_square *= stretch


@hot_kernel
def run(
    heads: Records,
    scale: Scale,
    frame: Frame,
    tree: Tree,
    clusters: Clusters,
    probe: Singles,
    x: Floats,
    start: int,
    learn: bool,
    ids: Ints,
    score: Floats,
    outlier: Flags,
) -> int:
    """Assign from `start` on. Return the index of a record after which something is due, or -1."""
    head, table, point, present = heads[0], clusters.table, probe[MEAN], probe[PRESENT]
    top = tree.head[0]
    for i in range(start, len(x)):
        gaps = place(frame, x[i], point)
        if gaps:
            _mask_gaps(probe, x.shape[1])
        node, lane, leaf, fits = _reach_leaf(tree, probe)
        hint = tree.leaves[leaf].cluster if fits else NONE
        cluster, square = likeliest(clusters, hint, point, present, 1.0 - gaps / x.shape[1])
        if cluster == NONE:
            ids[i], score[i], outlier[i] = -1, 0.0, False
        else:
            ids[i], score[i] = table[cluster].id, math.sqrt(square / table[cluster].reach)
            outlier[i] = square > table[cluster].reach
        if gaps:
            _fill_gaps(probe, tree, leaf)
        if not learn:
            continue

        if outlier[i] and head.trim:
            cluster = NONE
        if cluster != NONE:
            table[cluster].pulse += 1.0
        top.in_run = fits and node == top.last_node and lane == top.last_lane
        top.last_node, top.last_lane = node, lane
        if fits:
            absorb(tree, node, lane, probe, 1.0)
            if tree.leaves[leaf].cluster == NONE or tree.leaves[leaf].weight < 2.0:
                tree.leaves[leaf].cluster = cluster
        else:
            leaf = add_leaf(tree, node, probe, 1.0, cluster)
            head.created += 1
            head.due |= 0 if has_room(tree) else ROOM
        tree.leaves[leaf].visited = head.seen
        if len(table):
            if is_sampled(head.seen) and follow(frame, scale, x[i], head.separately > 0):
                _re_express(tree, clusters, frame)
                summarise(tree, clusters, present)
            head.due |= note_record(head.timing, head.seen, outlier[i])
        head.seen += 1
        if head.seen == head.timing.next_upkeep:
            _upkeep(head, tree, clusters, present)
        if head.due:
            return i
    return -1


@hot_kernel
def learn_units(heads: Records, scale: Scale, frame: Frame, x: Floats) -> None:
    """Set the frame from the records of the warm-up, before any of them enters the tree."""
    for i in range(len(x)):
        follow(frame, scale, x[i], heads[0].separately > 0)
