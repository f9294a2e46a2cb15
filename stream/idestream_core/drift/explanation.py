"""Say what changed, from the records on the two sides of a change and from nothing else."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from msgspec import UNSET

from idestream_core.arrays import Flags, Floats
from idestream_core.drift.baselines import partners_of
from idestream_core.drift.detector import NAMING, Alarm, Detector
from idestream_core.drift.figures import compare, figures, without_absurd
from idestream_core.drift.groups import Group, moved_group
from idestream_core.drift.isolation import suspects
from idestream_core.drift.measuring import GAIN, OF_LEVELS, OF_STEPS
from idestream_core.drift.robust import filled, moments
from idestream_core.drift.sample import Sample
from idestream_core.drift.series import (
    CLUSTERS,
    GAP,
    LEVEL,
    PLAIN_KINDS,
    RESIDUAL,
    RESIDUAL_STEP,
    STEP,
    STUCK,
)
from idestream_core.drift.vectors import EXAMPLES, vector_change
from idestream_core.drift.windows import CALM, FEWEST_RECORDS
from idestream_core.models.base import CODES, Setup
from idestream_core.models.events import Aspect, Event, FeatureChange

SHOWN = 2.5  # standard errors by which the held records must show a change that the windows have found
CONFIRMED = 1 / 2  # of a residual's difference in the windows, which the records must show too
EVIDENT = 5.0  # standard errors by which they must show one in a steady share, that the windows have not yet
STEADY = 3.0  # times the variance of independent records, up to which a share counts as steady
LINK = 0.3  # a smaller change in a correlation is told as one in the spread that the partners leave
APART = 1.0  # standard deviations at which a cluster's centre sets it apart in a feature
LEVEL_FIRST = 1.5  # a feature is told by its level, unless it changed this much more in another way
ASPECTS: dict[int, Aspect] = {LEVEL: "level", STEP: "spread", STUCK: "stuck", GAP: "gaps"}


class Finding(NamedTuple):
    feature: int
    series: int
    size: float
    change: FeatureChange


class Explanation:
    """The two sides of a change, and what they show. The `watched` series get figures in any case."""

    def __init__(
        self, setup: Setup, detector: Detector, alarm: Alarm, sides: tuple[Sample, Sample], watched: list[int]
    ) -> None:
        self.setup, self.alarm, self.layout, self.baseline = setup, alarm, detector.layout, detector.baseline
        self._detector, self._watched, self.all_after = detector, watched, sides[1]
        if detector.finest:  # a long side has cycles, which its latest records would misrepresent
            sides = sides[0].evenly(), sides[1].evenly()
        self.before, self.after = without_absurd(*sides)
        self._suspects = suspects(alarm, self.baseline, self.layout, NAMING)
        # A cluster's share may raise the alarm before the residual that explains it comes near its limit.
        is_clusters = alarm.series >= self.layout.bounds[CLUSTERS]
        self._likeliest = suspects(alarm, self.baseline, self.layout, CALM)[:1] if is_clusters else []
        levels, steps = self.layout.of[PLAIN_KINDS:]
        asked = [*watched, *(levels.start + j for j in self._suspects + self._likeliest)]
        asked += [steps.start + j for j in (alarm.excess[steps] > NAMING).nonzero()[0].tolist()]
        self.old, self.new = (
            figures(side, self.baseline, self.layout, asked) for side in (self.before, self.after)
        )
        for figure, side in zip((self.old, self.new), sides, strict=True):  # an absurd reading is no gap
            figure.values[self.layout.of[GAP]] = moments(side.numbers)[2]
        self.old.values[detector.newcomers(alarm.scale)] = np.nan
        self.sizes, self.scores = compare(self.old, self.new, self.layout)
        self.findings: list[Finding] = []  # one for each feature that changed, the largest first
        self.group: Group | None = None  # if only a cluster's share shows the change

    def find(self, disturbed: Collection[int], wanders: bool) -> bool:
        """Say whether the records show any change. The `disturbed` features mislead as partners.

        If a cluster raised the alarm in a stream that `wanders`, levels that moved with it prove nothing.
        """
        alarm = self.alarm
        series = alarm.series - self.layout.bounds[CLUSTERS]
        if not wanders:
            self.findings = self._find(self._moved(), disturbed)
        if not self.findings and series >= 0 and self.setup.numbers:
            dispersion = self._detector.dispersion(alarm) if wanders else 1.0
            change = alarm.differences[alarm.series]
            self.group = moved_group(self.before, self.after, series, change, dispersion)
            self.findings = self._find_in(self.group) if self.group else []
        return bool(self.findings or self.group)

    @property
    def size(self) -> float:
        return max(self.findings[0].size if self.findings else 0.0, self.group.size if self.group else 0.0)

    def event(self, row: int, model: str) -> Event:
        old, new = (set(side.clusters.tolist()) - {-1} for side in (self.before, self.after))
        event = Event("drift", row, model, cause="levels", start_row=int(self.after.rows[0]))
        event.k_before, event.k_after, event.clusters = len(old), len(new), sorted(new - old)
        (event.features, event.examples), event.size = self._told(), self.size
        if self.group:
            event.cause, event.examples = "clusters", self.group.rows[:EXAMPLES].tolist()
            event.clusters = [self.group.cluster] if self.group.cluster >= 0 else []
        return event

    def _moved(self) -> Flags:
        """By series: whether it moved beyond its history, and the records show that."""
        alarm, levels, values = self.alarm, self.layout.of[LEVEL], self.layout.values
        shown = self.scores * np.sign(alarm.scores)
        moved: Flags = alarm.excess > NAMING
        # A level that has become noisier strays further than its history says.
        steps = self.layout.of[STEP]
        growth = np.exp(self.sizes[steps] * (moved[steps] & (self.scores[steps] > 0)) / math.sqrt(2))
        moved[levels] &= (alarm.excess[levels] > NAMING * growth) | (self.sizes[levels] > 2)
        if self._detector.finest:  # the history is then full of changes
            moved[levels] |= self.sizes[levels] > 1
        if values.size:
            share = self.old.values[values] + FEWEST_RECORDS / self.before.size
            usual = self._detector.errors(alarm.scale)[values] ** 2 * alarm.window
            moved[values] |= (usual < STEADY * share * abs(1 - share)) & (shown[values] > EVIDENT)
        return moved & (shown > SHOWN)

    def _find(self, moved: Flags, disturbed: Collection[int]) -> list[Finding]:
        plain, relative = self.layout.numbers[:PLAIN_KINDS], self.layout.numbers[PLAIN_KINDS:]
        sizes = (self.sizes * moved)[plain]
        sizes[LEVEL] *= LEVEL_FIRST
        kinds = sizes.argmax(axis=0).tolist()
        found = {j: self.plain(kinds[j], j) for j in sizes.max(axis=0).nonzero()[0].tolist()}
        # A change in one feature also moves the residuals of those that it predicts.
        spreads = [j for j in moved[self.layout.of[RESIDUAL_STEP]].nonzero()[0].tolist() if j not in found]
        spreads.sort(key=self._against_spread)
        for of, j in [*((OF_STEPS, j) for j in spreads), *((OF_LEVELS, j) for j in self._suspects)]:
            if j in found:
                continue
            partners, series = partners_of(self.baseline, j, of), relative.item(of, j)
            misleading = found if series in self._watched else [*found, *disturbed]
            if any(other in misleading for other in [j, *partners]):
                continue
            if of == OF_STEPS:
                found[j] = self._link(j, partners)
            elif self._confirms_residual(j):
                found[j] = self._relative_level(j, partners)
        for k, series in enumerate(self.layout.values):
            if moved[series].any():
                shown = self.sizes[series] * (np.abs(self.scores[series]) > SHOWN)
                found[self.setup.numbers + k] = self._share(k, int(shown.argmax()))
        return sorted(found.values(), key=lambda finding: -finding.size)

    def _confirms_residual(self, j: int) -> bool:
        """One glitch can move its window, since a residual takes values that are only loosely clipped."""
        series = self.layout.numbers.item(RESIDUAL, j)
        shift = (self.new.values[series] - self.old.values[series]) * self.baseline.places[GAIN, j]
        is_as_large = abs(shift) > CONFIRMED * abs(self.alarm.differences[series])
        return bool(is_as_large and self.scores[series] * np.sign(self.alarm.scores[series]) > SHOWN)

    def _against_spread(self, j: int) -> float:
        return -math.hypot(
            *(self.alarm.scores.item(self.layout.of[kind].start + j) for kind in (STEP, RESIDUAL_STEP))
        )

    def _find_in(self, group: Group) -> list[Finding]:
        """The level that a cluster's share has moved most, if it or its residual sets the cluster apart."""
        shown = self.scores[self.layout.of[LEVEL]] * group.offsets * group.sign > 0
        offsets = np.abs(group.offsets) * shown
        if (offsets > APART).any():
            return [self.plain(LEVEL, int(offsets.argmax()))]
        return [
            self._relative_level(j, partners_of(self.baseline, j, OF_LEVELS))
            for j in self._likeliest
            if self._confirms_residual(j) and self.sizes[self.layout.numbers[RESIDUAL, j]] > APART
        ]

    def _finding(self, feature: int, series: int, what: Aspect) -> Finding:
        before, after = self.old.values.item(series), self.new.values.item(series)
        change = FeatureChange(self.setup.features[feature], before, after, what)
        return Finding(feature, int(series), self.sizes.item(series), change)

    def plain(self, kind: int, j: int) -> Finding:
        return self._finding(j, self.layout.numbers.item(kind, j), ASPECTS[kind])

    def _share(self, category: int, code: int) -> Finding:
        feature, series = self.setup.numbers + category, self.layout.values[category, code]
        finding = self._finding(feature, series, "share" if code < CODES else "gaps")
        finding.change.code = code if code < CODES else UNSET
        return finding

    def _relative_level(self, j: int, partners: list[int]) -> Finding:
        """Where its plain means tell about the same, those; else what its partners would have made it."""
        finding = self._finding(j, self.layout.numbers[RESIDUAL, j], "level")
        plain = self.plain(LEVEL, j).change
        shift = finding.change.after - finding.change.before
        if partners and not 2 / 3 < (plain.after - plain.before) / shift < 3 / 2:
            plain.before, plain.partner = plain.after - shift, self.setup.features[partners[0]]
        return finding._replace(change=plain)

    def _link(self, j: int, partners: list[int]) -> Finding:
        """The steps that its partners leave unexplained have changed: so has its spread, or a correlation."""
        series, own = self.layout.numbers[[RESIDUAL_STEP, STEP], j]
        finding = self._finding(j, series, "spread")
        old, new = (_correlations(side, j, partners) for side in (self.before, self.after))
        k = int(np.abs(new - old).argmax())
        if self.scores[own] * self.scores[series] > 0 and 2 * self.sizes[own] > finding.size:
            return finding._replace(change=self.plain(STEP, j).change)
        if abs(new[k] - old[k]) > LINK:
            change = FeatureChange(finding.change.name, float(old[k]), float(new[k]), "link")
            change.partner = self.setup.features[partners[k]]
            return finding._replace(change=change)
        finding.change.partner = self.setup.features[partners[0]]
        return finding

    def _told(self) -> tuple[list[FeatureChange], list[int] | None]:
        """The changes, with a vector's components as one, and the first such vector's examples."""
        changes, examples = {}, None
        for feature, _, _, change in self.findings:
            vector = next((one for one in self.setup.vectors if one.start <= feature < one.stop), None)
            if vector is None:
                changes[change.name] = change
            elif vector.name not in changes and change.what in ("gaps", "stuck"):
                changes[vector.name] = FeatureChange(vector.name, change.before, change.after, change.what)
            elif vector.name not in changes:
                changes[vector.name], rows = vector_change(vector, self.before, self.after)
                examples = examples or rows
        return list(changes.values()), examples


def _correlations(side: Sample, j: int, partners: list[int]) -> Floats:
    """Of the steps, which a trend or a cycle hardly touches."""
    steps = filled(side.steps(side.numbers[[j, *partners]]))
    lengths = np.sqrt((steps * steps).sum(axis=1, keepdims=True))
    steps /= np.where(lengths > 0, lengths, 1.0)
    correlations: Floats = (steps[1:] * steps[0]).sum(axis=1)
    return correlations
