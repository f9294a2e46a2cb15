"""Differential evolution of cluster centres, scored by the simplified silhouette.

An individual is a set of centres, each with an on/off gene (Das, Abraham and Konar, 2008), so the
search picks k. Every trial takes one k-means step before it is scored.
"""

import math
from typing import NamedTuple

import numpy as np

from idestream_core.arrays import Floats, Singles
from idestream_core.jit.kernels import RandomState, helper, routine, uniform
from idestream_core.models.clustering.search.cells import recentre, seed
from idestream_core.models.clustering.search.points import (
    Contest,
    Labels,
    Points,
    by_label,
    new_contest,
    offer,
    reopen,
    spread_index,
    squared_distances,
)

POPULATION = 6
TRIAL = POPULATION  # the place behind the population
CROSSOVER = 1.0  # centres that a trial takes from the mutant besides one: good ones are found one at a time
ON = 0.5  # a centre is in use when its gene is above this
SCORED = 32  # points that score an individual, for each of its centres
SMALLEST = 0.02  # a centre with less than this share of its even part of the points scores 0


class Population(NamedTuple):
    centres: Singles  # individual x centre x dimension
    genes: Floats
    fitness: Floats
    sizes: Singles  # points that each of the trial's centres has won
    squares: Singles  # scratch


@helper
def _breed(people: Population, target: int, fixed: bool, rng: RandomState) -> None:
    """Make a trial by rand/1 mutation, then crossover centre by centre."""
    centres, genes = people.centres, people.genes
    first = int(uniform(rng) * (POPULATION - 1))
    a = (target + 1 + first) % POPULATION
    b = (target + 1 + (first + 1) % (POPULATION - 1)) % POPULATION
    c = (target + 1 + (first + 2) % (POPULATION - 1)) % POPULATION
    factor, forced = 0.5 + 0.5 * uniform(rng), int(uniform(rng) * genes.shape[1])
    for k in range(genes.shape[1]):
        mutates = k == forced or uniform(rng) * genes.shape[1] < CROSSOVER
        base, pull = (a, factor) if mutates else (target, 0.0)
        gene = genes[base, k] + pull * (genes[b, k] - genes[c, k])
        genes[TRIAL, k] = 1.0 if fixed or k < 2 else min(max(gene, 0.0), 1.0)
        for j in range(centres.shape[2]):
            centres[TRIAL, k, j] = centres[base, k, j] + pull * (centres[b, k, j] - centres[c, k, j])


@helper
def _assign(people: Population, one: int, points: Points, contest: Contest, squares: Singles) -> None:
    reopen(contest)
    for k in range(len(people.sizes)):
        if people.genes[one, k] > ON:
            squared_distances(points, people.centres[one, k], squares)
            offer(contest, k, squares)


@helper
def _silhouette(contest: Contest, sizes: Singles, fixed: bool) -> float:
    """The mean of (b - a) / b, with a and b the distances to the nearest centre and to the next.

    If k is `fixed`, each centre that is wasted on a stray or two costs all that there is to gain.
    """
    total, least = 0.0, SMALLEST * len(contest.cost) / len(sizes) + 1.0
    for size in sizes:
        total -= len(contest.cost) if fixed and size <= least else 0.0
    for i in range(len(contest.cost)):
        if contest.next_cost[i] > 0 and sizes[contest.winner[i]] > least:
            total += 1.0 - math.sqrt(contest.cost[i] / contest.next_cost[i])
    return total / len(contest.cost)


@routine
def _fittest(
    points: Points, most: int, fixed: bool, generations: int, rng: RandomState
) -> tuple[Population, int]:
    (dims, size), best = points.shape, 0
    people = Population(
        np.empty((POPULATION + 1, most, dims), np.float32),
        np.empty((POPULATION + 1, most)),
        np.empty(POPULATION),
        np.empty(most, np.float32),
        np.empty((2, size), np.float32),
    )
    contest, trial = new_contest(size), people.centres[TRIAL]
    for turn in range(POPULATION * (generations + 1)):
        one = turn % POPULATION
        if turn < POPULATION:
            seed(points, trial, people.squares, contest.winner, rng)
            for k in range(most):
                is_on = fixed or k < 2 + one * (most - 1) // POPULATION
                people.genes[TRIAL, k] = ON * (is_on + 0.01 + 0.99 * uniform(rng)) - 0.01 * (not is_on)
        else:
            _breed(people, one, fixed, rng)
        _assign(people, TRIAL, points, contest, people.squares[0])
        recentre(points, contest.winner, trial, people.sizes)
        _assign(people, TRIAL, points, contest, people.squares[0])
        recentre(points, contest.winner, trial, people.sizes)
        fitness = _silhouette(contest, people.sizes, fixed)
        if turn < POPULATION or fitness > people.fitness[one]:
            people.fitness[one] = fitness
            best = one if fitness > people.fitness[best] else best
            for k in range(most):
                people.genes[one, k] = people.genes[TRIAL, k]
                for j in range(dims):
                    people.centres[one, k, j] = trial[k, j]
    return people, best


@routine
def evolve(
    points: Points, labels: Labels, most: int, fixed: bool, least: int, generations: int, rng: RandomState
) -> Labels:
    """Cut the points of each label into 2 to `most` parts, or `most` if `fixed`, and label the parts.

    A label with under `least` points stays whole. Some of the new labels may have no points.
    """
    count, parts, used = 0, np.empty(len(labels), np.int32), 0
    for i in range(len(labels)):
        count, parts[i] = max(count, labels[i] + 1), -1
    order, starts = by_label(labels, count)
    for label in range(count):
        members = order[starts[label] : starts[label + 1]]
        if len(members) < least:
            for i in members:
                parts[i] = used
            used += len(members) > 0
            continue
        own = np.empty((len(points), len(members)), np.float32)
        few = np.empty((len(points), min(len(members), SCORED * most)), np.float32)
        for j in range(len(points)):
            for i in range(own.shape[1]):
                own[j, i] = points[j, members[i]]
            for i in range(few.shape[1]):
                few[j, i] = own[j, spread_index(i, few.shape[1], own.shape[1])]
        people, best = _fittest(few, most, fixed, generations, rng)
        contest = new_contest(len(members))
        _assign(people, best, own, contest, np.empty(len(members), np.float32))
        for i in range(len(members)):
            parts[members[i]] = used + contest.winner[i]
        used += most
    return parts
