"""The models of a pipeline: one set, or with --by a set for each device."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate, chain, pairwise

import numpy as np
import pyarrow as pa

from idestream_core.arrays import Flags, Ints
from idestream_core.columns.choice import Choice
from idestream_core.columns.subset import Subset
from idestream_core.data.state import State, dumps, loads
from idestream_core.errors import StateError
from idestream_core.models.base import Inputs, Setup
from idestream_core.models.events import Event
from idestream_core.models.snapshot import Snapshot
from idestream_core.pipeline.blueprint import Blueprint
from idestream_core.pipeline.devices import Device, Devices, Plan
from idestream_core.pipeline.explanations import outlier_reasons
from idestream_core.pipeline.layouts import Layouts
from idestream_core.pipeline.model_set import ModelSet
from idestream_core.pipeline.outputs import Answers, blank_answers, fill
from idestream_core.pipeline.second_core import share_out
from idestream_core.pipeline.trainer import Round, Trainer, raise_ids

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


class Fleet:
    def __init__(self, blueprint: Blueprint) -> None:
        self.blueprint, settings = blueprint, blueprint.settings
        self._by_device, self._learn_first = settings.by is not None, settings.learn_first
        self._devices = Devices(
            settings.max_devices, blueprint.first_records, settings.models[0], blueprint.clusters
        )
        self._trainer = Trainer(blueprint, self._devices.events)
        if not blueprint.clusters:
            self.start(Choice(), 0)

    @property
    def choice(self) -> Choice:
        return self._trainer.layouts.choice

    @property
    def setup(self) -> Setup:
        """Of a model with all the columns."""
        return self._trainer.layouts.whole().setup

    def start(self, choice: Choice, row: int) -> None:
        """Begin again on these columns. No id is used twice."""
        for device in list(self._devices):
            self._trainer.retire(device, row)
            self._devices.forget(device)
        self._trainer.floors = dict(self._trainer.next_ids())
        self._trainer.layouts = Layouts(choice, self.blueprint.setup, [])
        if not self._by_device and (choice.columns or not self.blueprint.clusters):
            self._devices.promote(device := Device(_ONLY, row, holds_at=self._learn_first))
            self._trainer.equip(device, self._trainer.layouts.whole())

    def follow(self, choice: Choice, made_by: Blueprint | None = None) -> None:
        """Go on with these columns. Models whose features differ are replaced, and their clusters last."""
        earlier = self.choice
        self._trainer.layouts = Layouts(choice, self.blueprint.setup, self._trainer.layouts.ids)
        if not made_by and (earlier.measured, earlier.columns) == (choice.measured, choice.columns):
            return
        for device in self._devices.members.values():
            if device.layout:
                own = self._trainer.layouts.of(device.layout.subset) if self._by_device else None
                self._trainer.equip(
                    device, own if own and own.choice.columns else self._trainer.layouts.whole(), made_by
                )
                device.review_at = min(device.review_at, device.learnt)
                self._devices.changed.add(device.name)

    def step(self, inputs: Inputs, usable: Flags | None, names: pa.Array | None, learn: bool) -> Outcome:
        """Answer the records. With the devices' `names`, they may include some that are not `usable`."""
        outcome = Outcome(blank_answers(self.blueprint.classes, len(inputs.rows)))
        if names is None:
            work = Round(inputs, outcome.answers, learn)
            self._trainer.advance(device := self._devices.members[_ONLY], work, 0, len(inputs.rows))
            self._trainer.collect([device])
            self._explain(work, np.arange(len(inputs.rows)), outcome)
            return outcome

        def flush(plan: Plan) -> None:
            self._step_each(plan.pending, inputs, learn, outcome)
            plan.pending.clear()
            self._trainer.floors = dict(self._trainer.next_ids())

        assert usable is not None
        plan = self._devices.plan(names, inputs.rows, usable, learn, flush)
        self._step_each(plan.pending, inputs, learn, outcome)
        outcome.refused = plan.refused
        return outcome

    def _step_each(
        self, pending: dict[Device, list[int]], inputs: Inputs, learn: bool, outcome: Outcome
    ) -> None:
        first_records = self.blueprint.first_records
        newcomers = [
            device for device in pending if device.layout is None and device.admitted < first_records
        ]
        if newcomers:  # their answers stay -1
            held = {device: pending.pop(device) for device in newcomers}
            index = _joined(held)
            counts = {device: len(records) for device, records in held.items()}
            self._trainer.hold(counts, inputs.values.take(index, axis=0), inputs.rows[index])
        if not pending:
            return
        order = _joined(pending)
        labels = inputs.labels and [inputs.labels[index] for index in order.tolist()]
        answers = blank_answers(self.blueprint.classes, len(order))
        ordered = Inputs(inputs.values.take(order, axis=0), inputs.rows[order], labels)
        work = Round(ordered, answers, learn)
        work.has_gaps = self.blueprint.clusters and bool(np.isnan(ordered.values).any())
        spans = pairwise(accumulate(map(len, pending.values()), initial=0))
        jobs = (
            partial(self._trainer.advance, one, work, *span) for one, span in zip(pending, spans, strict=True)
        )
        share_out(jobs, len(order) / len(pending) if self.blueprint.clusters else 0)
        self._trainer.collect(pending)
        self._devices.changed.update([device.name for device in pending])
        fill(outcome.answers, order, answers)
        self._explain(work, order, outcome)
        outcome.blank += order[sorted(work.blank)].tolist()
        outcome.missing += sum(work.missing)

    def _explain(self, work: Round, order: Ints, outcome: Outcome) -> None:
        for model, out in enumerate(work.outs):
            if len(outliers := np.flatnonzero(out.outlier)):
                reasons = outlier_reasons(work.inputs.values[outliers], out.evidence[outliers], self.choice)
                outcome.reasons |= {
                    (at, model): why for at, why in zip(order[outliers].tolist(), reasons, strict=True)
                }

    def pop_events(self) -> list[Event]:
        events = self._devices.events.copy()
        self._devices.events.clear()
        return events

    def settle(self) -> None:
        devices = self._devices
        for device in list(devices.newcomers.values()):
            if device.sampled and devices.has_room():
                devices.promote(device)
                self._trainer.begin(device)
        for device in devices.members.values():
            if device.models and device.learnt != device.holds_at:
                device.models.settle()
        self._trainer.collect(devices.members.values())
        devices.changed.update(devices.members)

    def rewind(self, same_records: bool) -> None:
        for device in self._devices.members.values():
            if device.models:
                device.models.rewind(same_records)
        self._devices.rewind()
        self._devices.events.clear()

    def learn_anew(self) -> None:
        """Count the records of --learn-first from here."""
        for device in self._devices.members.values():
            device.holds_at = self._learn_first and device.learnt + self._learn_first

    @property
    def next_ids(self) -> dict[str, int]:
        return (
            dict.fromkeys(self.blueprint.settings.models if self.blueprint.clusters else (), 0)
            | self._trainer.next_ids()
        )

    def skip_ids(self, next_ids: Mapping[str, int]) -> None:
        raise_ids(self._trainer.floors, next_ids)
        raise_ids(self._trainer.next_ids(), next_ids)
        for device in self._devices.members.values():
            if device.models:
                device.models.skip_ids(next_ids)
        self._devices.changed.update(self._devices.members)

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
            "feature_ids": self._trainer.layouts.ids,
            "floors": self._trainer.floors,
            "next_ids": self._trainer.next_ids(),
            "counters": devices.counters,
            "size": len(devices.members) + len(devices.newcomers),
        }
        changed, devices.changed = devices.changed, set()
        if not self._by_device:
            return state | {"members": list(map(_device_state, devices))}, {}
        parts: dict[str, bytes | None] = {}
        for name in sorted(changed if changed_only else changed.union(devices.members, devices.newcomers)):
            device = devices.members.get(name) or devices.newcomers.get(name)
            parts[_PART + name] = self._saved(device) if device else None
        return state, parts

    def _saved(self, device: Device) -> bytes:
        data, device.is_saved = dumps(_device_state(device)), True
        if device.layout:
            device.put_away(partial(_unpacked, self.blueprint, device.layout.setup, data))
        return data

    def restore(
        self, state: State, parts: Mapping[str, bytes | None], choice: Choice, made_by: Blueprint
    ) -> None:
        """The models are as they were made. `follow` brings them to this fleet's settings."""
        saved = [data for name, data in parts.items() if name.startswith(_PART) and data]
        if len(state.get("members", saved)) != state["size"]:
            raise StateError(f"the state is corrupt: it has {len(saved)} of its {state['size']} devices")
        self._trainer.layouts = Layouts(choice, made_by.setup, state["feature_ids"])
        self._trainer.floors = state["floors"]
        raise_ids(self._trainer.next_ids(), state["next_ids"])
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
            device.layout = self._trainer.layouts.of(Subset(*map(tuple, state["subset"])))
            device.models = made_by.build(device.layout.setup)
            device.models.set_state(state)
        return device


def _unpacked(blueprint: Blueprint, setup: Setup, data: bytes) -> ModelSet:
    models = blueprint.build(setup)
    models.set_state(loads(data))
    return models


def _joined(pending: Mapping[Device, list[int]]) -> Ints:
    return np.fromiter(chain.from_iterable(pending.values()), np.int64)


def _device_state(device: Device) -> State:
    return {
        "device": device.name,
        **{name: getattr(device, name) for name in _SAVED},
        "sample": np.frombuffer(bytes(device.sample), np.uint8),
        "subset": device.layout and device.layout.subset,
        **(device.models.get_state() if device.models else {}),
    }
