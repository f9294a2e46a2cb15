"""Which records a search looks at."""

import numpy as np

from idestream_core.arrays import Flags, indices
from idestream_core.models.clustering.ide.lifecycle import nearest
from idestream_core.models.clustering.ide.loop import RECENT, Memory
from idestream_core.models.clustering.ide.mixture import FREE, LIVE
from idestream_core.models.clustering.ide.window import Sample, recall
from idestream_core.models.clustering.tuning import Tuning

ACCOMPLICE = 0.2  # of the worst component's blame, from which another of its cluster is searched with it


def _recall(memory: Memory, chosen: Flags, rate: float, with_buffer: bool, most: int) -> Sample:
    clock = memory.clock[0]
    buffer = int(clock["written"] - clock["buffer_written"]) if with_buffer else 0
    return recall(memory.window, int(clock["written"]), memory.mixture, chosen, rate, buffer, most)


def everything(memory: Memory, most: int, with_buffer: bool) -> Sample:
    """The latest sampled records of the live components."""
    chosen = memory.mixture.table["status"] == LIVE
    return _recall(memory, chosen, float(memory.clock[0]["rate"]), with_buffer, most)


def suspects(memory: Memory, is_alarm: bool, tuning: Tuning) -> Sample:
    """The records of the component that caused an alarm or has grown, and of its cluster's next one.

    In an alarm, the buffer's misfits are added, whichever component they went to.
    """
    clock, table, entries = memory.clock[0], memory.mixture.table, memory.window.entries
    in_use = table["status"] != FREE
    if is_alarm:
        need = table["blame"] * (in_use & (table["blamed"] > clock["buffer_start"]))
    else:
        need = in_use & (table["count"] >= table["due"])
    worst = need.argmax(keepdims=True)
    table["due"][worst] = tuning.growth * table["count"][worst]  # unless it is replaced
    is_kin = in_use & (table["cluster"] == table["cluster"][worst])
    chosen = is_kin & (need >= ACCOMPLICE * need[worst])
    if len(others := indices(is_kin & ~chosen)):
        chosen[nearest(memory.mixture, worst, others)[0]] = True

    most, rate = int(tuning.buffer * (1 + np.count_nonzero(chosen)) / 2), float(clock["rate"])
    if not is_alarm:  # a watched component shows all that it has had since
        most = max(most, int(table["wait"][worst[0]]))
    if rate < 1:
        # Where records come in runs, the latest say little about a component. So the sample reaches back
        # further, or for a new component takes all that there is.
        lots = entries["lot"][np.append(chosen, False)[entries["component"]]]
        sampled = np.count_nonzero(lots < rate)
        rate = (
            1.0 if len(lots) <= most and sampled < RECENT else rate * max(rate, min(most / (sampled + 1), 1))
        )
    return _recall(memory, chosen, rate, is_alarm, most)
