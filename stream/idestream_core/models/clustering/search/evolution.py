"""Differential evolution over cluster centres, scored by the simplified silhouette.

An individual is a set of centres, each with an on/off gene (Das, Abraham and Konar, 2008), so the
search picks k. It works on a weighted summary of the points; k-means steps then refine the winner.
"""

import math
from typing import NamedTuple

import numpy as np

from idestream_core.arrays import Floats, Ints, Singles
from idestream_core.jit.kernels import RandomState, helper, inlined, routine, uniform
from idestream_core.models.clustering.search.geometry import (
    Contest,
    Points,
    compete,
    k_means,
    new_contest,
    open_contest,
    recentre,
)
from idestream_core.models.clustering.search.summary import Summary, draw, measure_blend, summarise

POPULATION = 6
CROSSOVER = 0.3  # a trial takes few centres from the mutant: good centres are found one at a time
ON = 0.5  # a centre is in use when its gene is above this
REFINING_STEPS = 5
TRIAL = POPULATION  # the place behind the population


class Population(NamedTuple):
    centres: Points  # individual x centre x its row, as `summary` describes it
    genes: Floats
    mass: Singles  # that each of the trial's centres has won
    contest: Contest  # for the cells


@inlined
def _copy(source: Singles, target: Singles) -> None:
    for j in range(len(source)):
        target[j] = source[j]


@helper
def _seed(people: Population, summary: Summary, in_use: int, rng: RandomState) -> None:
    """Make a trial of cells that lie far apart, with the first `in_use` switched on."""
    trial, contest = people.centres[TRIAL], people.contest
    open_contest(contest)
    for k in range(len(trial)):
        _copy(summary.rows[draw(summary.weight, contest, k == 0, rng)], trial[k])
        measure_blend(trial[k], contest.square)
        compete(contest, k)
    for k in range(len(trial)):
        people.genes[TRIAL, k] = ON + (0.5 if k < in_use else -0.5) * (0.01 + 0.99 * uniform(rng))


@helper
def _breed(people: Population, target: int, fixed: bool, rng: RandomState) -> None:
    """Make a trial by rand/1 mutation, then crossover centre by centre."""
    centres, genes = people.centres, people.genes
    first = int(uniform(rng) * (POPULATION - 1))
    a = (target + 1 + first) % POPULATION
    b = (target + 1 + (first + 1) % (POPULATION - 1)) % POPULATION
    c = (target + 1 + (first + 2) % (POPULATION - 1)) % POPULATION
    factor = 0.5 + 0.5 * uniform(rng)
    forced = int(uniform(rng) * genes.shape[1])
    for k in range(genes.shape[1]):
        mutates = k == forced or uniform(rng) < CROSSOVER
        base, pull = target + (a - target) * mutates, np.float32(factor * mutates)
        gene = genes[base, k] + pull * (genes[b, k] - genes[c, k])
        genes[TRIAL, k] = 1.0 if fixed else min(max(gene, 0.0), 1.0)
        for j in range(centres.shape[2]):
            centres[TRIAL, k, j] = centres[base, k, j] + pull * (centres[b, k, j] - centres[c, k, j])


@helper
def _assign(people: Population) -> None:
    open_contest(people.contest)
    for k in range(len(people.mass)):
        if people.genes[TRIAL, k] > ON:
            measure_blend(people.centres[TRIAL, k], people.contest.square)
            compete(people.contest, k)


@helper
def _step(people: Population, summary: Summary) -> None:
    """One k-means step. A centre that has won no point is switched off."""
    recentre(people.centres[TRIAL], summary.rows, summary.weight, people.contest, people.mass)
    genes = people.genes[TRIAL]
    for k in range(len(genes)):
        if people.mass[k] == 0 and genes[k] > ON:
            genes[k] = 1.0 - genes[k]


@helper
def _score(people: Population, summary: Summary) -> float:
    """The mean simplified silhouette. A centre that wins too few points scores 0, or strays would win."""
    (_, nearest, second, winner), mass = people.contest, people.mass
    for k in range(len(mass)):
        mass[k] = 0.0
    for i in range(len(winner)):
        mass[winner[i]] += summary.weight[i]
    total = weight = 0.0
    for i in range(len(winner)):
        weight += summary.weight[i]
        if 0 < second[i] < np.inf:
            ratio = (nearest[i] + summary.scatter[i]) / (second[i] + summary.scatter[i])
            total += summary.weight[i] * (1.0 - math.sqrt(ratio)) * (mass[winner[i]] >= summary.least)
    return total / weight


@helper
def _fittest(
    people: Population, summary: Summary, fitness: Floats, fixed: bool, generations: int, rng: RandomState
) -> int:
    most, best = len(people.mass), 0
    for generation in range(generations + 1):
        for one in range(POPULATION):
            if generation:
                _breed(people, one, fixed, rng)
            else:
                in_use = most if fixed else int(2.0 * (most / 2.0) ** (one / (POPULATION - 1)) + 0.5)
                _seed(people, summary, in_use, rng)
            _assign(people)
            _step(people, summary)
            _assign(people)
            score = _score(people, summary)
            if generation == 0 or score > fitness[one]:
                fitness[one] = score
                _step(people, summary)
                for k in range(most):
                    people.genes[one, k] = people.genes[TRIAL, k]
                    _copy(people.centres[TRIAL, k], people.centres[one, k])
    for one in range(POPULATION):
        best = one if fitness[one] > fitness[best] else best
    return best


@routine
def evolve(points: Points, most: int, fixed: bool, generations: int, rng: RandomState) -> tuple[Ints, float]:
    """Split the points into 2 to `most` groups (`most`, if `fixed`). Returns them and the silhouette.

    Some group numbers may stay unused.
    """
    ones = np.empty(len(points), np.float32)
    for i in range(len(ones)):
        ones[i] = 1.0
    summary, fitness = summarise(points, ones, most, rng), np.empty(POPULATION)
    people = Population(
        np.empty((POPULATION + 1, most, summary.rows.shape[1]), np.float32),
        np.empty((POPULATION + 1, most)),
        np.empty(most, np.float32),
        new_contest(len(summary.cells)),
    )
    best = _fittest(people, summary, fitness, fixed, generations, rng)

    centres, used = np.empty((most, points.shape[1]), np.float32), 0
    for k in range(most):
        for j in range(points.shape[1]):
            centres[used, j] = 0.0
        for i in range(len(summary.cells)):
            share = people.centres[best, k, i]
            for j in range(points.shape[1] if share else 0):
                centres[used, j] += share * summary.cells[i, j]
        used += fixed or people.genes[best, k] > ON
    return k_means(centres[: max(used, 1)], points, ones, REFINING_STEPS), fitness[best]
