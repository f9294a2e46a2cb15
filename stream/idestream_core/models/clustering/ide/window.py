"""The records that a search can see: an even sample of the stream, and every record that was in doubt.

Each is kept as its offset from its component's centre. So it is small enough for single precision, and
it moves along when the component travels.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from idestream_core.arrays import Flags, Floats, Ints, Singles
from idestream_core.jit.direct import direct
from idestream_core.jit.kernels import inlined, kernel
from idestream_core.models.clustering.base import WARM_UP
from idestream_core.models.clustering.ide.mixture import CENTRE, LARGEST, Mixture, Records, rough_log

WIDEST = 1e37  # that single precision holds
ENTRY = np.dtype([("row", "i8"), ("lot", "f4"), ("component", "i2"), ("fits", "?"), ("unused", "i1")])
PACE = 0.1  # of the log of the stride, at first; it slows as the stream grows older
SLACK = 0.5  # by which that may fall below 0, so that noise thins nothing
LEAST_SAMPLED = 300  # the stride leaves at least so many records sampled


class Window(NamedTuple):
    """Rings."""

    entries: Records  # of ENTRY; the component is -1 where there is none
    offsets: Singles
    readings: Floats  # the last WARM_UP sampled records as they came

    @classmethod
    def empty(cls, size: int, readings: Floats) -> Window:
        entries = np.zeros(size, ENTRY)
        entries["component"] = -1
        return cls(entries, np.zeros((size, readings.shape[1]), np.float32), readings)


class Sample(NamedTuple):
    """The records of one search, oldest first."""

    values: Floats
    components: Ints
    fits: Flags  # whether each fitted its component
    places: Ints  # in the window; none if they are from elsewhere


@inlined
def bounded(offset: float) -> float:
    return WIDEST if offset > WIDEST else -WIDEST if offset < -WIDEST else offset


@inlined
def store(offsets: Singles, x: Floats, centre: Floats) -> None:
    for j in range(len(centre)):
        offsets[j] = bounded(x[j] - centre[j]) if abs(x[j]) < LARGEST else np.nan
    for j in range(len(centre), len(x)):
        offsets[j] = x[j]


@inlined
def adapt_rate(clock: Any, readings: Floats, precision: Floats) -> None:
    """Sample less while a sampled record is too often nearer to the last one than to an older one."""
    nearer = 0.0
    now, last, older = (
        readings[(clock.read - 1) % WARM_UP],
        readings[(clock.read - 2) % WARM_UP],
        readings[clock.read % WARM_UP],
    )
    for j in range(len(precision)):
        lead = (last[j] - older[j]) * (2.0 * now[j] - last[j] - older[j]) * precision[j]
        nearer += lead if abs(lead) < np.inf else 0.0
    if nearer:
        step = PACE / (1.0 + clock.read / 1024) * ((nearer > 0) - clock.independence)
        longest = rough_log(min(clock.most_stride, clock.seen / LEAST_SAMPLED))
        clock.log_stride = max(min(clock.log_stride + step, longest), -SLACK)
        clock.rate = math.exp(-clock.log_stride) if clock.log_stride > 0 else 1.0


@direct
@kernel
def recall(
    window: Window, written: int, mixture: Mixture, chosen: Flags, rate: float, buffer: int, most: int
) -> Sample:
    """The latest `most` of: the chosen components' records at `rate`, and misfits in the last `buffer`."""
    size, first = len(window.entries), most
    places, place = np.empty(most, np.int64), written % size
    for age in range(min(written, size)):
        place = (place or size) - 1
        entry = window.entries[place]
        is_buffered = age < buffer and not entry.fits
        if entry.component >= 0 and (is_buffered or (chosen[entry.component] and entry.lot < rate)):
            first -= 1
            places[first] = place
            if first == 0:
                break
    count, width = most - first, window.offsets.shape[1]
    sample = Sample(
        np.empty((count, width)), np.empty(count, np.int64), np.empty(count, np.bool_), places[first:]
    )
    for i in range(count):
        entry, offsets = window.entries[sample.places[i]], window.offsets[sample.places[i]]
        values, centre = sample.values[i], mixture.vectors[entry.component, CENTRE]
        sample.components[i], sample.fits[i] = entry.component, entry.fits
        for j in range(width):
            values[j] = offsets[j]
        for j in range(len(centre)):
            values[j] += centre[j]
    return sample


@direct
@kernel
def hand_over(window: Window, sample: Sample, homes: Ints, heirs: Ints, mixture: Mixture) -> None:
    """Give the sample's records to `homes`, and each component's other records to its heir.

    A record without a home is a misfit, unless its component stays. The old components must be in place.
    """
    for i in range(len(sample.places)):
        entry = window.entries[sample.places[i]]
        entry.fits = homes[i] >= 0 or (entry.fits and heirs[entry.component] == entry.component)
        entry.component = homes[i] if homes[i] >= 0 else heirs[entry.component]
        store(window.offsets[sample.places[i]], sample.values[i], mixture.vectors[entry.component, CENTRE])
    for place in range(len(window.entries)):
        old = window.entries[place].component
        if old >= 0 and heirs[old] != old:
            window.entries[place].component = heirs[old]
            offsets, centre, new_centre = (
                window.offsets[place],
                mixture.vectors[old, CENTRE],
                mixture.vectors[heirs[old], CENTRE],
            )
            for j in range(len(centre)):
                offsets[j] = bounded(offsets[j] + (centre[j] - new_centre[j]))
