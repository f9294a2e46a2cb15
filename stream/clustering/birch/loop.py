"""BIRCH's work on each record, and the upkeep between records. Searches are left to the caller."""

import math
from typing import Any

import numpy as np

from stream.arrays import Flags, Floats, Ints, Singles
from stream.clustering.birch.macro import Clusters, nearest, squared_gap, summarise
from stream.clustering.birch.rebuild import FADED, KEPT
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
from stream.features.scaling import Scale
from stream.kernels import helper, hot_kernel, kernel

PRESENT = 2  # a probe holds one record's moments, and then 1 for each feature that it has

# What the caller must attend to, as bits of `due`.
ROOM, PRUNING, RETIREMENT, STRAYS, REVIEW, SEARCH = (1 << bit for bit in range(6))

SHORTEST_PERIOD, LONGEST_PERIOD = 64, 1024  # records between upkeeps: short after a search, then doubling
BUSY, IDLE = 1 / 32, 1 / 128  # new leaves per record, between which the threshold is left alone
RAISE, LOWER = 1.25, 0.9  # its steps
PULSE_PACE = 4.0  # a pulse fades this much faster than a weight: a cluster retires after about two half-lives
LEAST_PULSE = 0.25
STRAY_EVIDENCE = 32.0  # outliers beyond their usual rate that call for a search among the strays
USUAL_MARGIN, LEAST_RATE = 2.0, 0.005  # the rate that counts as usual, from the rate that was seen
RATE_MEMORY = 8192.0  # records
MATURE = 200.0  # weight beyond which a cluster was judged on enough records
GROWTH = 3.0  # of a younger cluster's weight, after which it is searched again
SWELLING = 1.5  # of any cluster's mean squared radius, likewise

HEAD = np.dtype(
    [
        ("separately", "i8"),  # whether each feature has its own unit
        ("fading", "f8"),  # per record, on the log scale
        ("max_leaves", "i8"),
        ("seen", "i8"),
        ("due", "i8"),
        ("last_upkeep", "i8"),
        ("next_upkeep", "i8"),
        ("next_search", "i8"),  # of all the leaves
        ("quiet_until", "i8"),  # no search of any kind before this record
        ("created", "i8"),  # leaves, since the last upkeep
        ("outlier_rate", "f8"),
        ("evidence", "f8"),
        ("evidence_since", "i8"),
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


@helper
def _reach_leaf(tree: Tree, probe: Singles) -> tuple[int, int, int, bool]:
    """The node, lane and leaf that the probe comes to, and whether that leaf would absorb it."""
    if tree.head[0].leaves == 0:
        return NONE, 0, NONE, False
    node, lane, square = descend(tree, probe[MEAN], probe[PRESENT])
    leaf = int(tree.nodes[node].children[lane])
    return node, lane, leaf, merge_cost(tree.leaves[leaf].weight, 1.0, square) <= tree.head[0].threshold


@helper
def _is_for_review(cluster: Any) -> bool:
    has_grown = cluster.searched_weight < MATURE and cluster.weight > GROWTH * cluster.searched_weight
    return bool(has_grown or cluster.square > SWELLING * cluster.searched_square)


@kernel
def for_review(table: Records) -> Flags:
    flags = np.empty(len(table), np.bool_)
    for index in range(len(table)):
        flags[index] = _is_for_review(table[index])
    return flags


@helper
def _upkeep(head: Any, tree: Tree, clusters: Clusters) -> None:
    """Fade, bring the clusters up to date, steer the threshold, and note what is due."""
    period, count, faded = head.seen - head.last_upkeep, tree.head[0].leaves, 0
    kept = math.exp(-head.fading * period)
    for index in range(count):
        leaf = tree.leaves[index]
        leaf.weight = max(leaf.weight * kept, FADED / 100)
        leaf.posted *= kept
        faded += leaf.weight < FADED
    summarise(tree, clusters)
    if head.created > BUSY * period:
        tree.head[0].threshold *= RAISE
    elif head.created < IDLE * period and count - faded < KEPT * head.max_leaves:
        tree.head[0].threshold *= LOWER
    head.due |= PRUNING if 2 * faded > count + SHORTEST_PERIOD else 0
    for index in range(len(clusters.table)):
        cluster = clusters.table[index]
        cluster.pulse *= kept**PULSE_PACE
        head.due |= RETIREMENT if cluster.pulse < LEAST_PULSE and len(clusters.table) > 1 else 0
        head.due |= REVIEW if _is_for_review(cluster) and head.seen >= head.quiet_until else 0
    head.due |= SEARCH if head.seen >= head.next_search else 0
    head.last_upkeep, head.created = head.seen, 0
    head.next_upkeep = head.seen + min(2 * period, LONGEST_PERIOD)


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
    summarise(tree, clusters)


@helper
def _weigh_evidence(head: Any, is_outlier: bool) -> None:
    """A cumulative sum of the outliers beyond their usual rate."""
    head.evidence += is_outlier - min(USUAL_MARGIN * head.outlier_rate + LEAST_RATE, 0.5)
    head.outlier_rate += (is_outlier - head.outlier_rate) * (1.0 / RATE_MEMORY)
    if head.evidence <= 0:
        head.evidence, head.evidence_since = 0.0, head.seen
    elif head.evidence >= STRAY_EVIDENCE and head.seen >= head.quiet_until:
        head.due |= STRAYS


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
    for i in range(start, len(x)):
        gaps = place(frame, x[i], point)
        if gaps:
            _mask_gaps(probe, x.shape[1])
        node, lane, leaf, fits = _reach_leaf(tree, probe)
        cluster, square = NONE, 0.0
        if fits and tree.leaves[leaf].cluster != NONE:
            cluster = int(tree.leaves[leaf].cluster)
            square = squared_gap(clusters.moments[cluster, MEAN], point, present)
        if len(table) and (cluster == NONE or square > table[cluster].reach):
            cluster, square = nearest(clusters, point, present)
        if cluster == NONE:
            ids[i], score[i], outlier[i] = -1, 0.0, False
        else:
            ids[i], score[i] = table[cluster].id, math.sqrt(square / table[cluster].reach)
            outlier[i] = square > table[cluster].reach
        if gaps:
            _fill_gaps(probe, tree, leaf)
        if not learn:
            continue

        if outlier[i]:
            cluster = NONE
        if cluster != NONE:
            table[cluster].pulse += 1.0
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
            if follow(frame, scale, x[i], head.seen, head.separately > 0):
                _re_express(tree, clusters, frame)
            _weigh_evidence(head, outlier[i])
        head.seen += 1
        if head.seen == head.next_upkeep:
            _upkeep(head, tree, clusters)
        if head.due:
            return i
    return -1


@hot_kernel
def learn_units(heads: Records, scale: Scale, frame: Frame, x: Floats) -> None:
    """Set the frame from the records of the warm-up, before any of them enters the tree."""
    for i in range(len(x)):
        follow(frame, scale, x[i], i, heads[0].separately > 0)
