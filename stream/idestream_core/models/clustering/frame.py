"""Scaled coordinates in single precision, for models that search hundreds of prototypes per record.

The frame follows the stream's units. Each time it moves, the model re-expresses what it has learnt.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from idestream_core.arrays import Floats, Singles
from idestream_core.jit.kernels import helper, inlined
from idestream_core.models.clustering import scaling
from idestream_core.models.clustering.scaling import Scale, observe

Frame = NDArray[Any]  # one row for each of the names below, one column per feature

# A raw value is at (value - ORIGIN) * GAIN. The origin is NaN for a feature that has had no value yet.
ORIGIN, GAIN, UNIT = 0, 1, 2
# After a move, what was at `old` is at old * STRETCH + SHIFT.
STRETCH, SHIFT = 3, 4

FAR = 1e6  # coordinates are cut off here, where their squares are still safe in single precision


def new_frame(features: int) -> Frame:
    frame = np.zeros((SHIFT + 1, features))
    frame[ORIGIN] = np.nan
    return frame


@helper
def _bounded(value: float) -> float:
    return FAR if value > FAR else -FAR if value < -FAR else value


@inlined
def place(frame: Frame, x: Floats, point: Singles) -> int:
    """Write a record's coordinates to the start of `point`, NaN where it has a gap, and count the gaps."""
    origin, gain, plain, gaps = frame[ORIGIN], frame[GAIN], 0, 0
    for j in range(len(x)):
        value = (x[j] - origin[j]) * gain[j]
        point[j] = value
        plain += abs(value) < FAR
    if plain == len(x):
        return 0
    for j in range(len(x)):
        value = _bounded((x[j] - origin[j]) * gain[j]) if abs(x[j]) < np.inf else np.nan
        point[j] = value
        gaps += math.isnan(value)
    return gaps


@helper
def follow(frame: Frame, scale: Scale, x: Floats, separately: bool) -> bool:
    """Let the units learn from a record, and say whether the frame has moved."""
    stale = observe(scale, x, separately)
    for j in range(len(x)):
        stale |= math.isnan(frame[ORIGIN, j]) and scale[scaling.COUNT, j] > 0
    if not stale:
        return False
    for j in range(len(x)):
        unit = scale[scaling.UNIT, j]
        origin = scale[scaling.MEAN, j] if scale[scaling.COUNT, j] > 0 else np.nan
        gain = 1.0 / unit if unit > 0 else 0.0
        shift = (frame[ORIGIN, j] - origin) * gain
        frame[STRETCH, j] = _bounded(frame[UNIT, j] * gain)
        frame[SHIFT, j] = 0.0 if math.isnan(shift) else shift
        frame[ORIGIN, j], frame[GAIN, j], frame[UNIT, j] = origin, gain, unit
    return True


@helper
def moved(frame: Frame, j: int, old: float) -> float:
    """Where the last move has put a coordinate of feature `j`."""
    return _bounded(old * frame[STRETCH, j] + frame[SHIFT, j])


@helper
def squared_stretch(frame: Frame) -> float:
    """By how much the last move has multiplied a typical squared distance."""
    total, count = 0.0, 0
    for stretch in frame[STRETCH]:
        if stretch > 0:
            total, count = total + math.log(stretch), count + 1
    return math.exp(2.0 * total / max(count, 1))


def to_raw(frame: Frame, points: NDArray[Any]) -> Floats:
    """Points in the user's units. A feature that has had no value yet is at 0."""
    raw: Floats = np.nan_to_num(frame[ORIGIN]) + points[..., : frame.shape[1]] * frame[UNIT]
    return raw
