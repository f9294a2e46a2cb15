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
def _likeliest(mixture: Mixture, x: Floats, previous: int, stickiness: float) -> Match:
    """The previous record's component goes first, since it often rules the others out unseen."""
    table, best, rival, least, rival_cost, square = mixture.table, previous, -1, np.inf, np.inf, np.inf
    for place in range(-1, len(table)):
        k = previous if place < 0 else mixture.order[place]
        if not table[k].base < least + CERTAIN:
            break
        if k == previous and place >= 0:
            continue
        own = squared_distance(mixture, k, x) + surprise(mixture, k, x)
        cost = table[k].base + own - (stickiness if place < 0 else 0.0)
        if cost < least:
            if table[k].cluster != table[best].cluster:
                rival, rival_cost = best, least
            best, least, square = k, cost, own
        elif cost < rival_cost and table[k].cluster != table[best].cluster:
            rival, rival_cost = k, cost
        elif not cost < np.inf and place < 0:
            break
    return Match(best, standard_score(table[best], math.sqrt(square)), rival, rival_cost - least)


@helper
def _most_tolerant(mixture: Mixture, x: Floats, previous: int, stickiness: float, misfit: float) -> Match:
    """A dormant component is chosen only if the record fits it, and does not fit the best live one."""
    table, live, dormant, live_cost, dormant_cost = mixture.table, previous, -1, np.inf, np.inf
    for k in mixture.order:
        if table[k].status == LIVE:
            cost = tolerant_cost(mixture, k, x) - (stickiness if k == previous else 0.0)
            live, live_cost = (k, cost) if cost < live_cost else (live, live_cost)
    score = standard_score(table[live], distance(mixture, live, x))
    dormant_score = score
    if score >= misfit:
        for k in range(len(table)):
            if table[k].status == DORMANT:
                length = distance(mixture, k, x)
                if standard_score(table[k], length) < misfit:
                    cost = length * length + 2.0 * (table[k].volume - math.log(table[k].total + 1.0))
                    if cost < dormant_cost:
                        dormant, dormant_cost, dormant_score = k, cost, standard_score(table[k], length)
    if dormant >= 0:
        return Match(dormant, dormant_score, -1, np.inf)
    return Match(live, score, -1, np.inf)


@inlined
def match(mixture: Mixture, x: Floats, previous: int, stickiness: float, misfit: float) -> Match:
    """`previous` is a live component. It has `stickiness` taken off its cost."""
    found = _likeliest(mixture, x, previous, stickiness)
    return found if found.score < misfit else _most_tolerant(mixture, x, previous, stickiness, misfit)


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
