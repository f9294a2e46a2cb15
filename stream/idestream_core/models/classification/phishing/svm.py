"""A linear support vector machine, learnt online by passive-aggressive steps (Crammer and others, 2006).

Training mail is narrow, so two constraints keep it from teaching what holds only there. A cue's weight
starts from its stated value and may grow but not shrink. And words, which honest companies share with
those who imitate them, can add only so much suspicion.
"""

from typing import NamedTuple

import numpy as np

from idestream_core.arrays import Singles
from idestream_core.jit.kernels import helper
from idestream_core.models.classification.features.mail import CUES
from idestream_core.models.classification.features.stems import SLOTS
from idestream_core.models.classification.phishing.vectors import Hashes

BIAS = -0.85  # fixed: the share of phishing in a training set says nothing about a mailbox
CUE_RATE = 0.01  # how fast a cue's weight moves, relative to a word's
LARGEST_STEP = 1.0  # the soft margin's C: bounds the harm of one wrong label
MOST_FROM_WORDS = 1.0  # about the bias, so that words alone can barely make a mail phishing


class Machine(NamedTuple):
    words: Singles
    cues: Singles
    least_cues: Singles

    @classmethod
    def untrained(cls) -> "Machine":
        stated = np.array([cue.weight for cue in CUES.values()], np.float32)
        return cls(np.zeros(SLOTS, np.float32), stated.copy(), stated)


@helper
def from_words(machine: Machine, terms: Hashes, values: Singles) -> float:
    total = 0.0
    for i in range(len(terms)):
        total += machine.words[terms[i] % SLOTS] * values[i]
    return min(total, MOST_FROM_WORDS)


@helper
def margin(machine: Machine, terms: Hashes, values: Singles, cues: Singles) -> float:
    total = BIAS + from_words(machine, terms, values)
    for i in range(len(cues)):
        total += machine.cues[i] * cues[i]
    return total


@helper
def fit(machine: Machine, terms: Hashes, values: Singles, cues: Singles, kind: int) -> None:
    """Take the least step that puts the mail beyond the margin on its own side."""
    side = 2 * kind - 1
    loss = 1 - side * margin(machine, terms, values, cues)
    if kind == 1:
        loss = min(loss, MOST_FROM_WORDS - from_words(machine, terms, values))
    if loss <= 0:
        return
    squares = 1.0  # the words' vector has at most unit length
    for i in range(len(cues)):
        squares += CUE_RATE * cues[i] * cues[i]
    step = side * min(LARGEST_STEP, loss / squares)
    for i in range(len(terms)):
        machine.words[terms[i] % SLOTS] += step * values[i]
    for i in range(len(cues)):
        moved, least = machine.cues[i] + CUE_RATE * step * cues[i], machine.least_cues[i]
        machine.cues[i] = max(moved, least) if least > 0 else min(moved, least)
