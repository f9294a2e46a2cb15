"""Each feature's unit: its standard deviation over the stream, kept safe from glitches.

Deviations are clipped at a few units before they count. A lone absurd value therefore moves the unit
very little, while a state that recurs widens it a little each time until the state fits.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream.arrays import Floats
from stream.kernels import helper

Scale = NDArray[Any]  # one FEATURE record per feature

FEATURE = np.dtype(
    [
        ("unit", "f8"),  # the published unit; 0 until the feature has changed
        ("mean", "f8"),
        ("variance", "f8"),
        ("count", "f8"),
        ("last", "f8"),
        ("step", "f8"),  # running median of the changes from one value to the next
        ("changes", "f8"),
    ]
)

CLIP = 10.0  # in units; at this width, a state that holds over 1% of the records widens the unit
RARE_STEP = 4.0  # a feature that is nearly always constant moves at most this many units when it does
YOUTH = 8  # changes within which the first of them may still prove to have been a glitch
GLITCH_RATIO = 64.0  # ... namely when a later change is this much smaller
LARGEST = 1e150  # beyond this a square overflows, so the value is no measurement
HORIZON = 65_536.0  # samples remembered: a million records, so that a long quiet run shrinks nothing
EVERY_RECORD_UNTIL = 1024  # after this many records one in 16 is enough
REPUBLISH = 1.2  # units move in steps of this ratio, so that models seldom have to follow


def new_scale(features: int) -> Scale:
    return np.zeros(features, FEATURE)


@helper
def is_sampled(seen: int) -> bool:
    """Whether to observe record number `seen`. Golden-ratio hashing locks on to no period in the data."""
    return bool(seen < EVERY_RECORD_UNTIL or (np.uint64(seen) * np.uint64(0x9E3779B97F4A7C15)) >> 60 == 0)


@helper
def _squared_unit(feature: Any) -> float:
    return float(max(feature.variance, (feature.step / RARE_STEP) ** 2))


@helper
def _learn_value(feature: Any, value: float) -> None:
    change = abs(value - feature.last)
    feature.last = value
    if feature.count == 0:
        feature.mean = value
    elif change > 0:
        feature.changes += 1
        if feature.step == 0:
            feature.step = change
        elif feature.changes <= YOUTH and change * GLITCH_RATIO < feature.step:
            feature.step, feature.mean, feature.variance, feature.count = change, value, 0.0, 0.0
        else:
            pace = 1.0 + max(2.0 / feature.changes, 0.02)
            feature.step *= pace if change > feature.step else 1.0 / pace
    feature.count = min(feature.count + 1, HORIZON)
    deviation = value - feature.mean
    limit = CLIP * CLIP * _squared_unit(feature)
    if deviation * deviation > limit:
        deviation = math.copysign(math.sqrt(limit), deviation)
    rate = 1.0 / feature.count
    feature.mean += rate * deviation
    feature.variance = (1.0 - rate) * (feature.variance + rate * deviation * deviation)


@helper
def observe(scale: Scale, x: Floats, separately: bool) -> bool:
    """Learn from one record, and say whether the published units changed.

    Unless `separately`, all features share one unit, which keeps the user's own proportions.
    """
    shared = 0.0
    for j in range(len(x)):
        if abs(x[j]) < LARGEST:
            _learn_value(scale[j], x[j])
        shared += _squared_unit(scale[j])
    shared /= len(x)
    stale = False
    for j in range(len(x)):
        now, published = _squared_unit(scale[j]) if separately else shared, scale[j].unit ** 2
        stale |= now > published * REPUBLISH**2 or now * REPUBLISH**2 < published
    if stale:
        for j in range(len(x)):
            scale[j].unit = math.sqrt(_squared_unit(scale[j]) if separately else shared)
    return stale
