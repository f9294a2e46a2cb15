"""BIRCH's work on each record, and the upkeep between records. Searches are left to the caller."""

import math
from typing import Any

import numpy as np

from idestream_core.arrays import Floats, Singles
from idestream_core.jit.direct import direct
from idestream_core.jit.kernels import helper, hot_kernel, inlined
from idestream_core.models.clustering.base import Assignments
from idestream_core.models.clustering.birch.macro import Clusters, likeliest, reassign, summarise
from idestream_core.models.clustering.birch.probes import (
    AHEAD,
    PRESENT,
    Probes,
    descend,
    fill_gaps,
    joins_run,
    load,
)
from idestream_core.models.clustering.birch.rebuild import FADED, KEPT
from idestream_core.models.clustering.birch.simd import LANES
from idestream_core.models.clustering.birch.timing import (
    LONGEST_PERIOD,
    PRUNING,
    ROOM,
    TIMING,
    note_record,
    note_upkeep,
)
from idestream_core.models.clustering.birch.tree import (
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

BUSY, IDLE = 1 / 128, 1 / 512  # new leaves per record, between which the threshold is left alone
RAISE, LOWER = 1.25, 0.9  # its steps, over the longest period
REASSIGN_EVERY = 4  # long periods; between them, few leaves would move
COLLAPSE = 16.0  # a stretch this large means that a glitch had set the units, and the threshold with them
PULSE_PACE = 4.0  # a pulse fades this much faster than a weight: a cluster retires after about two half-lives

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
Learnt = tuple[Records, Scale, Frame, Tree, Clusters, Probes]  # the first holds one HEAD


@helper
def _upkeep(head: Any, tree: Tree, clusters: Clusters, present: Singles) -> None:
    """Fade, bring the clusters up to date, steer the threshold, and note what is due."""
    period, count, faded = head.seen - head.timing.last_upkeep, tree.head[0].leaves, 0
    kept = math.exp(-head.fading * period)
    for index in range(count):
        leaf = tree.leaves[index]
        leaf.weight = max(leaf.weight * kept, FADED / 100)
        faded += leaf.weight < FADED
    post_visited(tree, head.timing.last_upkeep)
    if period < LONGEST_PERIOD or head.seen // period % REASSIGN_EVERY == 0:
        reassign(tree, clusters, present, head.trim > 0)
    summarise(tree, clusters)
    if head.created > BUSY * period:
        tree.head[0].threshold *= RAISE ** (period / LONGEST_PERIOD)
    elif head.created < IDLE * period and count - faded < KEPT * head.max_leaves:
        tree.head[0].threshold *= LOWER ** (period / LONGEST_PERIOD)
    for cluster in clusters.table:
        cluster.pulse *= kept**PULSE_PACE
    head.due |= note_upkeep(head.timing, head.seen, clusters.table)
    head.due |= PRUNING if 2 * faded > count + LANES else 0
    head.created = 0


@helper
def _re_express(tree: Tree, clusters: Clusters, frame: Frame) -> None:
    stretch = squared_stretch(frame)
    tree.head[0].threshold *= stretch if stretch < COLLAPSE else 0.0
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


@inlined
def _insert(head: Any, tree: Tree, path: Any, fits: bool, probe: Singles, cluster: int) -> None:
    top = tree.head[0]
    top.in_run = fits & (path.node == top.last_node) & (path.lane == top.last_lane)
    top.last_node, top.last_lane = path.node, path.lane
    if fits:
        leaf = tree.nodes[path.node].children[path.lane]
        absorb(tree, leaf, probe, 1.0)
        if tree.leaves[leaf].cluster == NONE:
            tree.leaves[leaf].cluster = cluster
    else:
        leaf = add_leaf(tree, path.node, probe, 1.0, cluster)
        head.created += 1
        head.due |= 0 if has_room(tree) else ROOM
    tree.leaves[leaf].visited = head.seen


@direct
@hot_kernel
def run(learnt: Learnt, x: Floats, start: int, learn: bool, out: Assignments) -> int:
    """Assign from `start` on. Return the index of a record after which something is due, or -1."""
    (heads, scale, frame, tree, clusters, probes), (ids, score, outlier, _) = learnt, out
    head, top, table = heads[0], tree.head[0], clusters.table
    slot = loaded = descended = 0  # among the probes
    for i in range(start, len(x)):
        if slot >= loaded:
            slot, loaded, descended = 0, min(AHEAD, len(x) - i), 0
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
        leaf = NONE if path.node == NONE else tree.nodes[path.node].children[path.lane]
        fits = leaf != NONE and merge_cost(tree.leaves[leaf].weight, 1.0, path.square) <= top.threshold
        hint, share = tree.leaves[leaf].cluster if fits else NONE, 1.0 - path.gaps / x.shape[1]
        cluster, square = likeliest(clusters, hint, probe[MEAN], probe[PRESENT], share)
        if cluster == NONE:
            ids[i], score[i], outlier[i] = -1, 0.0, False
        else:
            ids[i], score[i] = table[cluster].id, math.sqrt(square / table[cluster].reach)
            outlier[i] = square > table[cluster].reach
        if not learn:
            continue

        if path.gaps:
            fill_gaps(probe, tree, leaf)
        if outlier[i] and head.trim:
            cluster = NONE
        if cluster != NONE:
            table[cluster].pulse += 1.0
        _insert(head, tree, path, fits, probe, cluster)
        descended = descended if fits else 0
        if len(table):  # until then, these are the warm-up's records, from which the units have learnt
            if is_sampled(head.seen) and follow(frame, scale, x[i], head.separately > 0):
                _re_express(tree, clusters, frame)
                summarise(tree, clusters)
                loaded = 0
            head.due |= note_record(head.timing, head.seen, outlier[i])
        head.seen += 1
        if head.seen == head.timing.next_upkeep:
            _upkeep(head, tree, clusters, probe[PRESENT])
            descended = 0
        if head.due:
            return i
    return -1


@hot_kernel
def learn_units(heads: Records, scale: Scale, frame: Frame, x: Floats) -> None:
    """Set the frame from the records of the warm-up, before any of them enters the tree."""
    for i in range(len(x)):
        follow(frame, scale, x[i], heads[0].separately > 0)
