"""The models of a pipeline: one set, or with --by a set for each device."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from itertools import accumulate, chain, pairwise, starmap

import numpy as np

from idestream_core.arrays import Ints
from idestream_core.data.state import State, dumps, loads
from idestream_core.errors import SettingError, StateError
from idestream_core.models.base import Inputs, Model, Setup
from idestream_core.models.clustering.base import Assignments, Clusterer
from idestream_core.models.events import Event
from idestream_core.models.registry import model_class
from idestream_core.models.snapshot import Snapshot
from idestream_core.pipeline.model_set import ModelSet
from idestream_core.pipeline.outputs import Answers, blank_answers, fill
from idestream_core.settings import Settings

IDLE_ROUNDS = 10  # a device is idle when a full fleet could have reported this often since its last record
PER_DEVICE = {"ide": {"window": 256}}  # defaults under --by, so that 10,000 models and a checkpoint fit 1 GB
_PART = "device/"
_ONLY = ""  # the device of a run without --by


@dataclass(slots=True, eq=False)
class _Member:
    device: str
    models: ModelSet
    last_row: int = 0


class Fleet:
    """When the fleet is full, a new device takes the place of an idle one, or else is turned away."""

    def __init__(self, settings: Settings) -> None:
        self.classes = [model_class(name) for name in settings.models]
        _check(settings, self.classes)
        defaults = PER_DEVICE if settings.by else {}
        self.parameters = [
            cls.check_parameters(defaults.get(cls.name, {}) | settings.parameters.get(cls.name, {}))
            for cls in self.classes
        ]
        self.setup = Setup(
            settings.features, settings.seed, settings.scale == "auto", false_alarms=settings.false_alarms
        )
        self._events: list[Event] = []
        self._by_device = settings.by is not None
        self._cap = settings.max_devices
        self._members: OrderedDict[str, _Member] = OrderedDict()  # the longest silent first
        self._floors: dict[str, int] = {}  # by model: ids below this were issued by models that are gone
        self._next_ids: dict[str, int] = {}
        self._counters = {"evicted_devices": 0, "overflow_records": 0}
        self._changed: set[str] = set()  # since the last checkpoint

    def start(self, features: tuple[str, ...], row: int) -> None:
        """Begin again on these features. No id is used twice."""
        for member in list(self._members.values()):
            for model in member.models.models:
                retired = (
                    Event("retired", row, model.name, view.id, []) for view in model.snapshot().clusters
                )
                self._report(member, retired)
            self._evict(member)
        self.setup = self.setup._replace(features=features)
        if not self._by_device:
            self._admit(_ONLY, row)

    def step(self, inputs: Inputs, devices: list[str] | None, learn: bool) -> tuple[Answers, list[int]]:
        """The answers for all the records, and the index of each that was turned away."""
        if devices is None:
            answers = self._members[_ONLY].models.step(inputs, learn)
            self._collect(self._members.values())
            return answers, []
        answers = blank_answers(self.classes, len(devices))
        members, refused = self._members, []
        pending: dict[_Member, list[int]] = {}
        for index, (device, row) in enumerate(zip(devices, inputs.rows.tolist(), strict=True)):
            member = members.get(device)
            if member is None:
                if len(members) >= self._cap:
                    oldest = next(iter(members.values()))
                    if row - oldest.last_row <= IDLE_ROUNDS * self._cap:
                        refused.append(index)
                        continue
                    if oldest in pending:
                        self._step_each({oldest: pending.pop(oldest)}, inputs, learn, answers)
                    self._evict(oldest)
                    self._counters["evicted_devices"] += 1
                member = self._admit(device, row)
            members.move_to_end(device)
            member.last_row = row
            pending.setdefault(member, []).append(index)
        self._step_each(pending, inputs, learn, answers)
        self._counters["overflow_records"] += len(refused)
        return answers, refused

    def _step_each(
        self, pending: dict[_Member, list[int]], inputs: Inputs, learn: bool, answers: Answers
    ) -> None:
        """Sort the records by device, so that each model works on slices: a device may have just one."""
        order: Ints = np.fromiter(chain.from_iterable(pending.values()), np.int64)
        values, rows, sorted_answers = (
            inputs.values[order],
            inputs.rows[order],
            blank_answers(self.classes, len(order)),
        )
        spans = list(starmap(slice, pairwise(accumulate(map(len, pending.values()), initial=0))))
        if issubclass(self.classes[0], Clusterer):
            outs = [Assignments.empty(len(order))._replace(**columns) for columns in sorted_answers]
            for member, span in zip(pending, spans, strict=True):
                parts = [out.part(span) for out in outs]
                member.models.assign(values[span], rows[span], learn, parts)
        else:
            for member, span in zip(pending, spans, strict=True):
                labels = inputs.labels and [inputs.labels[index] for index in order[span]]
                fill(
                    sorted_answers, span, member.models.step(Inputs(values[span], rows[span], labels), learn)
                )
        fill(answers, order, sorted_answers)
        self._collect(pending)

    def _collect(self, members: Collection[_Member]) -> None:
        """Take in what these devices' models have done."""
        self._changed.update([member.device for member in members])
        for member in members:
            self._report(member, member.models.pop_events())
            _raise(self._next_ids, member.models.next_ids)

    def _report(self, member: _Member, events: Iterable[Event]) -> None:
        for event in events:
            event.device = member.device if self._by_device else None
            self._events.append(event)

    def _admit(self, device: str, row: int) -> _Member:
        models = ModelSet(self.classes, self.parameters, self.setup, self._by_device)
        member = self._members[device] = _Member(device, models, row)
        models.skip_ids(self._floors)
        return member

    def _evict(self, member: _Member) -> None:
        _raise(self._floors, member.models.next_ids)
        del self._members[member.device]
        self._changed.add(member.device)

    def pop_events(self) -> list[Event]:
        events, self._events = self._events, []
        return events

    def rewind(self, same_records: bool) -> None:
        self._events.clear()
        for member in self._members.values():
            member.models.rewind(same_records)

    def settle(self) -> None:
        for member in self._members.values():
            member.models.settle()
        self._collect(self._members.values())

    @property
    def next_ids(self) -> dict[str, int]:
        return {cls.name: 0 for cls in self.classes if issubclass(cls, Clusterer)} | self._next_ids

    def skip_ids(self, next_ids: Mapping[str, int]) -> None:
        _raise(self._floors, next_ids)
        _raise(self._next_ids, next_ids)
        for member in self._members.values():
            member.models.skip_ids(next_ids)
        self._changed.update(self._members)

    def snapshots(self, device: str | None) -> dict[str, Snapshot]:
        if self._by_device and device is None:
            counters = {name: float(count) for name, count in self._counters.items()}
            overview = Snapshot(
                self.setup.features, gauges={"devices": len(self._members)}, counters=counters
            )
            return {cls.name: overview for cls in self.classes}
        member = self._members.get(device or _ONLY)
        if member is None:
            return {cls.name: Snapshot() for cls in self.classes}
        return member.models.snapshots()

    def checkpoint(self, changed_only: bool) -> tuple[State, dict[str, bytes | None]]:
        """The fleet's share of the main part, and a part for each device."""
        state: State = {
            "features": self.setup.features,
            "floors": self._floors,
            "next_ids": self._next_ids,
            "counters": self._counters,
            "size": len(self._members),
        }
        changed, self._changed = self._changed, set()
        if not self._by_device:
            return state | {"members": [_member_state(member) for member in self._members.values()]}, {}
        parts: dict[str, bytes | None] = {}
        for device in sorted(changed if changed_only else changed.union(self._members)):
            member = self._members.get(device)
            parts[_PART + device] = dumps(_member_state(member)) if member else None
        return state, parts

    def restore(self, state: State, parts: Mapping[str, bytes | None]) -> None:
        saved = [data for name, data in parts.items() if name.startswith(_PART) and data]
        if len(state.get("members", saved)) != state["size"]:
            raise StateError(f"the state is corrupt: it has {len(saved)} of its {state['size']} devices")
        self.setup = self.setup._replace(features=tuple(state["features"]))
        self._members, self._floors, self._changed = OrderedDict(), {}, set()
        for each in state.get("members") or map(loads, saved):
            self._admit(each["device"], each["last_row"]).models.set_state(each)
        self._members = OrderedDict(sorted(self._members.items(), key=lambda item: item[1].last_row))
        self._floors, self._next_ids, self._counters = state["floors"], state["next_ids"], state["counters"]


def _member_state(member: _Member) -> State:
    return {"device": member.device, "last_row": member.last_row, **member.models.get_state()}


def _raise(ids: dict[str, int], least: Mapping[str, int]) -> None:
    ids.update({name: value for name, value in least.items() if value > ids.get(name, 0)})


def _check(settings: Settings, classes: list[type[Model]]) -> None:
    if not classes or len(set(classes)) < len(classes):
        raise SettingError("--model: name at least one model, and each only once")
    if len({cls.kind for cls in classes}) > 1:
        kinds = ", ".join(f"{cls.name} takes {cls.kind}" for cls in classes)
        raise SettingError(f"--model: the models of one run must take the same kind of input, but {kinds}")
    for name in settings.parameters:
        if name not in settings.models:
            raise SettingError(
                f"--set: {name!r} is not among this run's models ({', '.join(settings.models)})"
            )
    if settings.max_devices < 1:
        raise SettingError("--max-devices must be at least 1")
