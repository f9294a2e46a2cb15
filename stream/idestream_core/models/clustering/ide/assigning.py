"""Which component a record belongs to, how strange it is there, and why."""

import math
from typing import NamedTuple

import numpy as np

from idestream_core.arrays import Flags, Floats, Ints
from idestream_core.jit.kernels import helper, inlined, kernel
from idestream_core.models.base import CODES
from idestream_core.models.clustering.ide.mixture import (
    CENTRE,
    DORMANT,
    LIVE,
    Mixture,
    distance,
    squared_distance,
    squared_offset,
    standard_score,
    surprise,
    tolerant_cost,
)

CERTAIN = 16.0  # a lead in cost from which the runner-up's membership, e^-8, counts as none
NOTABLE = 9.0  # a feature is a reason for an outlier from 3 standard deviations


class Match(NamedTuple):
    component: int
    score: float
    rival: int  # the best component of another cluster, or -1
    lead: float  # over the rival, in twice the log-likelihood


@inlined
def _likeliest(mixture: Mixture, x: Floats, previous: int, bonus: float) -> Match:
    """The previous record's component goes first, since it often rules the others out unseen."""
    table, best, rival, least, rival_cost, square = mixture.table, previous, -1, np.inf, np.inf, np.inf
    for place in range(-1, len(table)):
        k = previous if place < 0 else mixture.order[place]
        if not table[k].base < least + CERTAIN:
            break
        if k == previous and place >= 0:
            continue
        own = squared_distance(mixture, k, x) + surprise(mixture, k, x)
        cost = table[k].base + own - (bonus if place < 0 else 0.0)
        if cost < least:
            if table[k].cluster != table[best].cluster:
                rival, rival_cost = best, least
            best, least, square = k, cost, own
        elif cost < rival_cost and table[k].cluster != table[best].cluster:
            rival, rival_cost = k, cost
        elif not cost < np.inf and place < 0:
            break
    return Match(best, standard_score(table[best], math.sqrt(square)), rival, rival_cost - least)


@inlined
def _lifetime_cost(mixture: Mixture, k: int, length: float) -> float:
    return float(length * length + 2.0 * (mixture.table[k].volume - math.log(mixture.table[k].total + 1.0)))


@helper
def _likeliest_dormant(mixture: Mixture, x: Floats, misfit: float, least: float) -> Match:
    """Among those that the record fits at a cost below `least`. The component is -1 if there is none."""
    found = Match(-1, np.inf, -1, np.inf)
    for k in range(len(mixture.table)):
        if mixture.table[k].status == DORMANT:
            length = distance(mixture, k, x)
            score = standard_score(mixture.table[k], length)
            if score < misfit and _lifetime_cost(mixture, k, length) < least:
                found, least = Match(k, score, -1, np.inf), _lifetime_cost(mixture, k, length)
    return found


@helper
def rightful_owner(mixture: Mixture, x: Floats, k: int, misfit: float) -> int:
    """A dormant component that is certainly likelier than `k`, or -1. A wide one can hide its return."""
    least = _lifetime_cost(mixture, k, distance(mixture, k, x)) - CERTAIN
    return _likeliest_dormant(mixture, x, misfit, least).component


@helper
def _most_tolerant(mixture: Mixture, x: Floats, previous: int, bonus: float, misfit: float) -> Match:
    """A dormant component is chosen only if the record fits it, and does not fit the best live one."""
    table, best, least = mixture.table, previous, np.inf
    for k in mixture.order:
        if table[k].status != LIVE:
            break
        cost = tolerant_cost(mixture, k, x) - (bonus if k == previous else 0.0)
        best, least = (k, cost) if cost < least else (best, least)
    found = Match(best, standard_score(table[best], distance(mixture, best, x)), -1, np.inf)
    if found.score < misfit:
        return found
    dormant = _likeliest_dormant(mixture, x, misfit, np.inf)
    return dormant if dormant.component >= 0 else found


@inlined
def match(mixture: Mixture, x: Floats, previous: int, bonus: float, misfit: float) -> Match:
    """`previous` is a live component. It has `bonus` taken off its cost."""
    found = _likeliest(mixture, x, previous, bonus)
    return found if found.score < misfit else _most_tolerant(mixture, x, previous, bonus, misfit)


@kernel
def components_of(mixture: Mixture, values: Floats, misfit: float) -> tuple[Ints, Flags]:
    """Each record's component, and whether it fits that."""
    components, fits = np.empty(len(values), np.int64), np.empty(len(values), np.bool_)
    for i in range(len(values)):
        found = match(mixture, values[i], mixture.order[0], 0.0, misfit)
        components[i], fits[i] = found.component, found.score < misfit
    return components, fits


@helper
def explain(mixture: Mixture, k: int, x: Floats, evidence: Floats) -> None:
    """Name the features that lie furthest out, each with its usual value. The worst is always named."""
    rows, numbers, ceiling, taken = mixture.vectors[k], mixture.vectors.shape[2], np.inf, -1
    for rank in range(len(evidence)):
        worst, feature = 0.0 if rank == 0 else NOTABLE, -1
        for j in range(len(x)):
            square = 0.0
            if j < numbers:
                square = squared_offset(rows, j, x[j])
            elif 0 <= x[j] < CODES:
                square = mixture.surprises[k, j - numbers, int(x[j])]
            if square > worst and (square < ceiling or (square == ceiling and j > taken)):
                worst, feature = square, j
        expected = rows[CENTRE, feature] if 0 <= feature < numbers else 0.0
        if feature >= numbers:
            surprises = mixture.surprises[k, feature - numbers]
            for code in range(CODES):
                expected = code if surprises[code] < surprises[int(expected)] else expected
        evidence[rank, 0], evidence[rank, 1], ceiling, taken = feature, expected, worst, feature
        ceiling = ceiling if feature >= 0 else 0.0
