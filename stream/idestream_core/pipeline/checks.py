"""Signs that a run was set up for other data, or other saved state, than it gets."""

from __future__ import annotations

import logging
from collections import Counter, deque
from collections.abc import Collection, Mapping, Sequence

import pyarrow as pa

from idestream_core.columns.rules import place_among
from idestream_core.columns.stage import PATIENCE
from idestream_core.data.batch import Batch, Fault
from idestream_core.data.names import find_column, fold, listed, require_column
from idestream_core.data.records import MAX_FIELDS
from idestream_core.errors import SettingError, StateError
from idestream_core.models.events import Event
from idestream_core.pipeline.blueprint import Blueprint
from idestream_core.pipeline.passthrough import KEY, MAX_DEVICE_BYTES
from idestream_core.settings import Settings

log = logging.getLogger(__name__)

_TIME_PARTS = 6
_MAY_COME_LATE = ("--features", "--ignore")
REJECTED_RUN = 32  # of one device's records, which make an event
RECENT = 200  # records; a burst of poison messages is shorter
FAILING_SHARE = 0.95  # "nearly all"; a topic of mixed kinds stays below it


def changed_settings(old: Blueprint, new: Blueprint) -> dict[str, str]:
    """A sentence for each option that shapes what is learnt and differs. Not all may differ."""
    before, after = _shaping(old.settings), _shaping(new.settings)
    if new.settings.categories is None:
        del after["--categories"]
    changes = {}
    for option, value in after.items():
        if option in before and before[option] != value:
            then, now = ("unset" if each in ("", None) else each for each in (before[option], value))
            changes[option] = f"{option} was {then}, and is now {now}"
            if option == "--by" or not (option == "--learn-first" or (old.clusters and new.clusters)):
                raise StateError(f"the state was made with other settings: {option} was {then}, not {now}")
    return changes


def _shaping(settings: Settings) -> dict[str, object]:
    """Label, time and kept columns are not among these."""
    options: dict[str, object] = {
        "--model": ",".join(settings.models),
        "--seed": settings.seed,
        "--scale": settings.scale,
        "--features": ",".join(map(fold, settings.features)),
        "--ignore": ",".join(sorted(map(fold, settings.ignore))),
        "--by": fold(settings.by or ""),
        "--categories": "off" if settings.categories is False else "on",
        "--missing": ",".join(settings.missing),
        "--learn-first": settings.learn_first,
        "--false-alarms": settings.false_alarms,
    }
    for model, values in settings.parameters.items():
        options |= {f"--set {model}.{name}": value for name, value in values.items()}
    return options


class NameCheck:
    """The columns that the options name must exist, though a topic or a field may take its time."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.seen: dict[str, None] = {}  # column names, in order
        self.checked = False
        self._records = 0
        self._is_topic = False
        self._saved: Sequence[str] | None = None  # the features of a state that was made on other input
        if settings.label and fold(settings.label) in map(fold, settings.features):
            raise SettingError(
                f"--features: {settings.label!r} is the label, which no model may take as input"
            )
        if both := [name for name in settings.features if find_column(settings.ignore, name)]:
            raise SettingError(f"--features and --ignore both name {listed(both)}")
        if len(settings.time) > _TIME_PARTS:
            raise SettingError("--time takes one column, a date and a clock, or year, month, day and so on")
        if settings.time_format and not settings.time:
            raise SettingError("--time-format needs --time, to name the column")

    def resume(self, checked: bool, saved: Sequence[str] | None) -> None:
        self.checked, self._saved = checked and saved is None, saved

    def due(self, columns_chosen: bool) -> bool:
        """Heartbeats lack the named columns, so the check waits for records that are surely none."""
        return not self.checked and (self._records >= PATIENCE or (columns_chosen and self._saved is None))

    def see(self, batch: Batch) -> None:
        self._records += batch.size
        self._is_topic = batch.keys is not None
        if len(self.seen) < MAX_FIELDS:
            self.seen |= dict.fromkeys(batch.table.schema.names)
        if self._settings.by == KEY and batch.keys is None:
            raise SettingError(f"--by {KEY} needs the keys of a Kafka topic; for a file, name a column")

    def require(self, *, label: bool, at_end: bool) -> None:
        """A column that may yet come, or be in another partition, is only warned of before the end."""
        settings = self._settings
        options = {
            "--features": settings.features,
            "--label": [settings.label] if label and settings.label else [],
            "--ignore": settings.ignore,
            "--keep": settings.keep,
            "--time": settings.time,
            "--by": [settings.by] if settings.by and settings.by != KEY else [],
        }
        for option, names in options.items():
            for name in names if self.seen else ():
                is_branch = option in _MAY_COME_LATE and any(
                    place_among(seen, [fold(name)]) is not None for seen in self.seen
                )
                if is_branch or find_column(self.seen, name):
                    continue
                if at_end or option == "--by" or not (self._is_topic or option in _MAY_COME_LATE):
                    require_column(self.seen, name, option)
                log.warning(
                    f"{option}: there is no column {name!r} so far; the columns are {listed(self.seen)}"
                )
        # A sensor may be gone, but a model that lacks half its features was made for other data.
        lacking = [name for name in self._saved or () if find_column(self.seen, name) is None]
        if self.seen and lacking and 2 * len(lacking) >= len(self._saved or ()):
            raise StateError(f"the state was made with other features: this input has no {listed(lacking)}")
        self.checked = True


class RejectWatch:
    """Tells when nearly all recent records are rejects, wherever in a batch that came about."""

    def __init__(self) -> None:
        self.failing: str | None = None
        self._count = 0  # of the records that tell either way
        self._recent: deque[tuple[int, Fault]] = deque(maxlen=int(FAILING_SHARE * RECENT))

    def observe(
        self, size: int, faults: Mapping[int, Fault], excused: Collection[int], seen: Collection[str]
    ) -> None:
        self.failing = None
        skipped = 0
        for index in sorted(faults):
            if index in excused:
                skipped += 1
                continue
            self._recent.append((self._count + index - skipped, faults[index]))
            full = len(self._recent) == self._recent.maxlen
            if full and not self.failing and self._recent[-1][0] - self._recent[0][0] < RECENT:
                self.failing = self._explain(seen)
        self._count += size - skipped

    def _explain(self, seen: Collection[str]) -> str:
        [(reason, _)] = Counter(fault.reason for _, fault in self._recent).most_common(1)
        detail = next(fault.detail for _, fault in reversed(self._recent) if fault.reason == reason)
        fields = f"; its fields are {listed(seen)}" if seen and reason in ("no_features", "no_device") else ""
        count = f"{len(self._recent)} of the last {RECENT} records"
        return f"{count} were rejected, most as {reason} ({detail}{fields})"


class DeviceRejects:
    """Tells of a device whose records are all rejected, and of the first that is accepted again."""

    def __init__(self, settings: Settings) -> None:
        self.runs: dict[str, list[int]] = {}  # by device: its rejects in a row, and the row of the first
        self._model, self._most = settings.models[0], settings.max_devices + RECENT

    def observe(self, devices: pa.Array, faults: Mapping[int, Fault], first_row: int) -> list[Event]:
        events: list[Event] = []
        for index, name in enumerate(devices.to_pylist() if faults or self.runs else ()):
            row, fault = first_row + index, faults.get(index)
            if fault is None:
                if name in self.runs and self.runs.pop(name)[0] >= REJECTED_RUN:
                    events.append(Event("device", row, self._model, change="resumed", device=name))
            elif name and len(name) <= MAX_DEVICE_BYTES:
                if name not in self.runs and len(self.runs) >= self._most:
                    self.runs = {name: run for name, run in self.runs.items() if run[0] >= REJECTED_RUN}
                    self.runs = self.runs if 2 * len(self.runs) < self._most else {}
                run = self.runs.setdefault(name, [0, row])
                run[0] += 1
                if run[0] == REJECTED_RUN:
                    event = Event(
                        "device", row, self._model, start_row=run[1], change="rejected", device=name
                    )
                    event.description = fault.detail
                    events.append(event)
        return events
