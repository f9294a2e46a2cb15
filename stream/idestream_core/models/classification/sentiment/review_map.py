"""The map of reviews and its nodes' votes. Labels never move a node."""

import math
from typing import NamedTuple

import numpy as np

from idestream_core.arrays import Floats, Ints, Singles
from idestream_core.jit.kernels import helper, kernel
from idestream_core.models.classification.features.stems import SPACE, Text
from idestream_core.models.classification.sentiment.tallies import NAME_BYTES, Tallies, fade, tally
from idestream_core.models.classification.sentiment.terms import (
    GROUPS,
    MAX_TERMS,
    Counts,
    Found,
    count_terms,
    find_terms,
    vectorise,
)
from idestream_core.models.clustering.som.lattice import Lattice, best_unit, collect, pull

BLOCK = 16  # reviews between two pulls of the map
MEMORY = 20_000  # reviews that the settled map and its votes remember
EARLY_MEMORY = 0.5  # until then, as a share of all so far: early vectors rest on poor term weights
LAST_RADIUS = 1.5  # nodes; a stiff map follows the main directions and not the hashing's accidents
RADIUS_REVIEWS = 300  # reviews over which the radius falls from a third of the map
VOTE_RADIUS = 1.0  # nodes; neighbours share votes, since a small class has less than one for each node
VOTE_REACH = 3
_NEARNESS = np.exp(-0.5 * (np.arange(VOTE_REACH + 1) / VOTE_RADIUS) ** 2)
NAMED_WEIGHT = 0.4  # weight from which a term is worth naming; function words stay below it
NEGLIGIBLE = 1e-6  # a count that has faded to this is gone
_NOT = np.frombuffer(b"not ", np.uint8)


class ReviewMap(NamedTuple):
    counts: Counts
    lattice: Lattice
    learned: Ints  # one entry
    votes: Floats  # class x node, faded
    voters: Floats  # per class, faded alike
    hits: Floats
    terms: Tallies
    products: Tallies

    @classmethod
    def empty(cls, height: int, width: int, seed: int) -> "ReviewMap":
        nodes, lattice = height * width, Lattice.empty(height, width, 2 * GROUPS)
        lattice.weights[:] = np.random.default_rng(seed % 2**64).random(lattice.weights.shape) / GROUPS
        tallies = Tallies.empty(nodes), Tallies.empty(nodes)
        votes = np.zeros((2, nodes)), np.zeros(2), np.zeros(nodes)
        return cls(Counts.empty(), lattice, np.zeros(1, np.int64), *votes, *tallies)


@kernel
def positive_shares(known: ReviewMap) -> Floats:
    """Per node, the positive share of its votes, with both classes given equal weight. NaN without votes."""
    shares = np.empty(len(known.hits))
    for node in range(len(shares)):
        shares[node] = _positive_share(known, node)
    return shares


@helper
def _positive_share(known: ReviewMap, node: int) -> float:
    negative = known.votes[0, node] / max(known.voters[0], NEGLIGIBLE)
    positive = known.votes[1, node] / max(known.voters[1], NEGLIGIBLE)
    return float(positive / (negative + positive))


@kernel
def read_reviews(
    known: ReviewMap, found: Found, text: Text, ends: Ints, products: Text, kinds: Ints
) -> tuple[Ints, Floats]:
    """Each review's node and that node's positive share, before learning its kind (0, 1, or -1 for none)."""
    nodes, shares = np.empty(len(ends), np.int64), np.empty(len(ends))
    x, polarities = np.empty(2 * GROUPS, np.float32), np.empty(MAX_TERMS, np.float32)
    name = np.empty(NAME_BYTES, np.uint8)
    for review, kind in enumerate(kinds):
        words = text[ends[review - 1] if review else 0 : ends[review]]
        slots = found.slots[: find_terms(words, found)]
        vectorise(known.counts, slots, x, polarities)
        node = nodes[review] = best_unit(known.lattice, x)
        shares[review] = _positive_share(known, node)
        if kind < 0:
            continue
        count_terms(known.counts, slots, kind)
        _vote(known, node, kind)
        if _spell_leading_term(words, found, polarities[: len(slots)], shares[review] > 0.5, name):
            tally(known.terms, node, name)
        if products[review, 0]:
            tally(known.products, node, products[review])
        collect(known.lattice, x, node, 1.0)
        known.learned[0] += 1
        if known.learned[0] % BLOCK == 0:
            _update_map(known)
    return nodes, shares


@helper
def _vote(known: ReviewMap, node: int, kind: int) -> None:
    height = len(known.lattice.sums)
    width = len(known.hits) // height
    row, column = divmod(node, width)
    for r in range(max(row - VOTE_REACH, 0), min(row + VOTE_REACH + 1, height)):
        for c in range(max(column - VOTE_REACH, 0), min(column + VOTE_REACH + 1, width)):
            known.votes[kind, r * width + c] += _NEARNESS[abs(r - row)] * _NEARNESS[abs(c - column)]
    known.voters[kind] += 1
    known.hits[node] += 1


@helper
def _update_map(known: ReviewMap) -> None:
    learned, first_radius = known.learned[0], math.sqrt(len(known.hits)) / 3
    rate = BLOCK / min(MEMORY, BLOCK + EARLY_MEMORY * learned)
    pull(known.lattice, LAST_RADIUS + first_radius * math.exp(-learned / RADIUS_REVIEWS), rate)
    for node in range(len(known.hits)):
        known.hits[node] = _faded(known.hits[node], rate)
        for kind in range(2):
            known.votes[kind, node] = _faded(known.votes[kind, node], rate)
    for kind in range(2):
        known.voters[kind] = _faded(known.voters[kind], rate)
    fade(known.terms, 1 - rate)
    fade(known.products, 1 - rate)


@helper
def _faded(count: float, rate: float) -> float:
    return count * (1 - rate) if count > NEGLIGIBLE else 0.0


@helper
def _spell_leading_term(words: Text, found: Found, polarities: Singles, positive: bool, name: Text) -> bool:
    """Write the term that speaks most for the node's sentiment into `name`, if there is one."""
    side, leading = 1 if positive else -1, 0
    for term in range(len(polarities)):
        leading = term if side * polarities[term] > side * polarities[leading] else leading
    if not len(polarities) or side * polarities[leading] < NAMED_WEIGHT:
        return False
    prefix, at = len(_NOT) if found.negated[leading] else 0, found.starts[leading]
    for i in range(NAME_BYTES):
        inside = i >= prefix and at < len(words) and words[at] != SPACE
        name[i] = _NOT[i] if i < prefix else words[at] if inside else 0
        at += inside
    return True
