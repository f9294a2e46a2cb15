"""Makes a device's models, feeds them, and replaces them when its columns change."""

from __future__ import annotations

from collections.abc import Collection, Mapping

import numpy as np

from idestream_core.arrays import Flags, Floats, Ints
from idestream_core.columns.choice import Choice, answerable
from idestream_core.columns.review import next_review
from idestream_core.columns.rules import Rules
from idestream_core.columns.subset import choose_subset
from idestream_core.models.base import Inputs
from idestream_core.models.clustering.base import WARM_UP, Assignments
from idestream_core.models.events import Event
from idestream_core.pipeline.blueprint import Blueprint
from idestream_core.pipeline.devices import Device
from idestream_core.pipeline.explanations import explain_events
from idestream_core.pipeline.layouts import Layout, Layouts
from idestream_core.pipeline.outputs import Answers, fill


class Round:
    """Records sorted by device, so that each model works on slices: a device may have just one."""

    def __init__(self, inputs: Inputs, answers: Answers, learn: bool) -> None:
        self.inputs, self.answers, self.learn = inputs, answers, learn
        self.outs: list[Assignments] = []  # the same answers, if they are clusterers'
        if "outlier" in answers[0]:
            self.outs = [Assignments.empty(len(inputs.rows))._replace(**each) for each in answers]
        for out in self.outs:
            out.evidence.fill(-1)  # a model need not give any
        self.has_gaps = False  # some record may lack all the features of its device
        self.blank: list[int] = []  # those that do
        self.missing: list[int] = []  # gaps, in parts, since two threads may count them


class Trainer:
    def __init__(self, blueprint: Blueprint, events: list[Event]) -> None:
        self.layouts = Layouts(Choice(), blueprint.setup, [])
        self.floors: dict[str, int] = {}  # by model: ids below this were issued by models that are gone
        self._blueprint, self._settings, self._events = blueprint, blueprint.settings, events
        self._rules = Rules.of(blueprint.settings)
        self._issued: dict[str, int] = {}
        self._unasked: set[Device] = set()  # may have issued ids beyond those

    def next_ids(self) -> dict[str, int]:
        for device in self._unasked:
            raise_ids(self._issued, device.models.next_ids if device.models else {})
        self._unasked.clear()
        return self._issued

    def equip(self, device: Device, layout: Layout, made_by: Blueprint | None = None) -> None:
        """Give it models for these columns. They take over the clusters of those that it has.

        `made_by` says how those were made, if under other settings.
        """
        self.collect([device])
        earlier, is_same = device.models, device.layout is not None and device.layout.setup == layout.setup
        device.layout = layout
        if made_by or not is_same:
            device.models = self._blueprint.build(layout.setup)
            if earlier:
                device.models.continue_from(earlier)
            if earlier and made_by:
                self._blueprint.keep_unchanged(device.models, earlier, made_by)
            device.models.skip_ids(self.floors)

    def retire(self, device: Device, row: int) -> None:
        self.collect([device])
        for name, snapshot in device.models.snapshots().items() if device.models else ():
            self._report(device, [Event("retired", row, name, view.id, []) for view in snapshot.clusters])

    def collect(self, devices: Collection[Device]) -> None:
        """Take in what these devices' models have done."""
        for device in devices:
            if device.models and device.layout and (events := device.models.pop_events()):
                explain_events(events, device.layout.choice)
                self._report(device, events)
        self._unasked.update(devices)

    def _report(self, device: Device, events: list[Event]) -> None:
        for event in events:
            event.device = device.name if self._settings.by else None
        self._events.extend(events)

    def advance(self, device: Device, work: Round, start: int, stop: int) -> None:
        """Answer a device's records in stretches, each up to a point at which its models may change.

        Two threads may do so at once for two devices. Their events and blanks then come in any order.
        """
        if device.layout is None:
            start = self._complete_sample(device, work, start)
        while start < stop and device.layout:
            end, learn = stop, work.learn
            if learn and device.holds_at is not None:
                learn = device.learnt < device.holds_at
                end = min(stop, start + device.holds_at - device.learnt) if learn else stop
            if device.layout.places is None and not work.has_gaps:
                _answer(device, work, start, end, learn)
            else:
                end = self._answer_and_review(device, device.layout, work, start, end, learn)
            if learn:
                _count(device, end - start)
            start = end

    def _complete_sample(self, device: Device, work: Round, start: int) -> int:
        """For a newcomer that has just become a member. It says where the records after its sample start."""
        if not work.outs:
            device.holds_at = self._settings.learn_first
            self.equip(device, self.layouts.whole())
            return start
        stop = start + max(1, self._blueprint.first_records - device.sampled)
        self._sample(device, work, start, stop)
        self.begin(device)
        return stop

    def hold(self, counts: Mapping[Device, int], values: Floats, rows: Ints) -> None:
        """Add to the samples of these devices, which have so many of the records each."""
        packed, ends = self.layouts.pack(values, rows)
        records = start = 0
        for device, count in counts.items():
            records += count
            device.sample += packed[start : (start := ends[records - 1])]
            device.sampled += count

    def _sample(self, device: Device, work: Round, start: int, stop: int) -> None:
        self.hold({device: stop - start}, work.inputs.values[start:stop], work.inputs.rows[start:stop])

    def _take_sample(self, device: Device) -> tuple[Floats, Ints]:
        sample, device.sample, device.sampled = device.sample, bytearray(), 0
        return self.layouts.unpack(sample)

    def begin(self, device: Device) -> None:
        """Choose its columns from the records that it holds, and let new models learn those."""
        values, rows = self._take_sample(device)
        subset = choose_subset(self.layouts.choice, values, self._rules, None)
        self.equip(device, layout := self.layouts.of(subset) if subset.columns else self.layouts.whole())
        x, usable = _own(values, layout)
        assert device.models is not None
        device.models.step(Inputs(x[usable], rows[usable]), True)
        device.holds_at = self._settings.learn_first and max(self._settings.learn_first, len(rows))
        _count(device, len(rows))
        device.review_at = next_review(device.learnt)

    def _answer_and_review(
        self, device: Device, layout: Layout, work: Round, start: int, stop: int, learn: bool
    ) -> int:
        """For a device that may lack some of the stream's columns. It says how far it got."""
        is_open, wait = learn and layout.places is not None, device.review_at - device.learnt
        if is_open:
            stop = min(stop, start + (wait if wait > 0 else WARM_UP - device.sampled))
        x, usable = _own(work.inputs.values[start:stop], layout)
        if usable.all():
            _answer_own(device, work, slice(start, stop), x, learn)
        elif is_open and wait > 0:  # a record without its features is cause for a review
            device.review_at = device.learnt + int(usable.argmin())
            return start
        else:
            _answer_own(device, work, start + np.flatnonzero(usable), x[usable], learn)
            work.blank += (start + np.flatnonzero(~usable)).tolist()
        if is_open and wait <= 0:
            self._sample(device, work, start, stop)
            if device.sampled >= WARM_UP:
                self._review(device, layout)
                device.review_at = next_review(device.learnt + stop - start)
        return stop

    def _review(self, device: Device, earlier: Layout) -> None:
        values, rows = self._take_sample(device)
        layout = self.layouts.of(choose_subset(self.layouts.choice, values, self._rules, earlier.subset))
        row, model = int(rows[-1]), self._settings.models[0]
        before, after = set(earlier.choice.columns), set(layout.choice.columns)
        if after.isdisjoint(earlier.choice.measured or before) and device.models:
            self.retire(device, row)
            next_ids, device.layout = device.models.next_ids, layout
            device.models = self._blueprint.build(layout.setup)
            device.models.skip_ids(next_ids)
        self.equip(device, layout)
        for name in sorted(before ^ after):
            change = "disappeared" if name in before else "appeared"
            self._report(device, [Event("schema", row, model, field=name, change=change)])


def _count(device: Device, learnt: int) -> None:
    device.learnt += learnt
    if device.learnt == device.holds_at and device.models:
        device.models.settle()


def _answer(device: Device, work: Round, start: int, stop: int, learn: bool) -> None:
    models, (values, rows, labels) = device.models, work.inputs
    assert models is not None
    if work.outs:
        models.assign(values, rows, start, stop, learn, work.outs)
    else:
        span = slice(start, stop)
        inputs = Inputs(values[span], rows[span], labels and labels[span])
        fill(work.answers, span, models.step(inputs, learn))


def _answer_own(device: Device, work: Round, index: slice | Ints, x: Floats, learn: bool) -> None:
    """`x` has the device's own features. The evidence is left in terms of the stream's."""
    if not (len(x) and device.models and device.layout):
        return
    outs, places = [Assignments._make(part[index] for part in out) for out in work.outs], device.layout.places
    device.models.assign(x, work.inputs.rows[index], 0, len(x), learn, outs)
    work.missing.append(int(np.count_nonzero(np.isnan(x))))
    for whole, out in zip(work.outs, outs, strict=True):
        if places is not None and out.outlier.any():
            suspects = out.evidence[out.outlier, :, 0].astype(np.int64)
            out.evidence[out.outlier, :, 0] = np.where(suspects < 0, -1, places[suspects])
        if not isinstance(index, slice):  # so `out` is a copy
            for column, part in zip(whole, out, strict=True):
                column[index] = part


def _own(values: Floats, layout: Layout) -> tuple[Floats, Flags]:
    """A device's own features, and the records that have enough of them."""
    x = values if layout.places is None else values.take(layout.places, axis=1)
    return x, answerable(x, layout.setup.categories)


def raise_ids(ids: dict[str, int], least: Mapping[str, int]) -> None:
    for name, value in least.items():
        if value > ids.get(name, 0):
            ids[name] = value
