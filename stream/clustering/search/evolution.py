"""Differential evolution over cluster centres, scored by the simplified silhouette.

An individual is a set of centres, each with an on/off gene (Das, Abraham and Konar, 2008), so the
search picks k. It works on a weighted summary of the points; k-means steps then refine the winner.
"""

import math
from typing import NamedTuple

import numpy as np

from stream.arrays import Floats, Ints
from stream.clustering.search.borders import LEAST_SIZE
from stream.clustering.search.geometry import Moments, Points, k_means, squared_distance
from stream.kernels import RandomState, helper, kernel, uniform

POPULATION = 6
CROSSOVER = 0.3  # a trial takes few centres from the mutant: good centres are found one at a time
ON = 0.5  # a centre is in use when its gene is above this
SUMMARY_PER_CENTRE = 2  # summary points for each centre that may be in use
SUMMARY_SAMPLE = 6  # points drawn for each summary point
REFINING_STEPS = 5


class Summary(NamedTuple):
    centre: Points
    weight: Floats
    scatter: Floats  # mean squared distance of its points to the centre
    least: float  # weight of the smallest cluster


class Individuals(NamedTuple):
    centres: Points  # `most` consecutive rows for each individual
    genes: Floats  # likewise
    most: int


@helper
def _draw(weights: Floats, rng: RandomState) -> int:
    total = 0.0
    for weight in weights:
        total += weight
    left = uniform(rng) * total
    for i in range(len(weights)):
        left -= weights[i]
        if left < 0:
            return i
    return 0


@helper
def _seed(points: Points, weight: Floats, centres: Points, odds: Floats, rng: RandomState) -> None:
    """k-means++: each centre is a point drawn in proportion to its squared distance from the others."""
    for k in range(len(centres)):
        chosen = _draw(odds if k else weight, rng)
        for j in range(points.shape[1]):
            centres[k, j] = points[chosen, j]
        for i in range(len(points)):
            pull = weight[i] * squared_distance(points, i, centres, k)
            odds[i] = min(odds[i], pull) if k else pull


@helper
def _step_and_score(summary: Summary, centres: Points, genes: Floats, sums: Points, tally: Floats) -> float:
    """The mean simplified silhouette of the centres in use, which then take one k-means step.

    A centre that wins no point is switched off. One that wins too few scores 0, or strays would win.
    """
    width, mass, score = centres.shape[1], tally[0], tally[1]
    for k in range(len(centres)):
        mass[k] = score[k] = 0.0
        for j in range(width):
            sums[k, j] = 0.0
    total = weight = 0.0
    for i in range(len(summary.weight)):
        best, nearest, second = 0, np.inf, np.inf
        for k in range(len(centres)):
            if genes[k] > ON:
                distance = squared_distance(summary.centre, i, centres, k)
                second = min(second, max(distance, nearest))
                if distance < nearest:
                    best, nearest = k, distance
        if 0 < second < np.inf:
            ratio = (nearest + summary.scatter[i]) / (second + summary.scatter[i])
            score[best] += summary.weight[i] * (1.0 - math.sqrt(ratio))
        weight += summary.weight[i]
        mass[best] += summary.weight[i]
        pull = np.float32(summary.weight[i])
        for j in range(width):
            sums[best, j] += pull * summary.centre[i, j]
    for k in range(len(centres)):
        total += score[k] * (mass[k] >= summary.least)
        if mass[k] > 0:
            share = np.float32(1.0 / mass[k])
            for j in range(width):
                centres[k, j] = sums[k, j] * share
        elif genes[k] > ON:
            genes[k] = 1.0 - genes[k]
    return total / weight


@helper
def _breed(people: Individuals, target: int, summary: Summary, fixed: bool, rng: RandomState) -> None:
    """Write a trial behind the population: rand/1 mutation, then crossover centre by centre."""
    centres, genes, most = people
    first = int(uniform(rng) * (POPULATION - 1))
    a = (target + 1 + first) % POPULATION * most
    b = (target + 1 + (first + 1) % (POPULATION - 1)) % POPULATION * most
    c = (target + 1 + (first + 2) % (POPULATION - 1)) % POPULATION * most
    factor = np.float32(0.5 + 0.5 * uniform(rng))
    forced = int(uniform(rng) * most)
    for k in range(most):
        own, trial = target * most + k, POPULATION * most + k
        if k == forced or uniform(rng) < CROSSOVER:
            gene = genes[a + k] + factor * (genes[b + k] - genes[c + k])
            genes[trial] = 1.0 if fixed else min(max(gene, 0.0), 1.0)
            for j in range(centres.shape[1]):
                centres[trial, j] = centres[a + k, j] + factor * (centres[b + k, j] - centres[c + k, j])
        else:
            _copy(people, own, trial, 1)


@helper
def _copy(people: Individuals, source: int, target: int, rows: int) -> None:
    for k in range(rows):
        people.genes[target + k] = people.genes[source + k]
        for j in range(people.centres.shape[1]):
            people.centres[target + k, j] = people.centres[source + k, j]


@kernel
def evolve(points: Points, most: int, fixed: bool, generations: int, rng: RandomState) -> tuple[Ints, float]:
    """Split the points into 2 to `most` groups (`most`, if `fixed`). Returns them and the silhouette.

    Some group numbers may stay unused.
    """
    size, width = points.shape
    cells = min(max(SUMMARY_PER_CENTRE * most, 12), size)
    drawn = min(SUMMARY_SAMPLE * cells, size)
    sample = np.empty((drawn, width), np.float32)
    for i in range(drawn):
        source = int((i + uniform(rng)) * size / drawn)
        for j in range(width):
            sample[i, j] = points[source, j]
    ones, odds, groups = np.empty(drawn), np.empty(drawn), np.empty(size, np.int64)
    for i in range(size):
        ones[i % drawn], groups[i] = 1.0, -1
    found = Moments(
        np.empty(max(cells, most)), np.empty((max(cells, most), width)), np.empty((max(cells, most), width))
    )
    summary = Summary(
        np.empty((cells, width), np.float32), found.count[:cells], np.empty(cells), LEAST_SIZE * drawn / size
    )
    _seed(sample, ones, summary.centre, odds, rng)
    k_means(sample, summary.centre, groups, 2, found)
    for i in range(cells):
        # As seen by a new point, or a cell of one point would look like a perfect cluster.
        summary.scatter[i] = 0.0
        for j in range(width):
            summary.scatter[i] += found.variance[i, j]
    typical = 0.0
    for i in range(cells):
        typical += summary.scatter[i] * summary.weight[i] / max(drawn - cells, 1)
    for i in range(cells):
        summary.scatter[i] += 2.0 * typical / max(summary.weight[i], 1.0)

    rows = (POPULATION + 1) * most
    people = Individuals(np.empty((rows, width), np.float32), np.empty(rows), most)
    sums, tally, fitness = np.empty((most, width), np.float32), np.empty((2, most)), np.empty(POPULATION)
    trial, trial_genes = people.centres[POPULATION * most :], people.genes[POPULATION * most :]
    for generation in range(generations + 1):
        for one in range(POPULATION):
            if generation:
                _breed(people, one, summary, fixed, rng)
            else:
                _seed(summary.centre, summary.weight, trial, odds[:cells], rng)
                in_use = most if fixed else int(2.0 * (most / 2.0) ** (one / (POPULATION - 1)) + 0.5)
                for k in range(most):
                    trial_genes[k] = ON + (0.5 if k < in_use else -0.5) * (0.01 + 0.99 * uniform(rng))
                fitness[one] = -1.0
            _step_and_score(summary, trial, trial_genes, sums, tally)
            score = _step_and_score(summary, trial, trial_genes, sums, tally)
            if score > fitness[one]:
                fitness[one] = score
                _copy(people, POPULATION * most, one * most, most)

    best = used = 0
    for one in range(POPULATION):
        if fitness[one] > fitness[best]:
            best = one
    for k in range(best * most, (best + 1) * most):
        if fixed or people.genes[k] > ON:
            _copy(people, k, POPULATION * most + used, 1)
            used += 1
    for i in range(drawn):
        groups[i] = -1
    k_means(points, trial[: max(used, 1)], groups, REFINING_STEPS, found)
    return groups, fitness[best]
