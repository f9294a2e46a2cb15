"""Specht's probabilistic neural network: a Parzen window around each remembered mail."""

import math

import numpy as np

from idestream_core.arrays import Singles
from idestream_core.jit.kernels import helper
from idestream_core.models.classification.features.stems import SLOTS
from idestream_core.models.classification.phishing.vectors import SKETCH, Hashes, Memory, Sketches, held

SHARPNESS = 20.0  # of the window, in cosine: 1 / sigma squared
CUE_LENGTH = 0.12  # what a cue weighs in a sketch, where all the words together weigh 1
UNIT = 127  # the length of a sketch, so that each of its numbers fits a byte
WINDOW_STEP = 16  # products of sketches that share one value of the window: a thousandth of a cosine

_WINDOW = np.exp(SHARPNESS * WINDOW_STEP / UNIT**2 * np.arange(2 * UNIT**2 // WINDOW_STEP))


@helper
def make_sketch(terms: Hashes, values: Singles, cues: Singles, sums: Singles, sketch: Sketches) -> None:
    """A mail's sketch, the network's input: its cues, and its words hashed with random signs into the rest.

    `sums` is scratch.
    """
    for i in range(SKETCH):
        sums[i] = CUE_LENGTH * cues[i] if i < len(cues) else 0.0
    for i in range(len(terms)):
        sign = 1.0 if terms[i] // SLOTS % 2 else -1.0
        sums[len(cues) + terms[i] % (SKETCH - len(cues))] += sign * values[i]
    squares = 1e-12
    for i in range(SKETCH):
        squares += sums[i] * sums[i]
    for i in range(SKETCH):
        sketch[i] = round(UNIT * sums[i] / math.sqrt(squares))


@helper
def similarity(memory: Memory, kind: int, sketch: Sketches) -> float:
    """log(sum of exp(SHARPNESS * cosine)) / SHARPNESS over a class's mails: a soft maximum of the cosines."""
    total, remembered = 1.0, memory.sketches[kind]
    for place in range(held(memory, kind)):
        product = np.int16(0)  # about UNIT squared at most; so narrow a sum is three times as fast
        for i in range(SKETCH):
            product = np.int16(product + np.int16(remembered[place, i] * sketch[i]))
        total += _WINDOW[max(int(product), 0) // WINDOW_STEP]
    return math.log(total) / SHARPNESS
