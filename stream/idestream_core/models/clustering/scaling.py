"""Each feature's unit: its standard deviation over the stream, kept safe from glitches.

Deviations are clipped at a few units before they count. A lone absurd value therefore moves the unit
very little, while a state that recurs widens it a little each time until the state fits.
"""

import math

import numpy as np

from idestream_core.arrays import Floats, aligned_zeros
from idestream_core.jit.kernels import helper, inlined

Scale = Floats  # one row for each of the names below, one column per feature

UNIT = 0  # as published; 0 until the feature has changed
MEAN, VARIANCE, COUNT, LAST = 1, 2, 3, 4
STEP, CHANGES = 5, 6  # the running median of the changes from one value to the next, and their number

CLIP = 10.0  # in units; at this width, a state that holds over 1% of the records widens the unit
RARE_STEP = 4.0  # a feature that is nearly always constant moves at most this many units when it does
YOUTH = 8  # changes within which the first of them may still prove to have been a glitch
GLITCH_RATIO = 64.0  # ... namely when a later change is this much smaller
STEADY_CHANGES = 100.0  # after so many, the median step moves by 2% a change
LARGEST = 1e150  # beyond this a square overflows, so the value is no measurement
HORIZON = 65_536.0  # samples remembered: a million records, so that a long quiet run shrinks nothing
EVERY_RECORD_UNTIL = 1024  # after this many records one in 16 is enough
REPUBLISH = 1.2  # units move in steps of this ratio, so that models seldom have to follow


def new_scale(features: int) -> Scale:
    return aligned_zeros((CHANGES + 1, features), np.float64)


@helper
def is_sampled(seen: int) -> bool:
    """Whether to observe record number `seen`. Golden-ratio hashing locks on to no period in the data."""
    return bool(seen < EVERY_RECORD_UNTIL or (np.uint64(seen) * np.uint64(0x9E3779B97F4A7C15)) >> 60 == 0)


@inlined
def _squared_unit(variance: float, step: float) -> float:
    least = (step / RARE_STEP) ** 2
    return variance if variance > least else least


@helper
def _note_first_changes(scale: Scale, x: Floats) -> None:
    """Start a feature, or start it again when its first change proves to have been a glitch."""
    for j in range(len(x)):
        change = abs(x[j] - scale[LAST, j])
        if scale[CHANGES, j] >= YOUTH or not abs(x[j]) < LARGEST or (change == 0 and scale[COUNT, j]):
            continue
        if scale[COUNT, j] == 0:
            scale[MEAN, j] = scale[LAST, j] = x[j]
        elif scale[STEP, j] == 0 or change * GLITCH_RATIO < scale[STEP, j]:
            if scale[STEP, j]:
                scale[MEAN, j], scale[VARIANCE, j], scale[COUNT, j] = x[j], 0.0, 0.0
            scale[STEP, j], scale[LAST, j] = change, x[j]
            scale[CHANGES, j] += 1


@helper
def _learn(scale: Scale, x: Floats) -> None:
    """With no branch, so that it vectorises: a gap repeats the last value, and counts for nothing."""
    for j in range(len(x)):
        present = 1.0 if abs(x[j]) < LARGEST else 0.0
        last, step, variance = scale[LAST, j], scale[STEP, j], scale[VARIANCE, j]
        value = x[j] if present else last
        change = abs(value - last)
        changes, count = scale[CHANGES, j] + (1.0 if change > 0 else 0.0), scale[COUNT, j] + present
        pace = changes if changes < STEADY_CHANGES else STEADY_CHANGES
        ratio = (pace + 2.0 * (change > step)) / (pace + 2.0 * (change <= step))
        step = step * ratio if change > 0 else step
        count = count if count < HORIZON else HORIZON
        deviation, limit = value - scale[MEAN, j], CLIP * math.sqrt(_squared_unit(variance, step))
        deviation = limit if deviation > limit else -limit if deviation < -limit else deviation
        rate = 1.0 / count if present else 0.0
        scale[LAST, j], scale[STEP, j], scale[CHANGES, j], scale[COUNT, j] = value, step, changes, count
        scale[MEAN, j] += rate * deviation
        scale[VARIANCE, j] = (1.0 - rate) * (variance + rate * deviation * deviation)


@helper
def observe(scale: Scale, x: Floats, separately: bool) -> bool:
    """Learn from one record, and say whether the published units changed.

    Unless `separately`, all features share one unit, which keeps the user's own proportions.
    """
    _note_first_changes(scale, x)
    _learn(scale, x)
    shared, stale = 0.0, 0
    if not separately:
        for j in range(len(x)):
            shared += _squared_unit(scale[VARIANCE, j], scale[STEP, j]) / len(x)
    for j in range(len(x)):
        now = _squared_unit(scale[VARIANCE, j], scale[STEP, j]) if separately else shared
        published = scale[UNIT, j] ** 2
        stale += (now > published * REPUBLISH**2) | (now * REPUBLISH**2 < published)
    if not stale:
        return False
    for j in range(len(x)):
        now = _squared_unit(scale[VARIANCE, j], scale[STEP, j]) if separately else shared
        scale[UNIT, j] = math.sqrt(now)
    return True
