"""Which feature moved, when the residuals of several did: a shift in one shows in all that it predicts."""

from __future__ import annotations

import numpy as np

from idestream_core.arrays import Floats, Ints
from idestream_core.drift.detector import Alarm
from idestream_core.drift.measuring import OF_LEVELS, Baseline
from idestream_core.drift.series import LEVEL, RESIDUAL, Layout
from idestream_core.jit.simd import WIDTH


def suspects(alarm: Alarm, baseline: Baseline, layout: Layout, least: float) -> list[int]:
    """First the number whose shift alone fits all the residuals best, and then those whose own moved.

    A residual has moved if it has reached the `least` share of its limit.
    """
    moved = (alarm.excess[layout.of[RESIDUAL]] > least).nonzero()[0]
    if not len(moved):
        return []
    packs, series = moved // WIDTH, layout.numbers[[RESIDUAL, LEVEL]]
    partners = baseline.partners[OF_LEVELS, packs][baseline.weights[OF_LEVELS, packs, :, moved % WIDTH] != 0]
    is_moved = set(moved.tolist())
    numbers, scores, differences = (
        np.array(sorted({*is_moved, *partners.tolist()})),
        alarm.scores,
        alarm.differences,
    )
    precisions = scores[series] / np.where(differences[series] == 0, 1.0, differences[series])
    # Weighted least squares, over the residuals and the number's own level.
    pattern, own = _effects(baseline, numbers)[:, : series.shape[1]] * precisions[0], precisions[1, numbers]
    fits = (pattern @ scores[series[0]] + own * scores[series[1, numbers]]) ** 2
    fits /= np.maximum((pattern * pattern).sum(axis=1) + own * own, 1e-100)
    best, *others = numbers[np.argsort(-fits, kind="stable")].tolist()
    return [best, *(j for j in others if j in is_moved)]


def _effects(baseline: Baseline, numbers: Ints) -> Floats:
    """[k, number]: how far each residual moves when the kth of `numbers` alone moves by a unit."""
    partners, weights = baseline.partners[OF_LEVELS], baseline.weights[OF_LEVELS]
    table = np.zeros(
        (len(partners) * WIDTH + 1, len(partners), WIDTH)
    )  # the last row takes the unused places
    table[partners, np.arange(len(partners))[:, None]] = -weights
    moves = table[numbers].reshape(len(numbers), -1)
    moves[np.arange(len(numbers)), numbers] = 1.0
    return moves
