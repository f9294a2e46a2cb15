"""Mails as sparse vectors of words, and the bounded memory of past mails that the SVM and the network use."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from idestream_core.arrays import Floats, Ints, Singles
from idestream_core.jit.kernels import helper
from idestream_core.models.classification.features.stems import SLOTS

Hashes = NDArray[np.uint32]
Sketches = NDArray[np.int8]  # bytes, so that the whole memory stays in the cache

LEAST_MAILS = 3  # a word seen at most twice is dropped, as in the paper
LEAST_LENGTH = 15.0  # before scaling, about twenty words': a few words cannot speak for a whole mail
SKETCH = 256  # numbers to which a mail is reduced for the network; cosines are then right to about 0.06


class Vocabulary(NamedTuple):
    mails: Floats  # one entry: how many were learnt from
    mails_with: Singles  # per slot

    @classmethod
    def empty(cls) -> "Vocabulary":
        return cls(np.zeros(1), np.zeros(SLOTS, np.float32))


class Memory(NamedTuple):
    """The latest distinct mails of each class, in a ring. The first axis is the class: 1 is phishing."""

    stored: Ints  # how many ever were
    sizes: Ints
    terms: Hashes
    cues: Singles
    sketches: Sketches

    @classmethod
    def empty(cls, capacity: int, terms: int, cues: int) -> "Memory":
        return cls(
            np.zeros(2, np.int64),
            np.zeros((2, capacity), np.int64),
            np.zeros((2, capacity, terms), np.uint32),
            np.zeros((2, capacity, cues), np.float32),
            np.zeros((2, capacity, SKETCH), np.int8),
        )


@helper
def weigh(vocabulary: Vocabulary, terms: Hashes, values: Singles) -> None:
    """Fill `values` with inverse document frequencies, which also mute stop words, at unit length."""
    squares = 0.0
    for i in range(len(terms)):
        count = vocabulary.mails_with[terms[i] % SLOTS]
        values[i] = math.log((vocabulary.mails[0] + 1) / count) if count >= LEAST_MAILS else 0.0
        squares += values[i] * values[i]
    length = max(math.sqrt(squares), LEAST_LENGTH)
    for i in range(len(terms)):
        values[i] /= length


@helper
def count_words(vocabulary: Vocabulary, terms: Hashes) -> None:
    vocabulary.mails[0] += 1
    for term in terms:
        vocabulary.mails_with[term % SLOTS] += 1


@helper
def held(memory: Memory, kind: int) -> int:
    return int(min(memory.stored[kind], memory.sizes.shape[1]))


@helper
def remember(memory: Memory, kind: int, terms: Hashes, cues: Singles, sketch: Sketches) -> None:
    place = memory.stored[kind] % memory.sizes.shape[1]
    memory.stored[kind] += 1
    memory.sizes[kind, place] = len(terms)
    for i in range(len(terms)):
        memory.terms[kind, place, i] = terms[i]
    for i in range(len(cues)):
        memory.cues[kind, place, i] = cues[i]
    for i in range(len(sketch)):
        memory.sketches[kind, place, i] = sketch[i]
