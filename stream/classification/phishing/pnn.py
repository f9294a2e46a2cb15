"""Specht's probabilistic neural network: a Parzen window around each remembered mail."""

import math

import numpy as np

from stream.classification.phishing.vectors import SKETCH, SLOTS, Hashes, Memory, Singles, held
from stream.kernels import helper

SHARPNESS = 20.0  # of the window, in cosine: 1 / sigma squared
CUE_LENGTH = 0.12  # what a cue weighs in a pattern, where all the words together weigh 1


@helper
def fold(terms: Hashes, values: Singles, cues: Singles, sketch: Singles) -> None:
    """A mail's pattern at unit length: its cues, and its words hashed with random signs into the rest."""
    for i in range(SKETCH):
        sketch[i] = CUE_LENGTH * cues[i] if i < len(cues) else 0.0
    for i in range(len(terms)):
        sign = 1.0 if terms[i] // SLOTS % 2 else -1.0
        sketch[len(cues) + terms[i] % (SKETCH - len(cues))] += sign * values[i]
    length = math.sqrt(_dot(sketch, sketch))
    for i in range(SKETCH if length else 0):
        sketch[i] /= length


@helper
def _dot(a: Singles, b: Singles) -> float:
    total = np.float32(0.0)
    for i in range(len(a)):
        total += a[i] * b[i]
    return float(total)


@helper
def likeness(memory: Memory, kind: int, sketch: Singles) -> float:
    """The log of a class's summed windows, put as the cosine of one mail that would give as much."""
    total = 1.0
    for place in range(held(memory, kind)):
        total += math.exp(SHARPNESS * _dot(memory.sketches[kind, place], sketch))
    return math.log(total) / SHARPNESS
