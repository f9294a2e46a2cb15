"""Which component a record belongs to, how strange it is there, and why.

A block of records is measured against the components at once, as one pack. Then each is decided in turn,
since that depends on where the record before went.
"""

import math
from typing import NamedTuple

import numpy as np

from idestream_core.arrays import Flags, Floats, Ints
from idestream_core.jit.kernels import helper, inlined, kernel
from idestream_core.jit.simd import (
    WIDTH,
    Pack,
    any_set,
    load,
    load_column,
    prefetch,
    smaller,
    store,
    to_double,
    where,
    zeros,
)
from idestream_core.models.base import CODES
from idestream_core.models.clustering.ide.mixture import (
    CENTRE,
    DORMANT,
    LARGEST,
    LIVE,
    VERDICTS,
    Mixture,
    distance,
    mahalanobis,
    rough_log,
    squared_offset,
    standard_score,
    surprise,
    tolerant_cost,
)

CERTAIN = 16.0  # a lead in cost from which the runner-up's membership, e^-8, counts as none
NOTABLE = 9.0  # a feature is a reason for an outlier from 3 standard deviations
# The first rows of the mixture's block. Each component's squared distances follow, and then the records.
BEST, LEAST, SCORE = 0, 1, 2  # a record's component, and its cost and its score there
RIVAL, RIVAL_COST = 3, 4  # the best component of another cluster, and the cost there; infinite for none
REMOTENESS = 5  # its mean squared offset from the whole stream's mean, in that one's variances


class Run(NamedTuple):
    """Where records come in runs, the last one's component is likelier than its weight says."""

    component: int  # live
    bonus: float  # taken off its cost
    until: int  # the records before this one are learnt, so that each begins a run of its own


@inlined
def _numbers(columns: Floats, j: int) -> Pack:
    return load(columns, (j, 0))


@inlined
def _transpose(mixture: Mixture, x: Floats, first: int, stop: int, columns: Floats) -> Pack:
    """Returns the records' remoteness."""
    remoteness = to_double(zeros())
    for j in range(len(columns)):
        values = load_column(x, (first, j), stop - 1)
        store(columns, (j, 0), values)
        prefetch(x, (first + 2 * WIDTH, WIDTH * j))  # a later block, whose rows follow each other
        squares = (values - mixture.overall[0, j]) * (values - mixture.overall[0, j]) * mixture.overall[1, j]
        remoteness += where(squares < LARGEST, squares, 0.0)
    return remoteness * (1.0 / max(len(columns), 1))


@inlined
def _compare(mixture: Mixture, x: Floats, first: int, stop: int) -> float:
    """Returns the base cost from which components were passed over, since none could come near."""
    table, block, zero, passed_from = mixture.table, mixture.block, to_double(zeros()), np.inf
    columns = block[VERDICTS + len(table) :]
    store(block, (REMOTENESS, 0), _transpose(mixture, x, first, stop, columns))
    best = rival = cluster = zero - 1.0
    least = rival_cost = zero + np.inf
    for place in range(len(table)):
        k = np.uint64(mixture.order[place])
        component, row = table[k], VERDICTS + mixture.order[place]
        if not any_set(least + CERTAIN > component.base):
            passed_from = component.base
            break
        squares = mahalanobis(mixture.vectors[k], component.factors, columns, _numbers, zero)
        store(block, (row, 0), squares)
        if mixture.surprises.shape[1]:
            for i in range(WIDTH):
                block[row, i] += surprise(mixture, mixture.order[place], x[min(first + i, stop - 1)])
            squares = load(block, (row, 0))
        costs = component.base + squares
        wins = costs < least
        losing_cost = where(cluster != component.cluster, where(wins, least, costs), np.inf)
        rival = where(losing_cost < rival_cost, where(wins, best, mixture.order[place]), rival)
        best, cluster = where(wins, mixture.order[place], best), where(wins, component.cluster, cluster)
        least, rival_cost = smaller(costs, least), smaller(losing_cost, rival_cost)
    store(block, (BEST, 0), best)
    store(block, (LEAST, 0), least)
    store(block, (RIVAL, 0), rival)
    store(block, (RIVAL_COST, 0), rival_cost)
    return passed_from


@inlined
def _prefer(mixture: Mixture, i: int, previous: int, bonus: float) -> None:
    """Let a component that record `i` of the block was measured against compete again, with a bonus."""
    table, block = mixture.table, mixture.block
    best, cost = int(block[BEST, i]), table[previous].base + block[VERDICTS + previous, i]
    if cost < block[LEAST, i] + CERTAIN:  # or it would matter which records share the block
        loser, losing_cost = previous, cost - bonus
        if losing_cost < block[LEAST, i]:
            loser, losing_cost, block[BEST, i], block[LEAST, i] = best, block[LEAST, i], previous, losing_cost
        if table[previous].cluster != table[best].cluster and losing_cost < block[RIVAL_COST, i]:
            block[RIVAL, i], block[RIVAL_COST, i] = loser, losing_cost


@inlined
def _lifetime_cost(mixture: Mixture, k: int, length: float) -> float:
    return float(length * length + 2.0 * (mixture.table[k].volume - rough_log(mixture.table[k].total + 1.0)))


@helper
def _likeliest_dormant(mixture: Mixture, x: Floats, misfit: float, least: float) -> tuple[int, float]:
    """Among those that the record fits at a cost below `least`, or else -1. With the record's score."""
    found = -1, np.inf
    for k in range(len(mixture.table)):
        if mixture.table[k].status == DORMANT and _lifetime_cost(mixture, k, 0.0) < least:
            length = distance(mixture, k, x)
            score = standard_score(mixture.table[k], length)
            if score < misfit and _lifetime_cost(mixture, k, length) < least:
                found, least = (k, score), _lifetime_cost(mixture, k, length)
    return found


@helper
def rightful_owner(mixture: Mixture, x: Floats, k: int, misfit: float) -> int:
    """A dormant component that is certainly likelier than `k`, or -1. A wide one can hide its return."""
    least = _lifetime_cost(mixture, k, distance(mixture, k, x)) - CERTAIN
    return _likeliest_dormant(mixture, x, misfit, least)[0]


@helper
def _most_tolerant(
    mixture: Mixture, x: Floats, previous: int, bonus: float, misfit: float
) -> tuple[int, float]:
    """A dormant component is chosen only if the record fits it, and does not fit the best live one."""
    table, best, least = mixture.table, previous, np.inf
    for k in mixture.order:
        if table[k].status != LIVE:
            break
        cost = tolerant_cost(mixture, k, x) - (bonus if k == previous else 0.0)
        best, least = (k, cost) if cost < least else (best, least)
    score = standard_score(table[best], distance(mixture, best, x))
    if score < misfit:
        return best, score
    dormant = _likeliest_dormant(mixture, x, misfit, np.inf)
    return dormant if dormant[0] >= 0 else (best, score)


@inlined
def match(mixture: Mixture, x: Floats, first: int, stop: int, run: Run, misfit: float) -> None:
    """Fill the block for the records from `first` to `stop`, of which there are at most `WIDTH`."""
    table, block, previous = mixture.table, mixture.block, run.component
    passed_from = _compare(mixture, x, first, stop)
    for i in range(stop - first):
        best, score = int(block[BEST, i]), np.inf
        if best >= 0:  # it has no gap
            if run.bonus > 0 and best == previous:
                block[LEAST, i] -= run.bonus
            elif run.bonus > 0 and table[previous].base < passed_from:
                _prefer(mixture, i, previous, run.bonus)
                best = int(block[BEST, i])
            score = standard_score(table[np.uint64(best)], math.sqrt(block[np.uint64(VERDICTS + best), i]))
        is_live = True
        if not score < misfit:
            best, score = _most_tolerant(mixture, x[first + i], previous, run.bonus, misfit)
            block[BEST, i], block[LEAST, i], block[RIVAL_COST, i] = best, 0.0, np.inf
            is_live = table[best].status == LIVE
        block[SCORE, i], previous = score, best if is_live and first + i < run.until else previous


@kernel
def components_of(mixture: Mixture, values: Floats, misfit: float) -> tuple[Ints, Flags]:
    """Each record's component, and whether it fits that."""
    components, fits = np.empty(len(values), np.int64), np.empty(len(values), np.bool_)
    for first in range(0, len(values), WIDTH):
        stop = min(first + WIDTH, len(values))
        match(mixture, values, first, stop, Run(mixture.order[0], 0.0, 0), misfit)
        for i in range(stop - first):
            components[first + i], fits[first + i] = mixture.block[BEST, i], mixture.block[SCORE, i] < misfit
    return components, fits


@helper
def explain(mixture: Mixture, k: int, x: Floats, evidence: Floats) -> None:
    """Name the features that lie furthest out, each with its usual value. The worst is always named."""
    rows, numbers, last = mixture.vectors[k], mixture.vectors.shape[2], len(evidence) - 1
    for rank in range(len(evidence)):  # until the end, each has its square in place of its usual value
        evidence[rank, 0], evidence[rank, 1] = -1, 0.0
    for j in range(len(x)):
        square, rank = 0.0, last
        if j < numbers:
            square = squared_offset(rows, j, x[j])
        elif 0 <= x[j] < CODES:
            square = mixture.surprises[k, j - numbers, int(x[j])]
        if square > evidence[0, 1] or square > max(evidence[last, 1], NOTABLE):
            while rank and square > evidence[rank - 1, 1]:
                evidence[rank, 0], evidence[rank, 1] = evidence[rank - 1, 0], evidence[rank - 1, 1]
                rank -= 1
            evidence[rank, 0], evidence[rank, 1] = j, square
    for rank in range(len(evidence)):
        feature = int(evidence[rank, 0]) if rank == 0 or evidence[rank, 1] > NOTABLE else -1
        expected = rows[CENTRE, feature] if 0 <= feature < numbers else 0.0
        if feature >= numbers:
            surprises = mixture.surprises[k, feature - numbers]
            for code in range(CODES):
                expected = code if surprises[code] < surprises[int(expected)] else expected
        evidence[rank, 0], evidence[rank, 1] = feature, expected
