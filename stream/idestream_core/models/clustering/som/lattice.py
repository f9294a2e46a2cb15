"""Kohonen's map on vectors that are already scaled. NaN is a missing value.

A record is only `collect`ed at its best-matching unit. `pull` then moves the nodes towards all that was
collected, so the neighbourhood is paid for once per block of records. Node `row * width + column` is
column `node` of `weights`, which lets one vector instruction measure eight nodes.
"""

import math
from typing import NamedTuple

import numpy as np

from idestream_core.arrays import Floats, Singles
from idestream_core.jit.kernels import helper

REACH = 3.0  # radii; beyond, the Gaussian neighbourhood is under 1.2%
AXIS_ROUNDS = 12  # of power iteration; a rough plane is enough to start from
LAYOUT_SPAN = 1.5  # standard deviations from the middle of a fresh map to its edge
_LAST = np.int32(2**31 - 1)


class Lattice(NamedTuple):
    weights: Singles  # feature x node
    mass: Singles  # per node, the faded pull that its weights average over
    sums: Singles  # row x (column, features and a count): what was collected since the last pull
    spare: Singles  # scratch, like `sums`
    distances: Singles  # scratch: per node, squared, from the last vector matched

    @classmethod
    def empty(cls, height: int, width: int, dims: int) -> "Lattice":
        nodes, collected = height * width, (height, width * (dims + 1))
        shapes = (dims, nodes), nodes, collected, collected, nodes
        return cls(*(np.zeros(shape, np.float32) for shape in shapes))


@helper
def _least(distances: Singles) -> int:
    # Floats that are not negative sort like their bits, and only an integer minimum vectorises.
    bits = distances.view(np.int32)
    least = first = _LAST
    for node in range(len(bits)):
        least = min(least, bits[node])
    for node in range(len(bits)):
        first = min(first, np.int32(node) if bits[node] == least else _LAST)
    return int(first)


@helper
def best_unit(lattice: Lattice, x: Singles) -> int:
    """The node nearest to `x`. Its squared distance is then in `lattice.distances`."""
    weights, distances = lattice.weights, lattice.distances
    for node in range(len(distances)):
        distances[node] = 0.0
    j = 0
    while j < len(x):
        if j + 4 <= len(x) and not math.isnan(x[j] + x[j + 1] + x[j + 2] + x[j + 3]):
            x0, x1, x2, x3 = x[j], x[j + 1], x[j + 2], x[j + 3]
            w0, w1, w2, w3 = weights[j], weights[j + 1], weights[j + 2], weights[j + 3]
            for node in range(len(distances)):  # four features a pass, to spare loads and stores
                a, b, c, d = w0[node] - x0, w1[node] - x1, w2[node] - x2, w3[node] - x3
                distances[node] += a * a + b * b + c * c + d * d
            j += 4
            continue
        x0, w0 = x[j], weights[j]
        if not math.isnan(x0):
            for node in range(len(distances)):
                distances[node] += (w0[node] - x0) * (w0[node] - x0)
        j += 1
    return _least(distances)


@helper
def is_folded(lattice: Lattice, unit: int) -> bool:
    """Whether the runner-up to `unit`, just found by `best_unit`, is not among its eight neighbours."""
    width = len(lattice.mass) // len(lattice.sums)
    best = lattice.distances[unit]
    lattice.distances[unit] = np.inf
    second = _least(lattice.distances)
    lattice.distances[unit] = best
    return abs(unit // width - second // width) > 1 or abs(unit % width - second % width) > 1


@helper
def collect(lattice: Lattice, x: Singles, unit: int, weight: float) -> None:
    """Keep `x` for the next pull. Where it has a gap, it agrees with its unit."""
    dims, share = len(x), np.float32(weight)
    sums = lattice.sums.reshape(len(lattice.mass), dims + 1)[unit]
    gaps = 0
    for j in range(dims):
        gaps += math.isnan(x[j])
        sums[j] += np.float32(0.0) if math.isnan(x[j]) else share * x[j]
    sums[dims] += share
    if not gaps:
        return
    for j in range(dims):
        if math.isnan(x[j]):
            sums[j] += share * lattice.weights[j, unit]


@helper
def _add(target: Singles, source: Singles, factor: float) -> None:
    single = np.float32(factor)
    for i in range(min(len(target), len(source))):
        target[i] += single * source[i]


@helper
def _clear(table: Singles) -> None:
    flat = table.reshape(table.size)
    for i in range(len(flat)):
        flat[i] = 0.0


@helper
def _blur(lattice: Lattice, radius: float) -> None:
    """Spread the sums over the Gaussian neighbourhood: down the columns, then along the rows."""
    sums, spare, step = lattice.sums, lattice.spare, len(lattice.weights) + 1
    reach = int(REACH * radius)
    _clear(spare)
    for offset in range(-reach, reach + 1):
        nearness = math.exp(-0.5 * (offset / radius) ** 2)
        for row in range(max(0, -offset), min(len(sums), len(sums) - offset)):
            _add(spare[row], sums[row + offset], nearness)
    _clear(sums)
    for offset in range(-reach, reach + 1):
        nearness = math.exp(-0.5 * (offset / radius) ** 2)
        for row in range(len(sums)):
            _add(sums[row][max(0, -offset) * step :], spare[row][max(0, offset) * step :], nearness)


@helper
def pull(lattice: Lattice, radius: float, rate: float, sharpening: float = 0.0) -> None:
    """Make each node the mean of its past, less the share `rate`, and of what its neighbourhood collected.

    `radius` is the Gaussian's standard deviation, in nodes. A rate of 1 is a step of the batch map.
    Averaging over neighbours shrinks a map; `sharpening` times each node's own error is added to undo that.
    """
    weights, mass, dims = lattice.weights, lattice.mass, len(lattice.weights)
    sums = lattice.sums.reshape(len(mass), dims + 1)
    for node in range(len(mass)):
        count = sums[node, dims]
        if sharpening and count:
            for j in range(dims):
                sums[node, j] += np.float32(sharpening) * (sums[node, j] - count * weights[j, node])
    _blur(lattice, radius)
    for node in range(len(mass)):
        count = sums[node, dims]
        # The floor keeps idle nodes out of subnormal numbers, which are slow.
        mass[node] = max(mass[node] * (1.0 - rate) + count, 1e-9)
        if count > 0:
            step = np.float32(1.0 / (mass[node] + sharpening * count))  # so an idle node cannot overshoot
            for j in range(dims):
                weights[j, node] += step * (sums[node, j] - count * weights[j, node])
    _clear(lattice.sums)


@helper
def _dot(a: Singles, b: Singles) -> float:
    total = 0.0
    for j in range(len(a)):
        total += float(a[j]) * b[j]
    return total


@helper
def _find_axis(sample: Singles, axis: Singles, product: Singles) -> float:
    """Take a centred sample's principal axis out of it and into `axis`; return the spread along it."""
    longest = 0
    for i in range(len(sample)):
        if _dot(sample[i], sample[i]) > _dot(sample[longest], sample[longest]):
            longest = i
    for j in range(len(axis)):
        product[j] = sample[longest, j]
    size = math.sqrt(_dot(product, product)) + 1e-30
    for _ in range(AXIS_ROUNDS):
        length = math.sqrt(_dot(product, product)) + 1e-30
        for j in range(len(axis)):
            axis[j], product[j] = product[j] / length, 0.0
        for i in range(len(sample)):
            _add(product, sample[i], _dot(sample[i], axis) / size)
    squares = 0.0
    for i in range(len(sample)):
        along = _dot(sample[i], axis)
        _add(sample[i], axis, -along)
        squares += along * along
    return math.sqrt(squares / len(sample))


@helper
def lay_out(lattice: Lattice, sample: Singles) -> None:
    """Start afresh: spread the nodes over the principal plane of `sample`, which is overwritten."""
    weights, (dims, nodes), height = lattice.weights, lattice.weights.shape, len(lattice.sums)
    width = nodes // height
    for j in range(dims):
        total, count = 0.0, 0
        for i in range(len(sample)):
            if not math.isnan(sample[i, j]):
                total, count = total + sample[i, j], count + 1
        mean = total / max(count, 1)
        for i in range(len(sample)):
            sample[i, j] = 0.0 if math.isnan(sample[i, j]) else sample[i, j] - mean
        for node in range(nodes):
            weights[j, node] = mean
    axis, product = lattice.spare[0][:dims], lattice.sums[0][:dims]
    for along_rows in (width >= height, width < height):  # the longer side takes the first axis
        span = LAYOUT_SPAN * _find_axis(sample, axis, product)
        for node in range(nodes):
            place, side = (node % width, width) if along_rows else (node // width, height)
            for j in range(dims):
                weights[j, node] += span * axis[j] * (2 * place - side + 1) / max(side - 1, 1)
    for node in range(nodes):
        lattice.mass[node] = 0.0
    _clear(lattice.sums)


def node_grid(lattice: Lattice) -> Floats:
    """A copy of the weights, as row x column x feature."""
    return lattice.weights.T.astype(float).reshape(len(lattice.sums), -1, len(lattice.weights))


def u_matrix(lattice: Lattice) -> Floats:
    """Each node's mean distance to the nodes around it: ridges separate clusters."""
    grid = node_grid(lattice)
    height, width, _ = grid.shape
    padded = np.pad(grid, ((1, 1), (1, 1), (0, 0)), constant_values=np.nan)
    shifts = [(row, column) for row in range(3) for column in range(3) if (row, column) != (1, 1)]
    gaps = [np.sqrt(((padded[r : r + height, c : c + width] - grid) ** 2).sum(axis=2)) for r, c in shifts]
    mean: Floats = np.nanmean(gaps, axis=0)
    return mean
