"""Which devices have a place in the fleet, and which have fallen silent. All is counted in rows."""

from __future__ import annotations

import heapq
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from operator import attrgetter
from typing import TYPE_CHECKING

from idestream_core.models.events import Event
from idestream_core.pipeline.arrivals import Arrivals, by_device

if TYPE_CHECKING:
    import pyarrow as pa

    from idestream_core.arrays import Flags, Ints
    from idestream_core.pipeline.layouts import Layout
    from idestream_core.pipeline.model_set import ModelSet

IDLE_ROUNDS = 10  # a device is idle when a full fleet could have reported this often since its last record
NEWCOMERS = 3  # for each place in the fleet, the devices that may be gathering their first records
_FEW_RECORDS = 8  # a newcomer with fewer records may be displaced, by one in as many records of others
_SILENT_GAPS = 5  # times its longest gap so far; a device that reports at random waits so long once in 10^8
_LEAST_SILENCE = 100  # rows
_LONG_AGO = -(2**60)
_LEAST_BULK, _BULK_PER_MEMBER = 256, 4  # records; fewer are quicker to go through than to group


@dataclass(slots=True, eq=False)
class Device:
    name: str
    last_row: int
    longest_gap: int = 1  # rows from one of its records to the next
    is_silent: bool = False
    admitted: int = 0  # records while it was a newcomer
    learnt: int = 0  # records that it learnt from, or holds for that
    holds_at: int | None = None  # `learnt` at which its models stop learning
    review_at: int = 0  # `learnt` at which its columns are next sampled
    sample: bytearray = field(default_factory=bytearray)
    sampled: int = 0
    layout: Layout | None = None
    _models: ModelSet | None = None
    _unpack: Callable[[], ModelSet] | None = None
    has_timer: bool = False
    is_saved: bool = False

    @property
    def models(self) -> ModelSet | None:
        if self._unpack:
            self.models = self._unpack()
        return self._models

    @models.setter
    def models(self, models: ModelSet | None) -> None:
        self._models, self._unpack = models, None

    def put_away(self, unpack: Callable[[], ModelSet]) -> None:
        """Drop the models until they are next needed, so that they and their checkpoint are not both held."""
        self._models, self._unpack = None, unpack

    @property
    def patience(self) -> int:
        """Rows for which it may be unheard before it is reported as silent."""
        return max(_SILENT_GAPS * self.longest_gap, _LEAST_SILENCE)

    @property
    def deadline(self) -> int:
        return self.last_row + self.patience


@dataclass
class Plan:
    """The index of each record, by what is to become of it."""

    pending: dict[Device, list[int]] = field(default_factory=dict)
    refused: list[int] = field(default_factory=list)


class Devices:
    """A newcomer only holds its records. With enough of them it becomes a member, and gets models.

    When the fleet is full, it takes the place of an idle member, or else its records are turned away.
    """

    def __init__(self, cap: int, needed: int, model: str, clusters: bool) -> None:
        self.members: OrderedDict[str, Device] = OrderedDict()  # both with the longest silent first
        self.newcomers: OrderedDict[str, Device] = OrderedDict()
        self.counters = {"evicted_devices": 0, "overflow_records": 0}
        self.changed: set[str] = set()  # since the last checkpoint
        self.events: list[Event] = []
        self._cap, self._needed, self._model = cap, needed, model
        self._clusters = clusters  # else the models are classifiers, which have no -1 to answer with
        self._timers: list[tuple[int, str]] = []  # a heap of rows before which a device cannot be silent

    def __iter__(self) -> Iterator[Device]:
        return chain(self.members.values(), self.newcomers.values())

    def plan(
        self, names: pa.Array, rows: Ints, usable: Flags, learn: bool, flush: Callable[[Plan], None]
    ) -> Plan:
        """Go through each record's device and row.

        `flush` must do what is pending. It is called before a member is evicted.
        """
        if len(rows) >= _LEAST_BULK + _BULK_PER_MEMBER * len(self.members) and (
            plan := self._plan_in_bulk(by_device(names, rows, usable), int(rows[-1]))
        ):
            return plan
        plan, members, timers = Plan(), self.members, self._timers
        records = zip(names.to_pylist(), rows.tolist(), usable.tolist(), strict=True)
        pending = plan.pending
        for index, (name, row, is_usable) in enumerate(records):
            device = members.get(name)
            if device is not None:
                members.move_to_end(device.name)
                if row - device.last_row > device.longest_gap:
                    self._note_gap(device, row)
                device.last_row = row
                if not is_usable:
                    self.changed.add(device.name)
                elif device in pending:
                    pending[device].append(index)
                else:
                    pending[device] = [index]
            elif name is not None and is_usable and (learn or not self._clusters):
                self._welcome(name, row, index, plan, flush)
            if timers and timers[0][0] < row:
                self._check_silence(row)
        return plan

    def _plan_in_bulk(self, groups: Iterable[Arrivals], end: int) -> Plan | None:
        """The same plan, a device at a time. None if one is no member, falls silent or resumes."""
        heard: dict[Device, Arrivals] = {}
        for group in groups:
            device = self.members.get(group.name)
            if device is None or device.is_silent:
                return None
            longest = max(group.first_row - device.last_row, group.longest_gap, end - group.last_row)
            if longest > device.patience:
                return None
            heard[device] = group
        if any(one not in heard and one.has_timer and one.deadline < end for one in self.members.values()):
            return None
        for device, (name, first_row, last_row, longest_gap, _) in heard.items():
            self.members.move_to_end(name)
            self.changed.add(name)
            longest_gap, device.last_row = max(longest_gap, first_row - device.last_row), last_row
            if longest_gap > device.longest_gap:
                device.longest_gap = longest_gap
                self._set_timer(device)
        return Plan({device: group.usable for device, group in heard.items() if group.usable})

    def _welcome(self, name: str, row: int, index: int, plan: Plan, flush: Callable[[Plan], None]) -> None:
        device = self.newcomers.get(name)
        if device is None:
            if len(self.newcomers) >= NEWCOMERS * self._cap and not self._displace_newcomer(row, plan):
                if not self._clusters:
                    plan.refused.append(index)
                self.counters["overflow_records"] += 1
                return
            device = self.newcomers[name] = Device(name, row)
        self.newcomers.move_to_end(name)
        if device.last_row >= 0:
            device.longest_gap = max(device.longest_gap, row - device.last_row)
        device.last_row = row
        self.changed.add(name)
        if device.admitted + 1 >= self._needed:
            if len(self.members) >= self._cap and not self._evict_idle(row, plan, flush):
                plan.refused.append(index)
                self.counters["overflow_records"] += 1
                return
            self.promote(device)
        device.admitted += 1
        plan.pending.setdefault(device, []).append(index)

    def _is_idle(self, device: Device, row: int) -> bool:
        return device.is_silent or row - device.last_row > IDLE_ROUNDS * self._cap

    def _displace_newcomer(self, row: int, plan: Plan) -> bool:
        """If each displaced the oldest, more devices than there is room for would never get anywhere."""
        oldest = next(iter(self.newcomers.values()))
        is_drawn = (row * 0x9E3779B1 >> 16) % _FEW_RECORDS == 0
        if not (self._is_idle(oldest, row) or (is_drawn and oldest.admitted < _FEW_RECORDS)):
            return False
        plan.pending.pop(oldest, None)
        self.forget(oldest)
        return True

    def _evict_idle(self, row: int, plan: Plan, flush: Callable[[Plan], None]) -> bool:
        oldest = next(iter(self.members.values()))
        if not self._is_idle(oldest, row):
            return False
        flush(plan)
        self.forget(oldest)
        self.counters["evicted_devices"] += 1
        return True

    def has_room(self) -> bool:
        return len(self.members) < self._cap

    def promote(self, device: Device) -> None:
        self.newcomers.pop(device.name, None)
        self.members[device.name] = device
        self._set_timer(device)

    def forget(self, device: Device) -> None:
        del (self.members if device.name in self.members else self.newcomers)[device.name]
        if device.is_saved:
            self.changed.add(device.name)
        else:
            self.changed.discard(device.name)

    def _note_gap(self, device: Device, row: int) -> None:
        """A silence only doubles the patience, so that the next of its length is told too."""
        if device.is_silent:
            self.events.append(Event("device", row, self._model, change="resumed", device=device.name))
            device.is_silent, device.longest_gap = False, 2 * device.longest_gap
        elif device.last_row >= 0:
            device.longest_gap = row - device.last_row
        device.last_row = row
        self._set_timer(device)

    def _set_timer(self, device: Device) -> None:
        """A device whose records all came in one run, as in a sorted file, is not expected back."""
        if device.longest_gap > 1 and device.last_row >= 0 and not (device.has_timer or device.is_silent):
            device.has_timer = True
            heapq.heappush(self._timers, (device.deadline, device.name))

    def _check_silence(self, row: int) -> None:
        timers, silent = self._timers, []
        while timers and timers[0][0] < row:
            device = self.members.get(timers[0][1])
            if device and device.has_timer and (deadline := device.deadline) >= row:
                heapq.heapreplace(timers, (deadline, device.name))
                continue
            heapq.heappop(timers)
            if device and device.has_timer:
                device.has_timer, device.is_silent = False, True
                silent.append(device)
        for device in sorted(silent, key=attrgetter("name")) if silent else ():
            self.changed.add(device.name)
            event = Event("device", row, self._model, start_row=device.last_row + 1, change="silent")
            event.device = device.name
            self.events.append(event)

    def rewind(self) -> None:
        """Rows begin again, so a device is only missed once it has been heard."""
        self._timers.clear()
        for device in self:
            device.last_row, device.has_timer, device.is_silent = _LONG_AGO, False, False
