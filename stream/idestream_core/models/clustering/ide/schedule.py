"""When to search, how far back, and inside which clusters."""

from typing import Any

from idestream_core.arrays import Ints
from idestream_core.jit.kernels import helper
from idestream_core.models.clustering.ide.memory import LIVE, Memory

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


@helper
def search_span(memory: Memory, alarm: bool) -> int:
    clock, live, pace = memory.clock[0], 0, 1e-9
    for cluster in memory.clusters:
        live, pace = live + (cluster.status == LIVE), max(pace, cluster.rate * cluster.share)
    # In a review, a fast cluster's older records would only smear it.
    of_interest = (
        2 * (clock.seen - clock.buffer_start) if alarm else min(4 * clock.review_gap, int(TRAIL / pace))
    )
    wanted = max(of_interest, max(LEAST_SPAN, SPAN_PER_CLUSTER * live))
    return int(min(wanted, min(clock.seen, len(memory.owners))))


@helper
def pick_suspects(memory: Memory, alarm: bool, suspects: Ints) -> int:
    """List the slots to search inside, which count as searched from now on. Returns how many they are."""
    clock, doubt, count = memory.clock[0], 0.0, 0
    hasty = clock.review_gap <= 4 * LEAST_SPAN and not clock.wandering
    for cluster in memory.clusters:
        doubt += cluster.doubt
    for slot in range(len(memory.clusters)):
        cluster = memory.clusters[slot]
        if alarm:  # doubt between states only means that the stream is passing from one to another
            due = cluster.doubt >= SUSPECT * doubt and not clock.wandering
        else:
            due = cluster.count >= min(GROWTH * cluster.searched, cluster.searched + STALE)
        cluster.doubt = 0.0
        if not due or cluster.status != LIVE:
            continue
        suspects[count], count = slot, count + 1
        if not alarm:
            cluster.searched_volume = cluster.volume
            if not hasty or cluster.count < 2 * len(memory.owners):  # haste sees too little of an old cluster
                cluster.searched = cluster.count
    return count


def hasten_review(memory: Memory, slot: int) -> None:
    """Something is astir in a cluster: look inside it as soon as there is enough to see."""
    clock = memory.clock[0]
    if not clock["wandering"]:
        memory.clusters[slot]["searched"] = 0.0
        clock["review_gap"] = min(clock["review_gap"], LEAST_SPAN)
        clock["review_at"] = min(clock["review_at"], clock["seen"] + LEAST_SPAN)


@helper
def plan_next(clock: Any, alarm: bool, changed: bool) -> None:
    """Look again soon after a change, and ever more rarely while searches find nothing."""
    calming = 0.5 ** ((clock.seen - clock.searched_at) / CALMING)
    level, gap = max(clock.alarm_level * calming, clock.lowest_alarm), clock.review_gap
    if changed:
        level, gap = (level, FIRST_STATE_GAP) if clock.wandering else (clock.lowest_alarm, FIRST_GAP)
        clock.entropy, clock.warned = 0.0, 0
        clock.usual_entropy /= 2  # what raised it has just been explained
    elif alarm:
        level = min(2 * level, HIGHEST_ALARM * clock.lowest_alarm)
        if clock.entropy >= 0.75 * level:
            clock.entropy = 0.0
    else:
        gap = min(gap * (2 if gap < LEAST_SPAN else 4), LONGEST_GAP)
    clock.alarm_level, clock.review_gap, clock.searched_at = level, gap, clock.seen
    if changed or not alarm:
        clock.review_at = clock.seen + min(gap, clock.seen)
    clock.searches += 1
    clock.alarms += alarm
