"""Lasting changes in feature levels and cluster shares, judged against the stream's own variability.

Records are averaged in blocks of 256, 512, ... 32,768. At each of these time scales, the two latest blocks
are compared with five earlier ones, so no period needs to be known.
"""

import math

from idestream_core.arrays import Singles
from idestream_core.jit.kernels import helper, inlined
from idestream_core.models.clustering.ide.memory import (
    AGE,
    BUMP,
    COUNTS,
    HISTORY,
    SAMPLES,
    SCALES,
    TYPICAL,
    Memory,
    add_fitted,
)
from idestream_core.models.clustering.scaling import UNIT

BLOCK = 256
EARLIER = 5  # blocks that give the level before; one more is skipped, as the change may lie inside it
UNUSUAL = 3.75  # times the root mean square of earlier such differences
FEW_SAMPLES = 3.0  # ... and more while that rests on few of them
ABOVE_BUMPS = 1.5  # times the largest excursion that came back by itself
BUMP_FADING = 0.5 ** (1 / 2048)  # per block
LEAST_LEVEL, LEAST_SHARE = 0.3, 0.1  # smaller changes, in stream units and in share, are worth no attention
SHARE_MARGIN = 0.03  # shares are compared as log odds; this keeps 0 and 1 finite
LEAST_SAMPLES, MOST_SAMPLES = 6, 256  # differences behind the typical one


@inlined
def _stretch(value: float, is_share: bool) -> float:
    return math.log((value + SHARE_MARGIN) / (1.0 - value + SHARE_MARGIN)) if is_share else value


@inlined
def level_before(levels: Singles, channel: int) -> float:
    """The mean of the earlier blocks since the channel's last change; NaN if they are too few."""
    total = count = 0.0
    for block in range(EARLIER):
        level = levels[block, channel]
        if block + levels[AGE, channel] >= HISTORY and not math.isnan(level):
            total, count = total + level, count + 1
    return total / count if count >= 2 else math.nan


@inlined
def level_after(levels: Singles, channel: int) -> float:
    return (float(levels[HISTORY - 2, channel]) + float(levels[HISTORY - 1, channel])) / 2


@inlined
def _least(memory: Memory, channel: int) -> float:
    return LEAST_SHARE if channel >= len(memory.origin) else LEAST_LEVEL * memory.scale[UNIT, channel]


@helper
def _unusualness(levels: Singles, channel: int, before: float, is_share: bool) -> float:
    first, second = levels[HISTORY - 2, channel], levels[HISTORY - 1, channel]
    same_way = (first - before) * (second - before) > 0
    if not same_way or levels[SAMPLES, channel] < LEAST_SAMPLES:
        return 0.0
    nearer = first if abs(first - before) < abs(second - before) else second
    change = abs(_stretch(nearer, is_share) - _stretch(before, is_share))
    unusual = UNUSUAL * (1.0 + FEW_SAMPLES / levels[SAMPLES, channel])
    return change / max(max(unusual * levels[TYPICAL, channel], ABOVE_BUMPS * levels[BUMP, channel]), 1e-30)


@inlined
def surprise(memory: Memory, levels: Singles, channel: int, before: float) -> float:
    """How far both latest blocks have moved, over the least that counts as drift."""
    if abs(level_after(levels, channel) - before) > _least(memory, channel):
        return _unusualness(levels, channel, before, channel >= len(memory.origin))
    return 0.0


@inlined
def _learn_bumps(levels: Singles, channel: int, least: float, is_share: bool) -> None:
    start, end = (float(levels[0, channel]) + float(levels[1, channel])) / 2, level_after(levels, channel)
    low, high = min(levels[3, channel], levels[4, channel]), max(levels[3, channel], levels[4, channel])
    rise, fall = low - max(start, end), min(start, end) - high
    levels[BUMP, channel] *= BUMP_FADING
    if rise > least / 2 or fall > least / 2:
        peak, rim = (low, max(start, end)) if rise > 0 else (high, min(start, end))
        bump = abs(_stretch(peak, is_share) - _stretch(rim, is_share))
        levels[BUMP, channel] = max(levels[BUMP, channel], bump)


@inlined
def _learn_variability(memory: Memory, levels: Singles, channel: int, before: float) -> None:
    least, is_share = _least(memory, channel), channel >= len(memory.origin)
    if levels[SAMPLES, channel] + levels[AGE, channel] >= HISTORY:
        _learn_bumps(levels, channel, least, is_share)
    if math.isnan(before + levels[EARLIER, channel]):
        return
    difference = abs(_stretch(levels[EARLIER, channel], is_share) - _stretch(before, is_share))
    typical, samples = float(levels[TYPICAL, channel]), min(levels[SAMPLES, channel] + 1, MOST_SAMPLES)
    if samples > LEAST_SAMPLES:
        difference = min(difference, UNUSUAL * typical + least)
    levels[TYPICAL, channel] = math.sqrt(typical**2 + (difference**2 - typical**2) / samples)
    levels[SAMPLES, channel] = samples


@helper
def _average_present(memory: Memory, means: Singles, counts: Singles) -> None:
    for j in range(len(means)):
        means[j] = counts[j] = 0.0
    end = memory.clock[0].seen % len(memory.owners)
    for place in range(end - BLOCK, end):
        add_fitted(memory, place, means, counts)
    for j in range(len(means)):
        means[j] /= counts[j]


@helper
def _average_block(memory: Memory) -> None:
    """Put the latest records' means and shares last in the shortest scale. Misfits may be glitches."""
    width, means = len(memory.origin), memory.levels[0, HISTORY - 1]
    for channel in range(len(means)):
        means[channel] = 0.0
    fitted, gaps, end = 0, 0, memory.clock[0].seen % len(memory.owners)
    for place in range(end - BLOCK, end):
        if memory.owners[place] >= 0:
            fitted += 1
            means[width + memory.owners[place]] += 1.0
            values = memory.window[place]
            for j in range(width):
                means[j] += values[j]
    for channel in range(len(means)):
        gaps += math.isnan(means[channel])
        means[channel] /= fitted
    if gaps:
        _average_present(memory, means[:width], memory.levels[0, COUNTS])


@helper
def close_block(memory: Memory) -> int:
    """Add a block at each scale that completes one. Returns the shortest scale that shifted, or -1."""
    blocks, shifted = memory.clock[0].seen // BLOCK, -1
    for scale in range(SCALES):
        if blocks % (1 << scale):
            break
        levels = memory.levels[scale]
        for block in range(HISTORY - 1):
            for channel in range(levels.shape[1]):
                levels[block, channel] = levels[block + 1, channel]
        if scale == 0:
            _average_block(memory)
        for channel in range(levels.shape[1]):
            if scale:
                shorter = memory.levels[scale - 1]
                levels[HISTORY - 1, channel] = (
                    shorter[HISTORY - 2, channel] + shorter[HISTORY - 1, channel]
                ) / 2
            levels[AGE, channel] = min(levels[AGE, channel] + 1, HISTORY)
            slot = channel - len(memory.origin)
            if slot >= 0 and memory.clock[0].seen - memory.clusters[slot].last > HISTORY * BLOCK << scale:
                continue  # long gone: nothing to compare, and its absence says nothing of its variability
            before = level_before(levels, channel)
            if shifted < 0 and surprise(memory, levels, channel, before) > 1.0:
                shifted = scale
            _learn_variability(memory, levels, channel, before)
    return shifted
