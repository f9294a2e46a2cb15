"""Differential evolution of cluster centres, scored by the simplified silhouette.

An individual is a set of centres, each with an on/off gene (Das, Abraham and Konar, 2008), so the
search picks k. Every trial takes one k-means step before it is scored.
"""

import numpy as np

from idestream_core.arrays import Floats, Singles
from idestream_core.jit.kernels import RandomState, helper, routine, uniform
from idestream_core.jit.simd import WIDE, load_wide, store
from idestream_core.models.clustering.sampling import spread_index
from idestream_core.models.clustering.search.cells import (
    SILHOUETTE,
    WINNER,
    Cells,
    assign,
    count_members,
    new_cells,
    recentre,
    seed,
)
from idestream_core.models.clustering.search.points import Labels, Points, by_label, subset

POPULATION = 6
TRIAL = POPULATION  # the place behind the population
CROSSOVER = 1.0  # centres that a trial takes from the mutant besides one: good ones are found one at a time
ON = 0.5  # a centre is in use when its gene is above this
SCORED = 32  # points that score an individual, for each of its centres
SMALLEST = 0.02  # a centre with less than this share of its even part of the points scores 0


@helper
def _breed(centres: Singles, genes: Floats, target: int, fixed: bool, rng: RandomState) -> None:
    """Make a trial by rand/1 mutation, then crossover centre by centre."""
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
        difference = load_wide(centres, (b, k, 0)) - load_wide(centres, (c, k, 0))
        store(centres, (TRIAL, k, 0), load_wide(centres, (base, k, 0)) + pull * difference)


@helper
def _switch(cells: Cells, genes: Floats) -> None:
    for k in range(len(genes)):
        cells.sizes[k] = 0 if genes[k] > ON else -1


@helper
def _fitness(points: Points, cells: Cells, fixed: bool) -> float:
    """The mean silhouette, after one k-means step.

    If k is `fixed`, each centre that is wasted on a stray or two costs all that there is to gain.
    """
    assign(points, cells)
    recentre(points, cells)
    assign(points, cells)
    count_members(points, cells)
    size, total = len(points.rows), 0.0
    least = int(SMALLEST * size / len(cells.sizes) + 1.0)
    for members in cells.sizes:
        total -= size if fixed and members <= least else 0.0
    for i in range(size):
        if cells.sizes[np.uint32(cells.claims[WINNER, i])] > least:
            total += cells.claims[SILHOUETTE, i]
    return total / size


@routine
def _fittest(points: Points, most: int, fixed: bool, generations: int, rng: RandomState) -> Cells:
    centres, genes = np.empty((POPULATION + 1, most, WIDE), np.float32), np.empty((POPULATION + 1, most))
    _, sizes, claims = new_cells(points, most)
    trial, fitnesses, best = Cells(centres[TRIAL], sizes, claims), np.empty(POPULATION), 0
    for turn in range(POPULATION * (generations + 1)):
        one = turn % POPULATION
        if turn < POPULATION:
            seed(points, trial, rng)
            for k in range(most):
                is_on = fixed or k < 2 + one * (most - 1) // POPULATION
                genes[TRIAL, k] = ON * (is_on + 0.01 + 0.99 * uniform(rng)) - 0.01 * (not is_on)
        else:
            _breed(centres, genes, one, fixed, rng)
        _switch(trial, genes[TRIAL])
        fitness = _fitness(points, trial, fixed)
        if turn < POPULATION or fitness > fitnesses[one]:
            recentre(points, trial)
            fitnesses[one] = fitness
            best = one if fitness > fitnesses[best] else best
            for k in range(most):
                genes[one, k] = genes[TRIAL, k]
                store(centres, (one, k, 0), load_wide(centres, (TRIAL, k, 0)))
    _switch(trial, genes[best])
    return Cells(centres[best], sizes, claims)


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
        scored = np.empty(min(len(members), SCORED * most), np.int64)
        for i in range(len(scored)):
            scored[i] = members[spread_index(i, len(scored), len(members))]
        fittest, own = (
            _fittest(subset(points, scored), most, fixed, generations, rng),
            subset(points, members),
        )
        cells = Cells(fittest.centres, fittest.sizes, new_cells(own, most).claims)
        assign(own, cells)
        for i in range(len(members)):
            parts[members[i]] = used + cells.claims[WINNER, i]
        used += most
    return parts
