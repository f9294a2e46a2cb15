"""The map's usual error, which scores records. When errors stay well above it, the map starts anew."""

import math
from typing import Any

import numpy as np

from idestream_core.jit.kernels import helper

WINDOW = 64  # records whose errors are averaged before they are judged
GRACE = 8  # windows after an opening in which the map is still too loose to judge
LEVEL_WINDOWS = 16  # remembered by the usual error, which has to follow a map that is settling
SWING_WINDOWS = 1024  # remembered by its variability: long, so that a daily cycle is part of it
LEAST_SWING = 0.04  # on the log scale; with ALARM_SWINGS, an error must rise by about 13%
ALARM_SWINGS = 3.0  # a window this far above the usual error counts as evidence
LASTING = 4  # such windows in a row mean that the map no longer fits
CAP = 8.0  # usual errors that one record can count for, so that a glitch costs no map
RESOLUTION = 0.01  # in units; errors of repeated records approach 0, and must not make all else look huge
OUTLIER_DEVIATIONS = 5.0  # of the records' errors, above their mean

WATCH = np.dtype(
    [
        ("count", "i8"),  # records in this window
        ("errors", "f8"),  # their sum, and the sum of their squares
        ("squares", "f8"),
        ("windows", "i8"),  # since the map last opened
        ("all_windows", "i8"),
        ("error", "f8"),  # the usual quantisation error, and the usual square of it
        ("square", "f8"),
        ("swing", "f8"),  # variance of the windows' log errors
        ("evidence", "i8"),
    ]
)


@helper
def score(watch: Any, error: float) -> float:
    """The error in usual errors."""
    return float(error / (watch.error + RESOLUTION))


@helper
def is_outlier(watch: Any, error: float) -> bool:
    excess, variance = error - watch.error - RESOLUTION, watch.square - watch.error**2
    return bool(excess > 0 and excess * excess > OUTLIER_DEVIATIONS**2 * variance)


@helper
def rescale(watch: Any, squared_stretch: float) -> None:
    watch.errors *= math.sqrt(squared_stretch)
    watch.error *= math.sqrt(squared_stretch)
    watch.squares *= squared_stretch
    watch.square *= squared_stretch


@helper
def note(watch: Any, error: float) -> bool:
    """Count one record's error, and say whether the map should be laid out anew."""
    if watch.windows >= GRACE:
        error = min(error, CAP * (watch.error + RESOLUTION))
    watch.count += 1
    watch.errors += error
    watch.squares += error * error
    if watch.count < WINDOW:
        return False
    mean, square = watch.errors / WINDOW, watch.squares / WINDOW
    watch.count, watch.errors, watch.squares = 0, 0.0, 0.0
    watch.windows += 1
    if watch.windows > GRACE:
        rise = math.log((mean + RESOLUTION) / (watch.error + RESOLUTION))
        bar = ALARM_SWINGS * max(math.sqrt(watch.swing), LEAST_SWING)
        watch.evidence = watch.evidence + 1 if rise > bar else 0
        # Falls are left out, because a settling map makes its own; the rises count twice in their place.
        watch.all_windows += 1
        excess = 2.0 * min(max(rise, 0.0), bar) ** 2 - watch.swing
        watch.swing += excess / min(watch.all_windows + LEVEL_WINDOWS, SWING_WINDOWS)
    if watch.evidence == 0:
        rate = 1.0 / min(1 + watch.windows // 4, LEVEL_WINDOWS)
        watch.error += rate * (mean - watch.error)
        watch.square += rate * (square - watch.square)
    return bool(watch.evidence >= LASTING)
