"""Lasting changes in feature levels and cluster shares, judged against the stream's own variability.

Records are averaged in blocks of 256, 512, ... 32,768. At each of these time scales, the two latest blocks
are compared with five earlier ones, so no period needs to be known.
"""

import math

from stream.arrays import Floats
from stream.clustering.ide.memory import AGE, BUMP, HISTORY, SAMPLES, SCALES, TYPICAL, Memory
from stream.direct import direct
from stream.kernels import helper, hot_kernel

BLOCK = 256
EARLIER = 5  # blocks that give the level before; one more is skipped, as the change may lie inside it
UNUSUAL = 3.75  # times the root mean square of earlier such differences
FEW_SAMPLES = 3.0  # ... and more while that rests on few of them
ABOVE_BUMPS = 1.5  # times the largest excursion that came back by itself
BUMP_FADING = 0.5 ** (1 / 2048)  # per block
LEAST_LEVEL, LEAST_SHARE = 0.3, 0.1  # smaller changes, in stream units and in share, are worth no attention
SHARE_MARGIN = 0.03  # shares are compared as log odds; this keeps 0 and 1 finite
LEAST_SAMPLES, MOST_SAMPLES = 6, 256  # differences behind the typical one


@helper
def _stretch(value: float, is_share: bool) -> float:
    return math.log((value + SHARE_MARGIN) / (1.0 - value + SHARE_MARGIN)) if is_share else value


@helper
def _before(memory: Memory, scale: int, channel: int) -> float:
    """The mean of the earlier blocks since the channel's last change; NaN if they are too few."""
    levels = memory.levels[scale]
    total = count = 0.0
    for block in range(max(HISTORY - int(levels[AGE, channel]), 0), EARLIER):
        if not math.isnan(levels[block, channel]):
            total, count = total + levels[block, channel], count + 1
    return total / count if count >= 2 else math.nan


@helper
def _least(memory: Memory, channel: int) -> float:
    return LEAST_SHARE if channel >= len(memory.scale) else LEAST_LEVEL * memory.scale[channel].unit


@helper
def _surprise(memory: Memory, scale: int, channel: int) -> float:
    """How far both latest blocks have moved, over the least that counts as drift."""
    levels, before = memory.levels[scale], _before(memory, scale, channel)
    first, second = levels[HISTORY - 2, channel], levels[HISTORY - 1, channel]
    same_way = (first - before) * (second - before) > 0
    if not same_way or levels[SAMPLES, channel] < LEAST_SAMPLES:
        return 0.0
    if abs((first + second) / 2 - before) <= _least(memory, channel):
        return 0.0
    is_share = channel >= len(memory.scale)
    nearer = first if abs(first - before) < abs(second - before) else second
    change = abs(_stretch(nearer, is_share) - _stretch(before, is_share))
    unusual = UNUSUAL * (1.0 + FEW_SAMPLES / levels[SAMPLES, channel])
    return change / max(unusual * levels[TYPICAL, channel], ABOVE_BUMPS * levels[BUMP, channel], 1e-30)


@helper
def _learn_variability(memory: Memory, scale: int, channel: int) -> None:
    levels, is_share = memory.levels[scale], channel >= len(memory.scale)
    if levels[SAMPLES, channel] + levels[AGE, channel] >= HISTORY:
        start = (levels[0, channel] + levels[1, channel]) / 2
        end = (levels[HISTORY - 2, channel] + levels[HISTORY - 1, channel]) / 2
        low, high = min(levels[3, channel], levels[4, channel]), max(levels[3, channel], levels[4, channel])
        rose = low > max(start, end)
        peak, rim = (low, max(start, end)) if rose else (high, min(start, end))
        levels[BUMP, channel] *= BUMP_FADING
        if (rose or high < rim) and abs(peak - rim) > _least(memory, channel) / 2:
            bump = abs(_stretch(peak, is_share) - _stretch(rim, is_share))
            levels[BUMP, channel] = max(levels[BUMP, channel], bump)
    before = _before(memory, scale, channel)
    if math.isnan(before + levels[EARLIER, channel]):
        return
    difference = abs(_stretch(levels[EARLIER, channel], is_share) - _stretch(before, is_share))
    typical, samples = float(levels[TYPICAL, channel]), min(levels[SAMPLES, channel] + 1, MOST_SAMPLES)
    if samples > LEAST_SAMPLES:
        difference = min(difference, UNUSUAL * typical + _least(memory, channel))
    levels[TYPICAL, channel] = math.sqrt(typical**2 + (difference**2 - typical**2) / samples)
    levels[SAMPLES, channel] = samples


@helper
def _average_block(memory: Memory) -> None:
    """Put the latest records' means and shares last in the shortest scale. Misfits may be glitches."""
    width, means = len(memory.scale), memory.levels[0, HISTORY - 1]
    for channel in range(len(means)):
        means[channel] = 0.0
    fitted, end = 0, memory.clock[0].seen % len(memory.owners)
    for place in range(end - BLOCK, end):
        if memory.owners[place] >= 0:
            fitted += 1
            means[width + memory.owners[place]] += 1.0
            values = memory.window[place]
            for j in range(width):
                means[j] += values[j]
    for channel in range(len(means)):
        if channel < width and math.isnan(means[channel]):
            total = count = 0.0
            for place in range(end - BLOCK, end):
                if memory.owners[place] >= 0 and not math.isnan(memory.window[place, channel]):
                    total, count = total + memory.window[place, channel], count + 1
            means[channel] = total / count
        else:
            means[channel] /= fitted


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
            slot = channel - len(memory.scale)
            if slot >= 0 and memory.clock[0].seen - memory.clusters[slot].last > HISTORY * BLOCK << scale:
                continue  # long gone: nothing to compare, and its absence says nothing of its variability
            if shifted < 0 and _surprise(memory, scale, channel) > 1.0:
                shifted = scale
            _learn_variability(memory, scale, channel)
    return shifted


@direct
@hot_kernel
def describe_shift(memory: Memory, scale: int, surprise: Floats, before: Floats) -> None:
    """Fill in, for each channel, how surprising its latest blocks are and where it was before."""
    for channel in range(len(surprise)):
        surprise[channel], before[channel] = (
            _surprise(memory, scale, channel),
            _before(memory, scale, channel),
        )
