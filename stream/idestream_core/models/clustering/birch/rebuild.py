"""Keep the tree within its budget: drop the faded leaves, raise the threshold, and insert the rest again."""

import numpy as np

from idestream_core.arrays import Floats, Singles
from idestream_core.jit.direct import direct
from idestream_core.jit.kernels import hot_kernel
from idestream_core.models.clustering.birch.probes import PRESENT, Probes, descend
from idestream_core.models.clustering.birch.tree import (
    MEAN,
    NONE,
    VACANT,
    Tree,
    absorb,
    add_leaf,
    has_room,
    merge_cost,
    nearest_lane,
    post,
)

FADED = 0.1  # a leaf lighter than this is forgotten
KEPT = 0.9  # share of the budget that may be in use after a rebuild
MERGEABLE = 0.25  # share of the leaves that may merge; they go in pairs, so half as many vanish
RETRY_GROWTH = 1.5  # of the threshold, when a rebuild freed too little


@direct
@hot_kernel
def _cheapest_merges(tree: Tree, present: Singles, costs: Floats) -> None:
    """For each leaf, what merging with the nearest leaf of its node would cost."""
    for index in range(tree.head[0].nodes):
        node, entries = tree.nodes[index], tree.entries[index]
        for lane in range(node.size if node.height == 0 and node.size > 1 else 0):
            leaf, own = node.children[lane], entries[0, lane]
            entries[0, lane] = VACANT
            other, square = nearest_lane(entries, tree.moments[leaf, MEAN], present)
            entries[0, lane] = own
            costs[leaf] = merge_cost(
                tree.leaves[leaf].weight, tree.leaves[node.children[other]].weight, square
            )


@direct
@hot_kernel
def _reinsert(tree: Tree, probes: Probes, threshold: float, start: int, stop: int) -> int:
    """Insert the old leaves from `start`, which lie behind the new ones. Return where room ran out."""
    path = probes.paths[0]
    for old in range(start, stop):
        weight, moments = tree.leaves[old].weight, tree.moments[old]
        if weight < FADED:
            continue
        if not has_room(tree):
            return old
        path.node = NONE
        if tree.head[0].leaves:
            for j in range(moments.shape[1]):
                probes.moments[0, MEAN, j] = moments[MEAN, j]
            descend(tree, probes, 0, 1)
            leaf = tree.nodes[path.node].children[path.lane]
            if merge_cost(tree.leaves[leaf].weight, weight, path.square) <= threshold:
                absorb(tree, leaf, moments, weight)
                post(tree, path.node, path.lane)
                continue
        tree.leaves[add_leaf(tree, path.node, moments, weight)].visited = tree.leaves[old].visited
    return stop


def rebuild(tree: Tree, max_leaves: int, keep_threshold: bool) -> Tree:
    """With `keep_threshold`, the threshold may only rise."""
    head, probes = tree.head[0], Probes.empty(tree)
    is_crowded = np.count_nonzero(tree.used().leaves["weight"] >= FADED) > KEPT * max_leaves
    least = head["threshold"] if keep_threshold else 0.0
    while True:
        start, stop = 0, int(head["leaves"])
        if is_crowded:
            costs = np.full(stop, np.inf)
            _cheapest_merges(tree, probes.moments[0, PRESENT], costs)
            rank = int(MERGEABLE * stop)
            head["threshold"] = max(least, np.partition(costs, rank)[rank])
        head["leaves"] = head["nodes"] = head["root"] = head["in_run"] = 0
        while (
            start := _reinsert(tree, probes, float(head["threshold"]) if is_crowded else 0.0, start, stop)
        ) < stop:
            tree = tree.with_room(max_leaves)
        if head["leaves"] <= KEPT * max_leaves:
            return tree.with_room(max_leaves)
        least = RETRY_GROWTH * head["threshold"] + 1e-30
