"""The models of a pipeline: one set, or with --by a set for each device."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, chain

import numpy as np

from idestream_core.arrays import Flags, Floats, Ints
from idestream_core.columns.choice import Choice, answerable
from idestream_core.columns.review import next_review
from idestream_core.columns.rules import Rules
from idestream_core.columns.subset import Subset, choose_subset
from idestream_core.data.state import State, dumps, loads
from idestream_core.errors import StateError
from idestream_core.models.base import Inputs, Setup
from idestream_core.models.clustering.base import WARM_UP, Assignments
from idestream_core.models.events import Event
from idestream_core.models.snapshot import Snapshot
from idestream_core.pipeline.blueprint import Blueprint
from idestream_core.pipeline.devices import Device, Devices, Plan
from idestream_core.pipeline.explanations import explain_events, outlier_reasons
from idestream_core.pipeline.layouts import Layout, Layouts
from idestream_core.pipeline.model_set import ModelSet
from idestream_core.pipeline.outputs import Answers, blank_answers, fill

_PART = "device/"
_ONLY = ""  # the device of a run without --by
_SAVED = ("last_row", "longest_gap", "is_silent", "admitted", "learnt", "holds_at", "review_at", "sampled")


@dataclass
class Outcome:
    """What the models made of some records, by their index."""

    answers: Answers
    reasons: dict[tuple[int, int], str] = field(default_factory=dict)  # by record and model
    refused: list[int] = field(default_factory=list)  # there is no room for their devices
    blank: list[int] = field(default_factory=list)  # they have none of their device's features
    missing: int = 0  # gaps in the devices' own features


class _Round:
    """Records sorted by device, so that each model works on slices: a device may have just one."""

    def __init__(self, inputs: Inputs, answers: Answers, learn: bool, clusters: bool, checked: bool) -> None:
        self.inputs, self.answers, self.learn = inputs, answers, learn
        self.has_gaps = clusters and not checked and bool(np.isnan(inputs.values).any())
        evidence = (Assignments.empty(len(inputs.rows)).evidence for _ in answers)
        self.outs = [Assignments(**each, evidence=next(evidence)) for each in answers] if clusters else []
        self.blank: list[int] = []
        self.missing = 0


class Fleet:
    def __init__(self, blueprint: Blueprint) -> None:
        self.blueprint, settings = blueprint, blueprint.settings
        self._by_device, self._learn_first = settings.by is not None, settings.learn_first
        self._rules = Rules.of(settings)
        self._needed = min(WARM_UP, self._learn_first or WARM_UP) if blueprint.clusters else 1
        self._devices = Devices(settings.max_devices, self._needed, settings.models[0])
        self._events = self._devices.events
        self._layouts = Layouts(Choice(), blueprint.setup, [])
        self._floors: dict[str, int] = {}  # by model: ids below this were issued by models that are gone
        self._next_ids: dict[str, int] = {}
        self._unasked: set[Device] = set()  # may have issued ids beyond those
        if not blueprint.clusters:
            self.start(Choice(), 0)

    @property
    def choice(self) -> Choice:
        return self._layouts.choice

    @property
    def setup(self) -> Setup:
        """Of a model with all the columns."""
        return self._layouts.whole().setup

    def start(self, choice: Choice, row: int) -> None:
        """Begin again on these columns. No id is used twice."""
        for device in list(self._devices):
            self._retire(device, row)
            self._devices.forget(device)
        self._raise_floors()
        self._layouts = Layouts(choice, self.blueprint.setup, [])
        if not self._by_device and (choice.columns or not self.blueprint.clusters):
            self._devices.promote(device := Device(_ONLY, row, holds_at=self._learn_first))
            self._equip(device, self._layouts.whole())

    def follow(self, choice: Choice, rebuild: bool = False) -> None:
        """Go on with these columns. Models whose features differ are replaced, and their clusters last."""
        earlier, self._layouts = self.choice, Layouts(choice, self.blueprint.setup, self._layouts.ids)
        if not rebuild and (earlier.measured, earlier.columns) == (choice.measured, choice.columns):
            return
        for device in self._devices.members.values():
            if device.layout:
                own = self._layouts.of(device.layout.subset) if self._by_device else None
                self._equip(device, own if own and own.choice.columns else self._layouts.whole(), rebuild)
                device.review_at = min(device.review_at, device.learnt)
                self._devices.changed.add(device.name)

    def _equip(self, device: Device, layout: Layout, rebuild: bool = False) -> None:
        self._collect([device])
        earlier, is_same = device.models, device.layout is not None and device.layout.setup == layout.setup
        device.layout = layout
        if rebuild or not is_same:
            device.models = self.blueprint.build(layout.setup)
            if earlier:
                device.models.continue_from(earlier)
            device.models.skip_ids(self._floors)

    def _retire(self, device: Device, row: int) -> None:
        self._collect([device])
        for name, snapshot in device.models.snapshots().items() if device.models else ():
            self._report(device, [Event("retired", row, name, view.id, []) for view in snapshot.clusters])

    def _issued(self) -> dict[str, int]:
        for device in self._unasked:
            _raise(self._next_ids, device.models.next_ids if device.models else {})
        self._unasked.clear()
        return self._next_ids

    def _raise_floors(self) -> None:
        self._floors = dict(self._issued())

    def step(
        self, inputs: Inputs, usable: Flags | None, names: Sequence[str | None] | None, learn: bool
    ) -> Outcome:
        """Answer the records. With the devices' `names`, they may include some that are not `usable`."""
        outcome = Outcome(blank_answers(self.blueprint.classes, len(inputs.rows)))
        if names is None:
            work = _Round(inputs, outcome.answers, learn, self.blueprint.clusters, checked=True)
            self._advance(device := self._devices.members[_ONLY], work, 0, len(inputs.rows))
            self._collect([device])
            self._explain(work, np.arange(len(inputs.rows)), outcome)
            return outcome

        def flush(plan: Plan) -> None:
            self._step_each(plan.pending, inputs, learn, outcome)
            plan.pending.clear()
            self._raise_floors()

        assert usable is not None
        plan = self._devices.plan(
            zip(names, inputs.rows.tolist(), usable.tolist(), strict=True), learn, flush
        )
        self._step_each(plan.pending, inputs, learn, outcome)
        outcome.refused = plan.refused
        return outcome

    def _step_each(
        self, pending: dict[Device, list[int]], inputs: Inputs, learn: bool, outcome: Outcome
    ) -> None:
        if not pending:
            return
        order: Ints = np.fromiter(chain.from_iterable(pending.values()), np.int64)
        labels = inputs.labels and [inputs.labels[index] for index in order.tolist()]
        answers = blank_answers(self.blueprint.classes, len(order))
        ordered = Inputs(inputs.values.take(order, axis=0), inputs.rows[order], labels)
        work, start = _Round(ordered, answers, learn, self.blueprint.clusters, checked=False), 0
        for device, stop in zip(pending, accumulate(map(len, pending.values())), strict=True):
            self._advance(device, work, start, stop)
            start = stop
        self._collect([device for device in pending if device.models])
        self._devices.changed.update([device.name for device in pending])
        fill(outcome.answers, order, answers)
        self._explain(work, order, outcome)
        outcome.blank += order[work.blank].tolist()
        outcome.missing += work.missing

    def _explain(self, work: _Round, order: Ints, outcome: Outcome) -> None:
        for model, out in enumerate(work.outs):
            if len(outliers := np.flatnonzero(out.outlier)):
                reasons = outlier_reasons(work.inputs.values[outliers], out.evidence[outliers], self.choice)
                outcome.reasons |= {
                    (at, model): why for at, why in zip(order[outliers].tolist(), reasons, strict=True)
                }

    def _advance(self, device: Device, work: _Round, start: int, stop: int) -> None:
        """Answer a device's records in stretches, each up to a point at which its models may change."""
        if device.models is None:
            start = self._gather(device, work, start, stop)
        while start < stop:
            assert device.layout is not None
            learn = work.learn and (device.holds_at is None or device.learnt < device.holds_at)
            end = (
                stop
                if device.holds_at is None or not learn
                else min(stop, start + device.holds_at - device.learnt)
            )
            if device.layout.places is None and not work.has_gaps:
                self._answer(device, work, start, end, learn)
            else:
                end = self._answer_some(device, work, start, end, learn)
            if learn:
                self._count(device, end - start)
            start = end

    def _count(self, device: Device, learnt: int) -> None:
        device.learnt += learnt
        if device.learnt == device.holds_at and device.models:
            device.models.settle()

    def _answer(self, device: Device, work: _Round, start: int, stop: int, learn: bool) -> None:
        assert device.models is not None
        span, (values, rows, labels) = slice(start, stop), work.inputs
        if work.outs:
            device.models.assign(values[span], rows[span], learn, [out.part(span) for out in work.outs])
        else:
            fill(
                work.answers,
                span,
                device.models.step(Inputs(values[span], rows[span], labels and labels[span]), learn),
            )

    def _gather(self, device: Device, work: _Round, start: int, stop: int) -> int:
        """Hold a newcomer's first records, whose answer is -1 anyway. Then choose its columns from them."""
        device.holds_at = self._learn_first
        if not self.blueprint.clusters:
            self._equip(device, self._layouts.whole())
            return start
        stop = min(stop, start + max(1, self._needed - device.sampled))
        self._sample(device, work, start, stop)
        if device.sampled >= self._needed and device.name in self._devices.members:
            self._begin(device)
        return stop

    def _sample(self, device: Device, work: _Round, start: int, stop: int) -> None:
        device.sample += self._layouts.pack(work.inputs.values[start:stop], work.inputs.rows[start:stop])
        device.sampled += stop - start

    def _take_sample(self, device: Device) -> tuple[Floats, Ints]:
        sample, device.sample, device.sampled = device.sample, bytearray(), 0
        return self._layouts.unpack(sample)

    def _begin(self, device: Device) -> None:
        values, rows = self._take_sample(device)
        subset = choose_subset(self.choice, values, self._rules, None)
        self._equip(device, layout := self._layouts.of(subset) if subset.columns else self._layouts.whole())
        x, usable = _own(values, layout)
        assert device.models is not None
        device.models.step(Inputs(x[usable], rows[usable]), True)
        device.holds_at = device.holds_at and max(device.holds_at, len(rows))
        self._count(device, len(rows))
        device.review_at = next_review(device.learnt)

    def _answer_some(self, device: Device, work: _Round, start: int, stop: int, learn: bool) -> int:
        """For a device that lacks some of the stream's columns. It says how far it got."""
        layout, models = device.layout, device.models
        assert layout is not None
        assert models is not None
        is_open = learn and layout.places is not None
        if is_open:
            wait = device.review_at - device.learnt
            stop = min(stop, start + (wait if wait > 0 else WARM_UP - device.sampled))
        x, usable = _own(work.inputs.values[start:stop], layout)
        is_whole = bool(usable.all())
        if is_open and wait > 0 and not is_whole:  # a record without its features is cause for a review
            device.review_at = device.learnt + int(usable.argmin())
            return start
        index = slice(start, stop) if is_whole else start + np.flatnonzero(usable)
        x, outs = (
            x if is_whole else x[usable],
            [Assignments._make(part[index] for part in out) for out in work.outs],
        )
        if len(x):
            models.assign(x, work.inputs.rows[index], learn, outs)
        for whole, out in zip(work.outs, outs, strict=True):
            if layout.places is not None and out.outlier.any():
                suspects = out.evidence[out.outlier, :, 0].astype(np.int64)
                out.evidence[out.outlier, :, 0] = np.where(suspects < 0, -1, layout.places[suspects])
            for column, part in zip(whole, out, strict=True) if not is_whole else ():
                column[index] = part
        if not is_whole:
            work.blank += (start + np.flatnonzero(~usable)).tolist()
        work.missing += int(np.count_nonzero(np.isnan(x)))
        if is_open and wait <= 0:
            self._sample(device, work, start, stop)
            if device.sampled >= WARM_UP:
                self._review(device, layout, device.learnt + stop - start)
        return stop

    def _review(self, device: Device, earlier: Layout, learnt: int) -> None:
        values, rows = self._take_sample(device)
        layout = self._layouts.of(choose_subset(self.choice, values, self._rules, earlier.subset))
        row, model = int(rows[-1]), self.blueprint.settings.models[0]
        before, after = set(earlier.choice.columns), set(layout.choice.columns)
        if set(earlier.choice.measured or before).isdisjoint(after):
            self._retire(device, row)
            assert device.models is not None
            next_ids, device.models, device.layout = device.models.next_ids, None, None
            self._equip(device, layout)
            self._skip(device, next_ids)
        else:
            self._equip(device, layout)
        changes = [(name, "disappeared" if name in before else "appeared") for name in sorted(before ^ after)]
        self._report(
            device, [Event("schema", row, model, field=name, change=change) for name, change in changes]
        )
        device.review_at = next_review(learnt)

    def _skip(self, device: Device, next_ids: Mapping[str, int]) -> None:
        if device.models:
            device.models.skip_ids(next_ids)
            self._devices.changed.add(device.name)

    def _collect(self, devices: Collection[Device]) -> None:
        """Take in what these devices' models have done."""
        for device in devices:
            if device.models and device.layout and (events := device.models.pop_events()):
                explain_events(events, device.layout.choice)
                self._report(device, events)
        self._unasked.update(devices)

    def _report(self, device: Device, events: list[Event]) -> None:
        for event in events:
            event.device = device.name if self._by_device else None
        self._events += events

    def pop_events(self) -> list[Event]:
        events = self._events.copy()
        self._events.clear()
        return events

    def settle(self) -> None:
        devices = self._devices
        for device in list(devices.newcomers.values()):
            if device.sampled and devices.has_room():
                devices.promote(device)
                self._begin(device)
        for device in devices.members.values():
            if device.models and device.learnt != device.holds_at:
                device.models.settle()
        self._collect(devices.members.values())
        devices.changed.update(devices.members)

    def rewind(self, same_records: bool) -> None:
        for device in self._devices.members.values():
            if device.models:
                device.models.rewind(same_records)
        self._devices.rewind()
        self._events.clear()

    def learn_anew(self) -> None:
        """Count the records of --learn-first from here."""
        for device in self._devices.members.values():
            device.holds_at = self._learn_first and device.learnt + self._learn_first

    @property
    def next_ids(self) -> dict[str, int]:
        return (
            dict.fromkeys(self.blueprint.settings.models if self.blueprint.clusters else (), 0)
            | self._issued()
        )

    def skip_ids(self, next_ids: Mapping[str, int]) -> None:
        _raise(self._floors, next_ids)
        _raise(self._next_ids, next_ids)
        for device in self._devices.members.values():
            self._skip(device, next_ids)

    def snapshots(self, name: str | None) -> dict[str, Snapshot]:
        models = self.blueprint.settings.models
        if self._by_device and name is None:
            counters = {name: float(count) for name, count in self._devices.counters.items()}
            gauges = {"devices": float(len(self._devices.members) + len(self._devices.newcomers))}
            return dict.fromkeys(models, Snapshot(self.choice.features, gauges=gauges, counters=counters))
        device = self._devices.members.get(name or _ONLY)
        return device.models.snapshots() if device and device.models else dict.fromkeys(models, Snapshot())

    @property
    def only(self) -> ModelSet | None:
        """The models of a run without --by."""
        device = self._devices.members.get(_ONLY)
        return device.models if device else None

    def checkpoint(self, changed_only: bool) -> tuple[State, dict[str, bytes | None]]:
        """The fleet's share of the main part, and a part for each device."""
        devices = self._devices
        state: State = {
            "feature_ids": self._layouts.ids,
            "floors": self._floors,
            "next_ids": self._issued(),
            "counters": devices.counters,
            "size": len(devices.members) + len(devices.newcomers),
        }
        changed, devices.changed = devices.changed, set()
        if not self._by_device:
            return state | {"members": list(map(_device_state, devices))}, {}
        parts: dict[str, bytes | None] = {}
        for name in sorted(changed if changed_only else changed.union(devices.members, devices.newcomers)):
            device = devices.members.get(name) or devices.newcomers.get(name)
            parts[_PART + name] = dumps(_device_state(device)) if device else None
            if device:
                device.is_saved = True
        return state, parts

    def restore(
        self, state: State, parts: Mapping[str, bytes | None], choice: Choice, made_by: Blueprint
    ) -> None:
        """The models are as they were made. `follow` brings them to this fleet's settings."""
        saved = [data for name, data in parts.items() if name.startswith(_PART) and data]
        if len(state.get("members", saved)) != state["size"]:
            raise StateError(f"the state is corrupt: it has {len(saved)} of its {state['size']} devices")
        self._layouts = Layouts(choice, made_by.setup, state["feature_ids"])
        self._floors, self._next_ids = state["floors"], state["next_ids"]
        restored = [self._restored(each, made_by) for each in state.get("members") or map(loads, saved)]
        devices = self._devices
        devices.members.clear()
        devices.counters = state["counters"]
        for device in sorted(restored, key=lambda device: device.last_row):
            devices.newcomers[device.name] = device
            if device.models:
                devices.promote(device)

    def _restored(self, state: State, made_by: Blueprint) -> Device:
        device = Device(
            state["device"],
            sample=bytearray(state["sample"]),
            is_saved=True,
            **{name: state[name] for name in _SAVED},
        )
        if state["subset"] is not None:
            device.layout = self._layouts.of(Subset(*map(tuple, state["subset"])))
            device.models = made_by.build(device.layout.setup)
            device.models.set_state(state)
        return device


def _own(values: Floats, layout: Layout) -> tuple[Floats, Flags]:
    """A device's own features, and the records that have enough of them."""
    x = values if layout.places is None else values.take(layout.places, axis=1)
    return x, answerable(x, layout.setup.categories)


def _device_state(device: Device) -> State:
    return {
        "device": device.name,
        **{name: getattr(device, name) for name in _SAVED},
        "sample": np.frombuffer(bytes(device.sample), np.uint8),
        "subset": device.layout and device.layout.subset,
        **(device.models.get_state() if device.models else {}),
    }


def _raise(ids: dict[str, int], least: Mapping[str, int]) -> None:
    for name, value in least.items():
        if value > ids.get(name, 0):
            ids[name] = value
