"""The drift signal: the entropy of each record's memberships, summed while it is above its usual level."""

import math
from typing import Any

from idestream_core.jit.kernels import inlined

DOUBTFUL, MISFIT = 2.5, 4.0  # scores between which "none of these" grows from 0 to the whole membership
CLEAR_LEAD = 12.0  # in -2 log likelihood; beyond this the runner-up's membership is below 0.3%
WARNING_SHARE = 0.5  # of the alarm level
TOLERANCE = 1.5  # entropy counts above this multiple of its usual level ...
SLACK = 0.005  # ... plus this, so that a cluster with 1% of the records still raises an alarm
USUAL_RATE = 1 / 2048  # how fast the usual level follows
PENDING_RATE = USUAL_RATE / 4  # ... before a warning, or a small cluster's trickle would become usual first


@inlined
def membership_entropy(lead: float, score: float) -> float:
    """Shannon entropy, from 0 to 1, of belonging to the nearest cluster, the next, or none of these.

    `lead` is how much better the nearest fits than the next. A record that fits no cluster says
    nothing about where it belongs, so that part of its membership is spread over all three.
    """
    if score <= DOUBTFUL and lead >= CLEAR_LEAD:
        return 0.0
    if score >= MISFIT:
        return 1.0
    none = max(score - DOUBTFUL, 0.0) / (MISFIT - DOUBTFUL) / 3.0
    runner_up = none + (1.0 - 3.0 * none) / (1.0 + math.exp(min(lead, CLEAR_LEAD) / 2.0))
    nearest = 1.0 - runner_up - none
    entropy = -nearest * math.log(nearest) - runner_up * math.log(runner_up)
    if none > 0:
        entropy -= none * math.log(none)
    return entropy / math.log(3.0)


@inlined
def accumulate(clock: Any, entropy: float) -> None:
    """Page's cumulative sum. The buffer opens when the sum leaves zero, which dates the change."""
    if clock.entropy == 0.0:
        clock.buffer_start, clock.warned = clock.seen, 0
    clock.entropy = max(clock.entropy + entropy - TOLERANCE * clock.usual_entropy - SLACK, 0.0)
    pending = clock.entropy > 0.0 and not (clock.warned or clock.wandering)
    clock.usual_entropy += (PENDING_RATE if pending else USUAL_RATE) * (entropy - clock.usual_entropy)
