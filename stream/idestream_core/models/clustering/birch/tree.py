"""The CF-tree of Zhang, Ramakrishnan and Livny, in flat arrays and scaled units.

A leaf is a clustering feature in BETULA's stable form: weight, mean and variance. A node holds up to
`LANES` entries, each the mean of a leaf or of a node below, and is split when they are all taken.
An inner entry is renewed when its node splits: moving it in between would strand the leaves behind it.
A leaf absorbs whatever adds no more than the threshold to its squared error (Ward's criterion).
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from idestream_core.arrays import Singles, aligned_zeros, resized
from idestream_core.jit.kernels import helper, inlined
from idestream_core.jit.simd import WIDE, load_wide, lowest, wide_zeros

LANES = WIDE  # entries in a node, so that a point is measured against all of them at once
STRIDE = 4  # features per turn of that loop, each with its own sum; rows are padded to a multiple
VACANT = 1e18  # the coordinates of an unused lane: never the nearest
NONE = -1
MEAN, VARIANCE = 0, 1  # the rows of a leaf's moments
LEAST_SIDE = 2  # entries on either side of a split, which bounds the height whatever the data
FIRST_NODES, FIRST_LEAVES = 4, 16  # arrays start this small, and double

HEAD = np.dtype(
    [
        ("dims", "i8"),  # features; rows are padded with zeros
        ("leaves", "i8"),
        ("nodes", "i8"),
        ("root", "i8"),
        ("threshold", "f8"),
        ("last_node", "i8"),  # where the last record went
        ("last_lane", "i8"),
        ("in_run", "i8"),  # ... and whether the one before it did too
    ]
)
LEAF = np.dtype([("weight", "f8"), ("visited", "i8")])
# A child is the index of a node or, at height 0, of a leaf.
NODE = np.dtype(
    [("weight", "f8"), ("size", "i8"), ("parent", "i8"), ("height", "i8"), ("children", "i8", (LANES,))]
)
Records = NDArray[Any]


class Tree(NamedTuple):
    head: Records  # one HEAD
    nodes: Records
    entries: Singles  # node x feature x lane: the means by which a point finds its way
    leaves: Records
    moments: Singles  # leaf x (MEAN, VARIANCE) x feature

    @classmethod
    def empty(cls, dims: int, max_leaves: int) -> "Tree":
        padded, leaves = -(-dims // STRIDE) * STRIDE, min(FIRST_LEAVES, max_leaves)
        head = np.zeros(1, HEAD)
        head["dims"] = dims
        return cls(
            head,
            np.zeros(FIRST_NODES, NODE),
            aligned_zeros((FIRST_NODES, padded, LANES), np.float32),
            np.zeros(leaves, LEAF),
            np.zeros((leaves, 2, padded), np.float32),
        )

    @classmethod
    def copied(cls, arrays: Mapping[str, Records]) -> "Tree":
        return cls(*(resized(arrays[name], len(arrays[name])) for name in cls._fields))

    def used(self) -> "Tree":
        """Views of the arrays without their spare room."""
        nodes, leaves = self.head["nodes"][0], self.head["leaves"][0]
        return Tree(
            self.head, self.nodes[:nodes], self.entries[:nodes], self.leaves[:leaves], self.moments[:leaves]
        )

    def with_room(self, max_leaves: int) -> "Tree":
        """The same tree, in arrays large enough for one more leaf."""
        head = self.head[0]
        nodes, leaves = len(self.nodes), len(self.leaves)
        height = self.nodes[head["root"]]["height"] if nodes else 0
        if head["nodes"] + height + 2 > nodes:
            nodes = 2 * nodes + FIRST_NODES
        if head["leaves"] == leaves:
            leaves = min(2 * leaves + FIRST_LEAVES, max_leaves)
        sizes = nodes, nodes, leaves, leaves
        pairs = zip(self[1:], sizes, strict=True)
        return Tree(
            self.head, *(array if size <= len(array) else resized(array, size) for array, size in pairs)
        )


@inlined
def nearest_lane(entries: Singles, point: Singles, present: Singles) -> tuple[int, float]:
    """Which of a node's entries is nearest to `point`, and its squared distance.

    `present` is 1 for the features that count. For the others both it and `point` are 0.
    """
    first = second = third = fourth = wide_zeros()
    for turn in range(len(point) // STRIDE):
        j = STRIDE * turn
        a = load_wide(entries, (j, 0)) * present[j] - point[j]
        b = load_wide(entries, (j + 1, 0)) * present[j + 1] - point[j + 1]
        c = load_wide(entries, (j + 2, 0)) * present[j + 2] - point[j + 2]
        d = load_wide(entries, (j + 3, 0)) * present[j + 3] - point[j + 3]
        first, second, third, fourth = first + a * a, second + b * b, third + c * c, fourth + d * d
    nearest: tuple[int, float] = lowest(first + second + third + fourth)
    return nearest


@inlined
def has_room(tree: Tree) -> bool:
    """Whether one more leaf fits, even if it splits a node at every height."""
    head = tree.head[0]
    return bool(
        head.leaves < len(tree.leaves) and head.nodes + tree.nodes[head.root].height + 2 <= len(tree.nodes)
    )


@helper
def _new_node(tree: Tree, parent: int, height: int) -> int:
    index = int(tree.head[0].nodes)
    tree.head[0].nodes += 1
    node = tree.nodes[index]
    node.weight, node.size, node.parent, node.height = 0.0, 0, parent, height
    entries = tree.entries[index]
    for lane in range(LANES):
        node.children[lane] = NONE
    for j in range(len(entries)):
        for lane in range(entries.shape[1]):
            entries[j, lane] = VACANT
    return index


@helper
def merge_cost(weight: float, other_weight: float, square: float) -> float:
    return weight * other_weight / (weight + other_weight) * square


@inlined
def post(tree: Tree, node: int, lane: int) -> None:
    leaf = tree.nodes[node].children[lane]
    mean, entries = tree.moments[leaf, MEAN], tree.entries[node]
    for j in range(len(mean)):
        entries[j, lane] = mean[j]


@inlined
def merge(moments: Singles, other: Singles, share: float) -> None:
    """Mix `other` into `moments`, as `share` of the result. No sum is formed, so nothing cancels."""
    mean, variance, other_mean, other_variance = (
        moments[MEAN],
        moments[VARIANCE],
        other[MEAN],
        other[VARIANCE],
    )
    new, old = np.float32(share), np.float32(1.0 - share)
    for j in range(len(mean)):
        gap = other_mean[j] - mean[j]
        mean[j] += new * gap
        variance[j] = old * (variance[j] + new * gap * gap) + new * other_variance[j]


@helper
def post_visited(tree: Tree, since: int) -> None:
    """Copy to their entries the means of the leaves that have absorbed a record `since`."""
    for index in range(tree.head[0].nodes):
        node = tree.nodes[index]
        for lane in range(0 if node.height else node.size):
            if tree.leaves[node.children[lane]].visited >= since:
                post(tree, index, lane)


@inlined
def absorb(tree: Tree, leaf: int, moments: Singles, weight: float) -> None:
    """The leaf's entry lags until it is posted, so that a record changes no other record's way."""
    tree.leaves[leaf].weight += weight
    merge(tree.moments[leaf], moments, weight / tree.leaves[leaf].weight)


@helper
def _summarise(tree: Tree, index: int) -> None:
    """Bring a node's weight, and its entry in its parent, up to date with its own entries."""
    node, entries = tree.nodes[index], tree.entries[index]
    parent, above = tree.nodes[node.parent], tree.entries[node.parent]
    place = 0
    while parent.children[place] != index:
        place += 1
    node.weight = 0.0
    for lane in range(node.size):
        child = node.children[lane]
        weight = tree.nodes[child].weight if node.height else tree.leaves[child].weight
        node.weight += weight
        share = np.float32(weight / node.weight)
        for j in range(len(entries)):
            so_far = above[j, place] if lane else entries[j, lane]
            above[j, place] = so_far + share * (entries[j, lane] - so_far)


@helper
def _farthest(entries: Singles, origin: int, squares: Singles) -> int:
    """Fill `squares` with each lane's distance from lane `origin`, and return the farthest other lane."""
    for lane in range(len(squares)):
        squares[lane] = 0.0
    for j in range(len(entries)):
        own = entries[j, origin]
        for lane in range(len(squares)):
            squares[lane] += (entries[j, lane] - own) ** 2
    farthest, most = origin, -1.0
    for lane in range(LANES):
        if squares[lane] > most and lane != origin:
            farthest, most = lane, squares[lane]
    return farthest


@inlined
def _adopt(tree: Tree, index: int, child: int) -> int:
    node = tree.nodes[index]
    node.children[node.size] = child
    node.size += 1
    if node.height:
        tree.nodes[child].parent = index
    return int(node.size) - 1


@helper
def _split(tree: Tree, index: int) -> None:
    """Share a full node's entries with a new sibling, each going with the nearer of two far-apart seeds."""
    node, entries = tree.nodes[index], tree.entries[index]
    if node.parent == NONE:
        tree.head[0].root = _new_node(tree, NONE, node.height + 1)
        _adopt(tree, tree.head[0].root, index)
    sibling = _new_node(tree, node.parent, node.height)
    _adopt(tree, node.parent, sibling)
    to_seed, to_other = tree.entries[sibling, 0], tree.entries[sibling, 1]  # borrowed while it is empty
    seed = _farthest(entries, node.size - 1, to_seed)
    other = _farthest(entries, seed, to_seed)
    _farthest(entries, other, to_other)
    leaving, count = 0, 0  # a bit for each lane
    for lane in range(LANES):
        goes = to_seed[lane] < to_other[lane]
        to_seed[lane] = to_other[lane] = VACANT
        left_to_place = LANES - lane
        if count + left_to_place <= LEAST_SIDE or (goes and count < LANES - LEAST_SIDE):
            leaving, count = leaving | 1 << lane, count + 1
    node.size = 0
    for lane in range(LANES):
        target = sibling if leaving >> lane & 1 else index
        place, moved = _adopt(tree, target, node.children[lane]), tree.entries[target]
        for j in range(len(entries)):
            value = entries[j, lane]
            entries[j, lane] = VACANT
            moved[j, place] = value
    _summarise(tree, index)
    _summarise(tree, sibling)


@helper
def add_leaf(tree: Tree, node: int, moments: Singles, weight: float) -> int:
    """Start a leaf in `node`, which is NONE for the first, and split the nodes that this fills."""
    head = tree.head[0]
    if node == NONE:
        head.nodes = 0
        node = head.root = _new_node(tree, NONE, 0)
    index = int(head.leaves)
    head.leaves += 1
    tree.leaves[index].weight = weight
    for j in range(moments.shape[1]):
        tree.moments[index, MEAN, j], tree.moments[index, VARIANCE, j] = (
            moments[MEAN, j],
            moments[VARIANCE, j],
        )
    post(tree, node, _adopt(tree, node, index))
    while tree.nodes[node].size == LANES:
        _split(tree, node)
        node = int(tree.nodes[node].parent)
    return index
