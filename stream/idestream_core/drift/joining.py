"""The detector's memory when features come or go. A new one gathers a history before it may raise alarms."""

from __future__ import annotations

import numpy as np

from idestream_core.arrays import Flags, Ints
from idestream_core.drift import baselines
from idestream_core.drift.kept import Kept, moved
from idestream_core.drift.loop import Memory
from idestream_core.drift.measuring import GAIN, PARTNERED, Baseline
from idestream_core.drift.sample import Sample
from idestream_core.drift.series import CLUSTER, CLUSTERS, LEVEL, RESIDUALS, Layout, padded
from idestream_core.drift.windows import JOINED, NEXT_PEAK, PEAK


def carried(old: Memory, fresh: Memory, kept: Kept) -> Memory:
    """`old` in the shape of `fresh`, and with its clock."""
    bounds = kept.layout.bounds
    held = moved(old.held, kept.features, fresh.held.shape[2], np.nan)
    held[:, :, CLUSTER:] = old.held[:, :, CLUSTER:]
    baseline = baselines.blank(padded(kept.layout.numbers.shape[1]))
    baseline.places[GAIN] = 1.0
    _copy_columns(old.baseline, baseline, kept.numbers)
    tables = moved(old.tables, kept.series, bounds[-1], 0.0)
    memory = Memory(fresh.clock, held, old.serials.copy(), old.scales.copy(), tables, baseline)
    is_new = np.ones(bounds[-1], np.bool_)
    is_new[kept.series[0]] = is_new[bounds[RESIDUALS] : bounds[CLUSTERS]] = False
    _start_history(memory, is_new)
    return memory


def open_newcomers(memory: Memory, layout: Layout, sample: Sample) -> None:
    """Take the new features' baseline from a `sample` of the records that have them."""
    is_new = np.isinf(memory.tables[:, PEAK].min(axis=0))
    numbers = is_new[layout.of[LEVEL]].nonzero()[0]
    _copy_columns(baselines.first(sample, numbers[:0]), memory.baseline, np.array([numbers, numbers]))
    _start_history(memory, is_new)


def _start_history(memory: Memory, series: Flags) -> None:
    """That of the other series must weigh so little that these catch up."""
    memory.scales["tests"] = np.minimum(memory.scales["tests"], JOINED)
    memory.tables[:, :, series] = 0.0
    memory.tables[:, PEAK, series] = memory.tables[:, NEXT_PEAK, series] = np.inf


def _copy_columns(source: Baseline, target: Baseline, numbers: Ints) -> None:
    """All that needs no partners. The rows of `numbers` are the target's and the source's."""
    target.places[:, numbers[0]] = source.places[:, numbers[1]]
    target.sizes[:PARTNERED, numbers[0]] = source.sizes[:PARTNERED, numbers[1]]
