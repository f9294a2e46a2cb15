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
from idestream_core.jit.kernels import hot_kernel, inlined, routine
from idestream_core.models.clustering.base import WARM_UP
from idestream_core.models.clustering.ide.mixture import CENTRE, LARGEST, Mixture, Records, rough_log
from idestream_core.models.clustering.search.points import Labels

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
    offset = WIDEST if offset > WIDEST else offset
    return -WIDEST if offset < -WIDEST else offset


@inlined
def store(offsets: Singles, x: Floats, centre: Floats) -> None:
    for j in range(len(centre)):
        offset = bounded(x[j] - centre[j])
        offsets[j] = offset if abs(x[j]) < LARGEST else np.nan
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


@routine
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


@routine
def hand_over(
    window: Window, sample: Sample, labels: Labels, slots: Ints, heirs: Ints, mixture: Mixture
) -> None:
    """Give the sample's records to their labels' slots, and each component's other records to its heir.

    A record without a label is a misfit, unless its component stays. The old components must be in place.
    """
    for i in range(len(sample.places)):
        entry = window.entries[sample.places[i]]
        entry.fits = labels[i] >= 0 or (entry.fits and heirs[entry.component] == entry.component)
        entry.component = slots[labels[i]] if labels[i] >= 0 else heirs[entry.component]
        store(window.offsets[sample.places[i]], sample.values[i], mixture.vectors[entry.component, CENTRE])
    shifts, widest = np.empty((len(heirs), mixture.vectors.shape[2]), np.float32), np.float32(WIDEST)
    for old in range(len(heirs)):
        if heirs[old] != old:
            for j in range(shifts.shape[1]):
                shifts[old, j] = bounded(
                    mixture.vectors[old, CENTRE, j] - mixture.vectors[heirs[old], CENTRE, j]
                )
    for place in range(len(window.entries)):
        old = window.entries[place].component
        if old >= 0 and heirs[old] != old:
            window.entries[place].component, offsets, shift = heirs[old], window.offsets[place], shifts[old]
            for j in range(len(shift)):
                offset = offsets[j] + shift[j]
                offset = widest if offset > widest else offset
                offsets[j] = -widest if offset < -widest else offset


@direct
@hot_kernel
def latest_rows(window: Window, written: int, table: Records, cluster: int, rows: Ints) -> int:
    """Fill `rows` from its end with those of a cluster's latest records. Returns where they begin."""
    first = len(rows)
    for age in range(1, min(written, len(window.entries)) + 1):
        entry = window.entries[(written - age) % len(window.entries)]
        if entry.fits and entry.component >= 0 and table[entry.component].cluster == cluster:
            first -= 1
            rows[first] = entry.row
            if first == 0:
                break
    return first
