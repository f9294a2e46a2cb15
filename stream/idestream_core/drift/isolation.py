"""Which feature moved, when the residuals of several did: a shift in one shows in all that it predicts."""

from __future__ import annotations

import numpy as np

from idestream_core.arrays import Floats, Ints
from idestream_core.drift.baselines import partners_of
from idestream_core.drift.detector import NAMING, Alarm
from idestream_core.drift.measuring import OF_LEVELS, Baseline
from idestream_core.drift.series import LEVEL, RESIDUAL, Layout


def suspects(alarm: Alarm, baseline: Baseline, layout: Layout) -> list[int]:
    """First the number whose shift alone fits all the residuals best, and then those whose own moved."""
    moved = (alarm.excess[layout.numbers[RESIDUAL]] > NAMING).nonzero()[0].tolist()
    if not moved:
        return []
    series = layout.numbers[[RESIDUAL, LEVEL]]
    partners = (other for j in moved for other in partners_of(baseline, j, OF_LEVELS)[0].tolist())
    numbers, scores, differences = np.array(sorted({*moved, *partners})), alarm.scores, alarm.differences
    precisions = scores[series] / np.where(differences[series] == 0, 1.0, differences[series])
    # Weighted least squares, over the residuals and the number's own level.
    pattern, own = _effects(baseline, numbers)[:, : series.shape[1]] * precisions[0], precisions[1, numbers]
    fits = (pattern @ scores[series[0]] + own * scores[series[1, numbers]]) ** 2
    fits /= np.maximum((pattern * pattern).sum(axis=1) + own * own, 1e-100)
    best, *others = numbers[np.argsort(-fits, kind="stable")].tolist()
    return [best, *(j for j in others if j in moved)]


def _effects(baseline: Baseline, numbers: Ints) -> Floats:
    """[k, number]: how far each residual moves when the kth of `numbers` alone moves by a unit."""
    is_partner = baseline.partners[OF_LEVELS] == numbers[:, None, None]
    moves: Floats = -(is_partner[:, :, None, :] @ baseline.weights[OF_LEVELS]).reshape(len(numbers), -1)
    moves[np.arange(len(numbers)), numbers] = 1.0
    return moves
