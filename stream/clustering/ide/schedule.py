"""When to search, how far back, and inside which clusters."""

from typing import Any

import numpy as np

from stream.arrays import Ints, indices
from stream.clustering.ide.memory import LIVE, Memory, count_live

FIRST_GAP = 32  # records from a change to the first review, while new clusters are still forming
FIRST_STATE_GAP = 1024  # states take longer to show what they are
LONGEST_GAP = 32_768  # reviews are only a net for what raises no alarm
LEAST_SPAN, SPAN_PER_CLUSTER = 256, 32  # records that a search needs to see the known clusters
TRAIL = 16  # times the records that a centre remembers
GROWTH = 2.0  # a review searches inside the clusters that have grown by this factor ...
STALE = 8192  # ... or by this many records
SUSPECT = 0.25  # an alarm searches inside the clusters with this share of the entropy
HIGHEST_ALARM = 16.0  # each alarm that finds nothing doubles the level, up to this factor
CALMING = 8192  # records in which a raised level halves again


def search_span(memory: Memory, alarm: bool) -> int:
    clock, live = memory.clock[0], count_live(memory)
    of_interest = 2 * (clock["seen"] - clock["buffer_start"]) if alarm else 4 * clock["review_gap"]
    if not alarm:  # a fast cluster's older records would only smear it
        pace = (memory.clusters["rate"] * memory.clusters["share"]).max(initial=0.0)
        of_interest = min(of_interest, TRAIL / max(pace, 1e-9))
    return int(max(of_interest, LEAST_SPAN, SPAN_PER_CLUSTER * live))


def pick_suspects(memory: Memory, alarm: bool) -> Ints:
    """The slots to search inside, which count as searched from now on."""
    clusters = memory.clusters
    hasty = memory.clock[0]["review_gap"] <= 4 * LEAST_SPAN and not memory.clock[0]["wandering"]
    count, searched, doubt = clusters["count"], clusters["searched"], clusters["doubt"]
    if alarm:
        # Doubt between states only means that the stream is passing from one to another.
        due = (doubt >= SUSPECT * doubt.sum()) & (not memory.clock[0]["wandering"])
    else:
        due = count >= np.minimum(GROWTH * searched, searched + STALE)
    suspects = indices(due & (clusters["status"] == LIVE))
    if not alarm:
        # A hasty review sees too little of an old cluster to clear it.
        cleared = suspects[count[suspects] < 2 * len(memory.owners)] if hasty else suspects
        searched[cleared] = count[cleared]
        clusters["searched_volume"][suspects] = clusters["volume"][suspects]
    doubt[:] = 0.0
    return suspects


def hasten_review(memory: Memory, slot: int) -> None:
    """Something is astir in a cluster: look inside it as soon as there is enough to see."""
    clock = memory.clock[0]
    if not clock["wandering"]:
        memory.clusters[slot]["searched"] = 0.0
        clock["review_gap"] = min(clock["review_gap"], LEAST_SPAN)
        clock["review_at"] = min(clock["review_at"], clock["seen"] + LEAST_SPAN)


def plan_next(clock: Any, lowest_alarm: float, alarm: bool, changed: bool) -> None:
    """Look again soon after a change, and ever more rarely while searches find nothing."""
    calming = 0.5 ** ((clock["seen"] - clock["searched_at"]) / CALMING)
    level, gap = max(clock["alarm_level"] * calming, lowest_alarm), clock["review_gap"]
    if changed:
        level, gap = (level, FIRST_STATE_GAP) if clock["wandering"] else (lowest_alarm, FIRST_GAP)
        clock["entropy"], clock["warned"] = 0.0, 0
        clock["usual_entropy"] /= 2  # what raised it has just been explained
    elif alarm:
        level = min(2 * level, HIGHEST_ALARM * lowest_alarm)
        if clock["entropy"] >= 0.75 * level:
            clock["entropy"] = 0.0
    else:
        gap = min(gap * (2 if gap < LEAST_SPAN else 4), LONGEST_GAP)
    clock["alarm_level"], clock["review_gap"], clock["searched_at"] = level, gap, clock["seen"]
    if changed or not alarm:
        clock["review_at"] = clock["seen"] + min(gap, clock["seen"])
    clock["searches"] += 1
    clock["alarms"] += alarm
