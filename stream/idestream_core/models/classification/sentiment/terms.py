"""Online weighting and selection of terms, which turn a review into the vector that the map sees.

A term is a word's stem, told apart when it follows a negation. It is selected once its counts in
negative and positive reviews differ by more than chance, and weighted by the log of their ratio. Its
polarity is the class in which it is commoner. Each polarity has half of the vector's dimensions, and a
selected term adds its weight to those of them that its hash picks.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from idestream_core.arrays import Floats, Ints, Singles
from idestream_core.jit.kernels import helper
from idestream_core.models.classification.features.stems import SLOTS, Text, next_word, stem_number, term_hash
from idestream_core.models.classification.features.words import STEM

GROUPS = 8  # dimensions for each polarity: at most the 17 bits of a slot
PRIOR_REVIEWS = 25.0  # imagined reviews without a polarity, which keep a rare term's weight small
LEAST_EVIDENCE = 0.5  # standard errors; stricter selection loses the many rare, telling words
LEAST_LENGTH = 2.0  # added to a vector's length, so that one weak term does not fill it
USUAL_TERMS = 40.0  # in a review
MOST_COUNTS = 4e6  # about 100,000 reviews'; then all are halved, so that a term can change its meaning
MAX_TERMS = 1024  # distinct ones in a review
NEGATED_WORDS = 3  # "not all that good"

_NEGATED = 1 << 8 * STEM
# "t" is what is left of "n't".
_NEGATIONS = tuple(
    stem_number(word) for word in b"not no never t dont didnt doesnt cannot nothing without".split()
)


class Counts(NamedTuple):
    total: Floats  # over all terms: negative, positive. Not of reviews, since complaints are longer
    of_term: Singles  # slot x class

    @classmethod
    def empty(cls) -> "Counts":
        return cls(np.zeros(2), np.zeros((SLOTS, 2), np.float32))


class Found(NamedTuple):
    """Scratch: the distinct terms of one review."""

    slots: Ints
    starts: Ints  # where each one's word begins in the text
    negated: NDArray[np.bool_]
    listed: NDArray[np.bool_]  # per slot; all false between reviews

    @classmethod
    def empty(cls) -> "Found":
        slots, starts = np.zeros((2, MAX_TERMS), np.int64)
        return cls(slots, starts, np.zeros(MAX_TERMS, bool), np.zeros(SLOTS, bool))


@helper
def find_terms(text: Text, found: Found) -> int:
    """List the terms of a text that `words.letters` made, and count them."""
    count = negating = 0
    stem, start, end = next_word(text, 0)
    while stem and count < MAX_TERMS:
        slot = term_hash(stem | _NEGATED if negating else stem) % SLOTS
        if not found.listed[slot]:
            found.listed[slot] = True
            found.slots[count], found.starts[count], found.negated[count] = slot, start, negating > 0
            count += 1
        negating = NEGATED_WORDS if stem in _NEGATIONS else max(negating - 1, 0)
        stem, start, end = next_word(text, end)
    for term in range(count):
        found.listed[found.slots[term]] = False
    return count


@helper
def vectorise(counts: Counts, slots: Ints, x: Singles, polarities: Singles) -> None:
    """Fill `x`, and each term's signed weight, which is 0 unless it is selected."""
    for j in range(len(x)):
        x[j] = 0.0
    share = (counts.total[1] + 1) / (counts.total[0] + counts.total[1] + 2)
    length = LEAST_LENGTH
    for term, slot in enumerate(slots):
        negative, positive = counts.of_term[slot, 0], counts.of_term[slot, 1]
        seen = negative + positive
        excess = (positive - seen * share) / math.sqrt(max(seen, 1.0) * share * (1 - share))
        polarities[term] = 0.0
        if abs(excess) > LEAST_EVIDENCE:
            ratio = (positive / share + PRIOR_REVIEWS) / (negative / (1 - share) + PRIOR_REVIEWS)
            weight = abs(math.log(ratio))
            for group in range(GROUPS):
                x[GROUPS * (excess > 0) + group] += weight * (slot >> group & 1)
            length += weight
            polarities[term] = math.copysign(weight, excess)
    for j in range(len(x)):
        x[j] /= length


@helper
def count_terms(counts: Counts, slots: Ints, kind: int) -> None:
    amount = math.sqrt(USUAL_TERMS / (len(slots) + USUAL_TERMS / 3))  # a word tells more in a short review
    counts.total[kind] += amount * len(slots)
    for slot in slots:
        counts.of_term[slot, kind] += amount
    if counts.total[0] + counts.total[1] >= MOST_COUNTS:
        for side in range(2):
            counts.total[side] /= 2
            for slot in range(SLOTS):
                counts.of_term[slot, side] /= 2
