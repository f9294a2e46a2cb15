"""From an alarm to the change that raised it: date it, and compare the records on its two sides."""

from __future__ import annotations

import numpy as np

from idestream_core.drift.dating import Trace
from idestream_core.drift.detector import Alarm, Detector
from idestream_core.drift.explanation import Explanation
from idestream_core.drift.figures import figures
from idestream_core.drift.groups import is_a_stay
from idestream_core.drift.open_drifts import OpenDrifts
from idestream_core.drift.sample import Sample
from idestream_core.drift.series import BLOCK, CLUSTERS, LEVEL
from idestream_core.models.base import Setup

DATED_WINDOWS = 6  # within which a change is looked for: the last, and those that weigh in the reference
BEFORE_WINDOWS, FEWEST_BEFORE = 8, 512  # from which the figures before a change are taken, and in records


def diagnose(
    alarm: Alarm, present: Sample, setup: Setup, detector: Detector, drifts: OpenDrifts
) -> Explanation | None:
    """None if the records show no change. `present` are all that are held since the last event."""
    baseline, layout = detector.baseline, detector.layout
    recent = present.between(detector.age - DATED_WINDOWS * alarm.window)
    if detector.finest:
        recent = recent.evenly()
    split = Trace.of_alarm(recent, alarm.series, alarm.scores, baseline, layout).split(alarm.sign)
    if split is None:
        return None
    cluster_series, wanders = alarm.series - layout.bounds[CLUSTERS], False
    if cluster_series >= 0:
        past = present.between(0, split.age)
        wanders = past.size > 0 and figures(past, baseline, layout, ()).wander(layout)
        richer = recent.between(split.age) if alarm.sign > 0 else recent.between(0, split.age)
        if wanders and is_a_stay(richer, cluster_series):
            return None
    for episode in drifts.episodes:  # a noisier feature's level strays further than its history says
        alarm.excess[layout.of[LEVEL]] /= episode.widened

    def explain_at(start: int) -> Explanation | None:
        before = present.between(start - max(BEFORE_WINDOWS * alarm.window, FEWEST_BEFORE), start)
        if before.size < BLOCK:  # it is the last change again
            return None
        change = Explanation(setup, detector, alarm, (before, present.between(start)), drifts.leads())
        return change if change.find(drifts.disturbed, wanders) else None

    change = explain_at(split.age)
    if change and not change.group and (lead := change.findings[0].series) != alarm.series:
        # The surest series need not have changed most, or at the same time as the one that did.
        again = Trace.of(recent, lead, baseline, layout).split(np.sign(change.scores[lead]))
        if again and abs(again.age - split.age) > max(BLOCK, change.all_after.span / 8):
            return explain_at(again.age) or change
    return change
