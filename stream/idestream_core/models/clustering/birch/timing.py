"""When the leaves are searched: on a run of outliers, when a cluster has changed, and now and then.

On a stream that never calms down, searches would take all the time and only chase its whims. So each
search adds to a fatigue, which makes the next one wait for more evidence, and which calm takes away.
"""

from typing import Any

import numpy as np

from idestream_core.arrays import Flags
from idestream_core.jit.kernels import helper, hot_kernel, kernel
from idestream_core.models.clustering.birch.macro import LEAST_PULSE
from idestream_core.models.clustering.birch.tree import Records

# What the caller of the loop must attend to, as bits.
ROOM, PRUNING, RETIREMENT, STRAYS, GROWN, SWOLLEN, SEARCH = (1 << bit for bit in range(7))
ANY_SEARCH = STRAYS | GROWN | SWOLLEN | SEARCH

SHORTEST_PERIOD, LONGEST_PERIOD = 64, 1024  # records between upkeeps: short after a search, then doubling
SEARCH_GROWTH, LONGEST_WAIT = 4, 131_072  # all clusters are searched each time the stream has grown this much
STRAY_EVIDENCE = 40.0  # outliers beyond their usual rate: enough to show a few new clusters
MOST_EVIDENCE = 640.0  # however tired, so that a real change is never missed for long
USUAL_MARGIN, LEAST_RATE = 2.0, 0.005  # make the rate of outliers that counts as usual from the rate seen
RATE_MEMORY = 8192.0  # records
MATURE = 100.0  # weight beyond which a cluster was judged on enough records
GROWTH = 3.0  # of a younger cluster's weight, after which it is searched again
SWELLING = 1.5  # of any cluster's mean squared radius, likewise
FREE_SEARCHES = 2.0  # one change takes a few searches, which should not tire
REST, SLOW_REST = 0.7, 0.995  # share of the fatigue left by a long period that was calm, and by any other

TIMING = np.dtype(
    [
        ("last_upkeep", "i8"),
        ("next_upkeep", "i8"),
        ("next_review", "i8"),
        ("next_swollen", "i8"),
        ("next_search", "i8"),
        ("swollen_wait", "i8"),  # doubles: on some streams a cluster is always swelling
        ("fatigue", "f8"),
        ("outliers", "f8"),  # since the last upkeep
        ("outlier_rate", "f8"),
        ("evidence", "f8"),
        ("evidence_since", "i8"),
        ("evidence_needed", "f8"),
    ]
)


@helper
def note_record(timing: Any, seen: int, is_outlier: bool) -> int:
    """Keep a cumulative sum of the outliers beyond their usual rate, and say what is due."""
    timing.outliers += is_outlier
    timing.evidence += is_outlier - min(USUAL_MARGIN * timing.outlier_rate + LEAST_RATE, 0.5)
    if timing.evidence <= 0:
        timing.evidence, timing.evidence_since = 0.0, seen
    return STRAYS if timing.evidence >= timing.evidence_needed else 0


@helper
def _has_grown(cluster: Any) -> bool:
    return bool(cluster.searched_weight < MATURE and cluster.weight > GROWTH * cluster.searched_weight)


@helper
def _has_swollen(cluster: Any) -> bool:
    return bool(cluster.square > SWELLING * cluster.searched_square)


@helper
def _tiredness(timing: Any) -> float:
    tiredness: float = 2.0 ** max(timing.fatigue - FREE_SEARCHES, 0.0)
    timing.evidence_needed = min(STRAY_EVIDENCE * tiredness**0.5, MOST_EVIDENCE)
    return tiredness


@helper
def note_upkeep(timing: Any, seen: int, table: Records) -> int:
    period, due = seen - timing.last_upkeep, SEARCH if seen >= timing.next_search else 0
    for cluster in table:
        due |= GROWN if _has_grown(cluster) and seen >= timing.next_review else 0
        due |= (
            SWOLLEN if _has_swollen(cluster) and seen >= max(timing.next_review, timing.next_swollen) else 0
        )
        due |= RETIREMENT if cluster.pulse < LEAST_PULSE and len(table) > 1 else 0
    is_calm = timing.outliers <= LEAST_RATE * period
    timing.fatigue *= (REST if is_calm else SLOW_REST) ** (period / LONGEST_PERIOD)
    _tiredness(timing)
    timing.outlier_rate += (timing.outliers - timing.outlier_rate * period) / RATE_MEMORY
    timing.outliers, timing.last_upkeep = 0.0, seen
    timing.next_upkeep = seen + min(2 * period, LONGEST_PERIOD)
    return due


@hot_kernel
def note_search(timings: Records, seen: int, due: int) -> None:
    timing = timings[0]
    if due & SEARCH:
        timing.next_search = min(SEARCH_GROWTH * seen, seen + LONGEST_WAIT)
    else:
        timing.fatigue += 1.0
    if due & SWOLLEN:
        timing.swollen_wait = min(2 * timing.swollen_wait + LONGEST_PERIOD, LONGEST_WAIT // 4)
        timing.next_swollen = seen + timing.swollen_wait
    timing.next_review = seen + int(min(SHORTEST_PERIOD * _tiredness(timing) ** 2, LONGEST_WAIT))
    timing.next_upkeep = seen + SHORTEST_PERIOD
    timing.evidence, timing.evidence_since = 0.0, seen


@kernel
def suspects(table: Records, due: int) -> Flags:
    """The clusters to look into."""
    flags = np.empty(len(table), np.bool_)
    for index in range(len(table)):
        has_changed = _has_grown(table[index]) or _has_swollen(table[index])
        flags[index] = due & SEARCH or (due & (GROWN | SWOLLEN) and has_changed)
    return flags
