"""Which records a search looks at."""

import numpy as np

from idestream_core.arrays import Flags
from idestream_core.jit.direct import direct
from idestream_core.jit.kernels import helper, kernel
from idestream_core.models.clustering.ide.loop import RECENT, Memory
from idestream_core.models.clustering.ide.mixture import FREE, LIVE, gap_between
from idestream_core.models.clustering.ide.window import Sample, recall

ACCOMPLICE = 0.2  # of the worst component's blame, from which another of its cluster is searched with it


@helper
def _need(memory: Memory, k: int, is_alarm: bool) -> float:
    component = memory.mixture.table[k]
    if component.status == FREE:
        return 0.0
    if is_alarm:
        return component.blame if component.blamed > memory.clock[0].buffer_start else 0.0
    return 1.0 if component.count >= component.due else 0.0


@helper
def _choose(memory: Memory, is_alarm: bool, chosen: Flags) -> tuple[int, int]:
    """Flag the component that caused an alarm or has grown, its accomplices, and its cluster's next one.

    Others that have grown halfway come along, which spares each a search. Returns the first, and how many
    there are.
    """
    table, worst, neighbour, least, count = memory.mixture.table, 0, -1, np.inf, 0
    takes_others = not is_alarm and memory.clock[0].rate >= 1  # in runs, each needs a rate of its own
    for k in range(len(table)):
        worst = k if _need(memory, k, is_alarm) > _need(memory, worst, is_alarm) else worst
    for k in range(len(table)):
        is_kin = table[k].status != FREE and table[k].cluster == table[worst].cluster
        chosen[k] = is_kin and _need(memory, k, is_alarm) >= ACCOMPLICE * _need(memory, worst, is_alarm)
        if takes_others and table[k].status == LIVE and not table[k].wait:
            chosen[k] |= 2 * table[k].count >= table[k].due
        count += chosen[k]
        if is_kin and not chosen[k]:
            gap = gap_between(memory.mixture, worst, k)
            neighbour, least = (k, gap) if gap <= least else (neighbour, least)
    if neighbour >= 0:
        chosen[neighbour], count = True, count + 1
    return worst, count


@helper
def _rate_for(memory: Memory, chosen: Flags, most: int) -> float:
    """Where records come in runs, the latest say little about a component.

    So the sample reaches back further, or for a new component takes all that there is.
    """
    rate, held, sampled = memory.clock[0].rate, 0, 0
    if rate >= 1:
        return 1.0
    for entry in memory.window.entries:
        is_chosen = entry.component >= 0 and chosen[np.uint32(entry.component)]
        held, sampled = held + is_chosen, sampled + (is_chosen & (entry.lot < rate))
    return 1.0 if held <= most and sampled < RECENT else rate * max(rate, min(most / (sampled + 1), 1.0))


@direct
@kernel
def draw(memory: Memory, is_whole: bool, is_alarm: bool, size: int, growth: float) -> Sample:
    """The latest `size` sampled records of all live components, or else about as many of the suspects'.

    In an alarm, the buffer's misfits are added, whichever component they went to.
    """
    clock, table = memory.clock[0], memory.mixture.table
    chosen, rate, most = np.empty(len(table), np.bool_), clock.rate, size
    if is_whole:
        for k in range(len(table)):
            chosen[k] = table[k].status == LIVE
            if table[k].count >= table[k].due:  # or, unless it is replaced, each record would ask again
                table[k].due = growth * table[k].count
    else:
        worst, count = _choose(memory, is_alarm, chosen)
        table[worst].due = growth * table[worst].count  # unless it is replaced
        # A watched component shows all that it has had since.
        most = max(size * (1 + count) // 2, 0 if is_alarm else int(table[worst].wait))
        rate = _rate_for(memory, chosen, most)
    buffer = clock.written - clock.buffer_written if is_alarm else 0
    return recall(memory.window, clock.written, memory.mixture, chosen, rate, buffer, most)
