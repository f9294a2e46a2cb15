"""The paper's faded summaries: Gaussian components in the user's units, each with the id of its cluster."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from idestream_core.arrays import Floats, Ints, Singles, aligned_zeros, resized
from idestream_core.data.state import State
from idestream_core.jit.kernels import helper, inlined
from idestream_core.jit.simd import WIDTH
from idestream_core.models.base import CODES

Records = NDArray[Any]

FREE, LIVE, DORMANT = 0, 1, 2
COMPONENT = np.dtype(
    [
        ("status", "i8"),
        ("cluster", "i8"),
        ("factors", "i8"),  # in use
        ("base", "f8"),  # the cost of a record at its centre; infinite unless it is live
        ("usual", "f8"),  # mean distance of its records
        ("deviation", "f8"),  # ... and their standard deviation
        ("volume", "f8"),  # half the log determinant of its covariance
        ("weight", "f8"),  # faded count of its records
        ("total", "f8"),  # ... and the plain count
        ("fitted", "f8"),  # records that gave it its shape
        ("count", "f8"),  # ... and with those that have entered the window since
        ("due", "f8"),  # the count at which it is searched again
        ("wait", "f8"),  # the records until then, if an alarm has put it under watch
        ("last", "i8"),  # when a record last fitted it
        ("patience", "f8"),  # doubles each time it returns
        ("visits", "i8"),  # records that have fitted it while it was dormant
        ("blame", "f8"),  # entropy of its records in the buffer
        ("blamed", "i8"),  # when that last rose
        ("summed", "f8"),  # records in TRAVEL
        ("moved", "i8"),  # when it last travelled
    ]
)
# The rows of a component's vectors. What it has measured:
CENTRE, SCATTER, LOADING = 0, 1, 2  # SCATTER is infinite for a feature that it has never seen
MOST_FACTORS = 3
WANDER = 5  # what is added to the scatter, for a feature that had few independent values
TRAVEL = 6  # the sum of its recent records' offsets
# ... and what follows from that and the resolution. The inverse of its covariance is diag(PRECISION), less
# the outer product of each factor.
VARIANCE, LOG_VARIANCE, PRECISION, FACTOR = 7, 8, 9, 10
ROWS = FACTOR + MOST_FACTORS
TAILS = 8.0  # degrees of freedom of the Student's t that places misfits and records with gaps
VERDICTS = 6  # rows of the block, besides one for each number and each component
LARGEST = 1e150  # beyond this a square overflows, so the value counts as missing


class Mixture(NamedTuple):
    table: Records  # of COMPONENT
    vectors: Floats  # component x row x number
    surprises: Singles  # component x category x code: twice the negative log of the value's share
    order: Ints  # the components by their base cost
    overall: Floats  # the mean and the precision of each number over the whole stream
    block: Floats  # scratch for the records that are assigned together: see `assigning`

    @classmethod
    def empty(cls, numbers: int, categories: int) -> Mixture:
        return cls(
            np.zeros(0, COMPONENT),
            np.zeros((0, ROWS, numbers)),
            np.zeros((0, categories, CODES), np.float32),
            np.zeros(0, np.int64),
            np.zeros((2, numbers)),
            np.zeros((0, WIDTH)),
        )

    def get_state(self) -> State:
        """Without the vectors of free slots."""
        used = self.table["status"] != FREE
        shared = {"table": self.table, "order": self.order, "overall": self.overall}
        return shared | {"vectors": self.vectors[used], "surprises": self.surprises[used]}

    @classmethod
    def of_state(cls, state: State) -> Mixture:
        used = state["table"]["status"] != FREE
        mixture = cls.empty(state["vectors"].shape[2], state["surprises"].shape[1]).resized(len(used))
        mixture.table[:], mixture.order[:], mixture.overall[:] = (
            state["table"],
            state["order"],
            state["overall"],
        )
        mixture.vectors[used], mixture.surprises[used] = state["vectors"], state["surprises"]
        return mixture

    def resized(self, size: int) -> Mixture:
        table, vectors, surprises = (resized(array, size) for array in self[:3])
        block = aligned_zeros((VERDICTS + size + vectors.shape[2], WIDTH), np.float64)
        return Mixture(table, vectors, surprises, np.arange(size), self.overall, block)


@inlined
def surprise(mixture: Mixture, k: int, x: Floats) -> float:
    """The cost of a record's categories, which follow its numbers."""
    total, numbers = 0.0, mixture.vectors.shape[2]
    for j in range(mixture.surprises.shape[1]):
        if 0 <= x[numbers + j] < CODES:
            total += mixture.surprises[k, j, int(x[numbers + j])]
    return total


@inlined
def mahalanobis(rows: Floats, factors: int, x: Floats, read: Callable[[Floats, int], Any], zero: Any) -> Any:
    """The squared distance of one record, or of a pack of them, whose number j is `read(x, j)`.

    It is not finite if the record has a gap.
    """
    total = first = second = third = zero
    if factors == 0:
        half = rows.shape[1] // 2  # two sums, or each term would wait for the last
        for j in range(half):
            offset, later = read(x, j) - rows[CENTRE, j], read(x, half + j) - rows[CENTRE, half + j]
            total += offset * offset * rows[PRECISION, j]
            first += later * later * rows[PRECISION, half + j]
        if rows.shape[1] % 2:
            offset = read(x, 2 * half) - rows[CENTRE, 2 * half]
            total += offset * offset * rows[PRECISION, 2 * half]
        return total + first
    for j in range(rows.shape[1]):
        offset = read(x, j) - rows[CENTRE, j]
        total += offset * offset * rows[PRECISION, j]
        first += offset * rows[FACTOR, j]
        second += offset * rows[FACTOR + 1, j]
        third += offset * rows[FACTOR + 2, j]
    return abs(total - first * first - second * second - third * third)


@inlined
def _number(x: Floats, j: int) -> float:
    return float(x[j])


@helper
def squared_distance(rows: Floats, factors: int, x: Floats) -> float:
    return float(mahalanobis(rows, factors, x, _number, 0.0))


@inlined
def squared_offset(rows: Floats, j: int, value: float) -> float:
    """In standard deviations of one feature; 0 for a gap."""
    offset = value - rows[CENTRE, j]
    return float(offset * offset / rows[VARIANCE, j]) if abs(value) < LARGEST else 0.0


@inlined
def rough_log(value: float) -> float:
    """Read off the bits of the number, to within 0.001. Unlike the true logarithm, it vectorises."""
    bits = np.int32(np.float64(value).view(np.int64) >> 32)
    part = np.int32(bits & (2**20 - 1)) / 2**20
    return math.log(2.0) * float(bits / 2**20 - 1023.0 + part * (1.0 - part) * (0.4209 - 0.1564 * part))


@inlined
def tolerant_cost(mixture: Mixture, k: int, x: Floats) -> float:
    """Feature by feature and with heavy tails, so that neither a gap nor one wild value decides."""
    rows, total = mixture.vectors[k], 0.0
    for j in range(rows.shape[1]):
        tail = (TAILS + 1.0) * rough_log(1.0 + squared_offset(rows, j, x[j]) * (1.0 / TAILS))
        total += tail + rows[LOG_VARIANCE, j] if abs(x[j]) < LARGEST else 0.0
    prior = mixture.table[k].base - 2.0 * mixture.table[k].volume  # its weight, as of the last `rank`
    return float(total + surprise(mixture, k, x) + prior)


@helper
def distance(mixture: Mixture, k: int, x: Floats) -> float:
    """How far a record lies from a component. With gaps, the features that it has stand for all."""
    square = squared_distance(mixture.vectors[k], mixture.table[k].factors, x)
    if not square < np.inf:
        rows, square, present = mixture.vectors[k], 0.0, 0
        for j in range(rows.shape[1]):
            square += squared_offset(rows, j, x[j])
            present += abs(x[j]) < LARGEST
        square = min(square * rows.shape[1] / max(present, 1), LARGEST)
    return math.sqrt(square + surprise(mixture, k, x))


@inlined
def standard_score(component: Any, length: float) -> float:
    return float((length - component.usual) / component.deviation)


@helper
def gap_between(mixture: Mixture, first: int, second: int) -> float:
    """How far two components lie apart: the geometric mean of the distances that each sees."""
    table, vectors, surprises, product = mixture.table, mixture.vectors, mixture.surprises, 1.0
    chance = vectors.shape[2] / table[first].fitted + vectors.shape[2] / table[second].fitted
    for viewer, viewed in ((first, second), (second, first)):
        square = squared_distance(vectors[viewer], table[viewer].factors, vectors[viewed, CENTRE]) - chance
        for j in range(surprises.shape[1]):
            for code in range(surprises.shape[2]):
                own = surprises[viewed, j, code]
                square += math.exp(-0.5 * own) * (surprises[viewer, j, code] - own)
        product *= max(square, 1.0)
    return math.sqrt(math.sqrt(product))


@helper
def rank(mixture: Mixture) -> float:
    """Bring what follows from the weights up to date: each base cost, and the order.

    Returns the chance that two records are of one component.
    """
    table, order, total, squares = mixture.table, mixture.order, 1.0, 1.0
    for component in table:
        component.weight = 0.0 if component.status == FREE else component.weight
        total, squares = total + component.weight, squares + component.weight**2
    for component in table:
        component.base = np.inf
        if component.status == LIVE:
            component.base = 2.0 * (component.volume - rough_log((component.weight + 1.0) / total))
    for place in range(1, len(order)):  # insertion sort: little has moved
        k = order[place]
        while place and table[order[place - 1]].base > table[k].base:
            order[place] = order[place - 1]
            place -= 1
        order[place] = k
    return squares / (total * total)


@helper
def pool(mixture: Mixture) -> None:
    """Bring the whole stream's moments up to date."""
    means, variances, seen = mixture.overall[0], mixture.overall[1], 0.0
    for k in range(len(mixture.table)):
        if mixture.table[k].status != FREE:
            seen += mixture.table[k].total + 1.0
            share, rows = (mixture.table[k].total + 1.0) / seen, mixture.vectors[k]
            for j in range(len(means)):
                offset = rows[CENTRE, j] - means[j] if share < 1 else 0.0
                earlier = (1.0 - share) * (variances[j] + share * offset * offset) if share < 1 else 0.0
                means[j] = rows[CENTRE, j] - (1.0 - share) * offset
                variances[j] = earlier + share * rows[VARIANCE, j]
    for j in range(len(means)):
        variances[j] = 1.0 / variances[j]
