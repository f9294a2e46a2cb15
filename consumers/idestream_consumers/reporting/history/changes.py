"""A stream's changes: each drift with its end, ranked by how much and for how long the stream differed."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

from idestream_consumers.reporting.words import read_time
from idestream_core.columns.times import NO_TIME

if TYPE_CHECKING:
    from collections.abc import Sequence

    from idestream_consumers.reporting.history.devices import Devices
    from idestream_consumers.reporting.history.evidence import Evidence
    from idestream_core.models.events import Event

# Beyond these, the least important make way, but never the latest or the open ones.
KEPT_CHANGES = 500  # more than anyone reads; with --by, as many again as there may be devices
KEPT_EVIDENCE = 500
LATEST = 25

State = Literal["open", "recovered", "superseded", "unknown"]


class Moment(NamedTuple):
    row: int
    time: int  # microseconds, or NO_TIME


def start_of(event: Event) -> Moment:
    if event.start_row is None:
        return Moment(event.row, read_time(event.time)[0] if event.time else NO_TIME)
    return Moment(event.start_row, read_time(event.start_time)[0] if event.start_time else NO_TIME)


@dataclass(eq=False, slots=True)
class Change:
    drift: Event
    number: int  # from 1, in the order of noticing
    start: Moment
    end: Moment  # where it recovered or was superseded, or else its device's last record
    state: State = "open"
    recovery: Event | None = None
    evidence: Evidence | None = None

    @property
    def ended(self) -> bool:
        return self.state != "open"

    @property
    def rows(self) -> int:
        return max(self.end.row - self.start.row, 0) + (not self.ended)

    def takes_back(self, earlier: Change) -> bool:
        """Whether it brings the other's leading feature over halfway back."""
        return any(
            (own.name, own.what, own.value) == (lead.name, lead.what, lead.value)
            and abs(own.after - lead.before) < abs(own.after - lead.after)
            for lead in (earlier.drift.features or [])[:1]
            for own in self.drift.features or []
        )

    @property
    def importance(self) -> float:
        return (self.drift.size or 0) * self.rows


class Changes:
    def __init__(self, devices: Devices) -> None:
        self.kept: list[Change] = []  # in the order of noticing
        self.count = 0
        self._devices = devices
        self._by_device: dict[str | None, list[Change]] = {}

    def begin(self, drift: Event) -> Change:
        self.count += 1
        start = start_of(drift)
        self.kept.append(change := Change(drift, self.count, start, start))
        self._open(change)
        return change

    def _open(self, change: Change) -> None:
        """Make it its device's latest change, and the only open one."""
        own = [each for each in self._by_device.get(change.drift.device, []) if each is not change]
        for earlier in own:
            if not earlier.ended:
                earlier.end, earlier.state = change.start, "superseded"
        change.state, self._by_device[change.drift.device] = "open", [*own, change]

    def recover(self, recovery: Event) -> None:
        """It ends its drift's change and all later ones. The change before them is then open again."""
        later: list[Change] = []
        for change in reversed(self._by_device.get(recovery.device, [])):
            if change.state == "unknown":
                return
            if change.recovery:
                continue
            if change.drift.row < (recovery.drift_row or 0):
                change.state = "open"
                return
            change.recovery = recovery
            if undoing := next((each for each in later if each.takes_back(change)), None):
                change.end = undoing.start
            else:
                change.end, change.state = start_of(recovery), "recovered"
            later.insert(0, change)

    def take_over(self, row: int, open_drifts: Sequence[Event]) -> None:
        """Another worker has had the stream until `row`, and only it knows how the other changes ended."""
        for change in self.of(None):
            if not change.ended:
                change.state = "unknown"
        known = {(change.drift.device, change.drift.row): change for change in self.kept}
        for drift in open_drifts:
            change = known.get((drift.device, drift.row)) or self.begin(drift)
            change.end = Moment(row - 1, NO_TIME)
            self._open(change)

    def of(self, device: str | None) -> list[Change]:
        """In the order of noticing: those of one device, or all."""
        changes = self.kept if device is None else self._by_device.get(device, [])
        table = self._devices.table
        for change in changes:
            slot = None if change.ended else self._devices.slot(change.drift.device)
            if slot is not None and table["last_row"][slot] >= change.end.row:
                change.end = Moment(int(table["last_row"][slot]), int(table["last_time"][slot]))
        return changes

    def ranked(self, device: str | None = None) -> list[Change]:
        return sorted(self.of(device), key=lambda change: -change.importance)

    def states(self) -> Counter[str]:
        return Counter(change.state for change in self.kept)

    def trim(self) -> None:
        room = KEPT_CHANGES + len(self._devices.slots.of)
        if len(self.kept) <= KEPT_EVIDENCE + LATEST:
            return
        older = [each for each in self.ranked() if each.ended and each.number <= self.count - LATEST]
        for change in [change for change in older if change.evidence][KEPT_EVIDENCE:]:
            change.evidence = None
        if gone := set(older[room:]):
            self.kept = [change for change in self.kept if change not in gone]
            self._by_device = {}
            for change in self.kept:
                self._by_device.setdefault(change.drift.device, []).append(change)
