"""The entropy of a record's memberships, and the sum over records that gives a warning and an alarm."""

from typing import Any

import numpy as np

from idestream_core.jit.kernels import inlined

WARNING_SHARE = 0.5  # of the alarm level
STEPS = 8  # of the table, for each unit of log-odds
_SHARES = 1.0 / (1.0 + np.exp(np.arange(8 * STEPS) / STEPS))
_BITS = np.append(-_SHARES * np.log2(_SHARES) - (1.0 - _SHARES) * np.log2(1.0 - _SHARES), 0.0)
USUAL_RECORDS = 1024.0  # over which the usual entropy is averaged
SLACK = 1.5  # times the usual entropy, which a record must exceed to add to the sum
MOST_USUAL = 0.3  # bits; clusters that creep into each other must not become usual
LEAST_SLACK = 0.01  # bits a record, so that the sum drains even if the usual entropy is 0


@inlined
def choice_entropy(log_odds: float) -> float:
    """In bits, of a choice between two. Odds below even count as even."""
    step = log_odds * STEPS if log_odds > 0.0 else 0.0
    return float(_BITS[np.uint32(step if step < len(_BITS) - 1.0 else len(_BITS) - 1.0)])


@inlined
def accumulate(clock: Any, bits: float) -> None:
    """Page's cumulative sum of the entropy above its usual level. The buffer begins where it leaves 0."""
    clock.entropy += bits - SLACK * min(clock.usual_entropy, MOST_USUAL) - LEAST_SLACK
    if clock.entropy < WARNING_SHARE * clock.lowest_alarm:  # or a lasting change would become usual
        clock.usual_entropy += (bits - clock.usual_entropy) * (1.0 / USUAL_RECORDS)
    if clock.entropy <= 0:
        clock.entropy, clock.warned, clock.buffer_start, clock.buffer_written = (
            0.0,
            0,
            clock.seen,
            clock.written,
        )
