"""The columns that go from input to output without reaching a clusterer: label, time, device and --keep."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from idestream_core.arrays import Flags, Ints
from idestream_core.columns.rules import Rules
from idestream_core.columns.time_columns import evident_time
from idestream_core.columns.timeline import Timeline
from idestream_core.columns.times import NO_TIME, UNREAD_TIMES, TimeReader, Times
from idestream_core.data.batch import Batch, Fault
from idestream_core.data.cells import as_names, as_text
from idestream_core.data.columnar import from_texts, to_numpy
from idestream_core.data.names import find_column, fold, spellings
from idestream_core.data.state import State
from idestream_core.errors import SettingError
from idestream_core.models.events import Event
from idestream_core.settings import Settings

KEY = "@key"
MAX_DEVICE_BYTES = 1000  # a device's name is the key of its checkpoint
MAX_PASSED_BYTES = 100_000  # escaped for JSON, these still fit one Kafka message of 1 MB
_NO_DEVICE = Fault("no_device", "the record does not name its device")
_LONG_DEVICE = Fault("too_large", f"the device's name is longer than {MAX_DEVICE_BYTES:,} bytes")
_LONG_PASSED = Fault("too_large", f"the label and kept columns are longer than {MAX_PASSED_BYTES:,} bytes")


class Passed(NamedTuple):
    """Text columns with a cell for each record of a batch."""

    columns: dict[str, pa.Array]  # by their names in the output
    labels: pa.Array | None
    devices: pa.Array | None
    times: Times | None
    faults: dict[int, Fault]


class Passing:
    def __init__(self, settings: Settings, naming: Sequence[str], finds_time: bool) -> None:
        """`naming` are columns that name a record, to pass on if the input has them."""
        self._settings = settings
        self._naming = naming
        self._has_default_label = not settings.label and "label" not in map(fold, settings.features)
        self._found: set[str] = set()  # of the columns that nobody asked for
        self._clock = TimeReader(settings.time, settings.time_format, strict=bool(settings.time))
        self._may_find_time = finds_time and not settings.time and "time" not in settings.keep
        self._seeks_time = self._may_find_time
        self._timeline = Timeline()
        self._unread_times: int | None = 0  # None once a time has been read

    def read(self, batch: Batch) -> Passed:
        settings = self._settings
        optional = [*self._naming, *["label"] * self._has_default_label]
        self._found.update(name for name in optional if find_column(batch.table.schema.names, name))
        columns = {}
        labels = devices = times = None
        if settings.label or "label" in self._found:
            labels = columns["label"] = _text(batch, settings.label or "label", as_name=True)
        if self._seeks_time:
            self._seek_time(batch)
        if self._clock.columns:
            self._clock.strict &= batch.keys is None  # a worker could not get past those records
            times = self._clock.read(batch.table, batch.size)
            columns["time"] = times.text()
        if times is not None and settings.time:
            self._count_unread(batch, times)
        if settings.by:
            devices = columns["device"] = (
                _keys(batch) if settings.by == KEY else _text(batch, settings.by, as_name=True)
            )
        sources = {"label": [settings.label or "label"], "time": settings.time, "device": [settings.by]}
        for name in dict.fromkeys([*(name for name in self._naming if name in self._found), *settings.keep]):
            if name not in columns:
                columns[name] = _text(batch, name)
            elif name not in sources.get(name, ()):
                columns[f"input_{name}"] = _text(batch, name)
        faults = _oversized(list(columns.values()))
        if devices is not None:
            faults |= _flagged(_lengths(devices) == 0, _NO_DEVICE)
            faults |= _flagged(_lengths(devices) > MAX_DEVICE_BYTES, _LONG_DEVICE)
        return Passed(columns, labels, devices, times, faults)

    def _seek_time(self, batch: Batch) -> None:
        """The first readable record decides, since a file's first line of output fixes its columns."""
        first = next((index for index in range(batch.size) if index not in batch.faults), None)
        if first is not None and batch.table.num_columns:
            record, rules = batch.table.slice(first, 1), Rules.of(self._settings)
            free = [
                place
                for place, name in enumerate(record.schema.names)
                if not rules.withheld(name)
                and fold(name) not in rules.named
                and as_names(record.column(place))[0].is_valid
            ]
            self._clock.columns = evident_time(record.select(free)) if free else ()
            self._seeks_time = False

    def _count_unread(self, batch: Batch, times: Times) -> None:
        if self._unread_times is None or (times.micros != NO_TIME).any():
            self._unread_times = None
        else:
            self._unread_times += batch.size - _text(batch, self._settings.time[0], as_name=True).null_count
            self.require_times(UNREAD_TIMES)

    def require_times(self, patience: int = 1) -> None:
        if (self._unread_times or 0) >= patience:
            if self._clock.ambiguous:
                raise SettingError(self._clock.ambiguous)
            column, given = " and ".join(map(repr, self._settings.time)), self._settings.time_format
            advice = (
                f"they do not fit --time-format {given!r}"
                if given
                else "give their --time-format, such as '%d %b %Y %H:%M'"
            )
            raise SettingError(f"--time: none of the values in {column} can be read as a time; {advice}")

    def date(self, events: Sequence[Event], passed: Passed, first_row: int) -> None:
        """Give events the times of their records."""
        if passed.times is None:
            return
        for event in events:
            event.time = self._timeline.recall(event.row, event.row, passed.times, first_row)
            if event.start_row is not None:
                event.start_time = self._timeline.recall(event.start_row, event.row, passed.times, first_row)
        self._timeline.note(passed.times, first_row)

    def get_state(self) -> State:
        rings = self._timeline.rings if self._clock.columns else None
        return {
            "found": None if self._seeks_time or not self._may_find_time else self._clock.columns,
            "day_first": self._clock.day_first,
            "timeline": rings,
            "read": rings is not None and self._unread_times is None,
        }

    def set_state(self, state: State, new_input: bool) -> None:
        if self._may_find_time and state["found"] is not None and not new_input:
            self._clock.columns, self._seeks_time = tuple(state["found"]), False
        self._clock.day_first = state["day_first"]
        self._unread_times = None if state["read"] else 0
        if state["timeline"] is not None:
            self._timeline.rings = state["timeline"]


def _text(batch: Batch, wanted: str, *, as_name: bool = False) -> pa.Array:
    """A column as text, all null if this batch lacks it. Where it is null, another spelling may fill in."""
    columns = map(batch.table.column, spellings(batch.table.schema.names, wanted))
    texts = [as_names(column) if as_name else as_text(column) for column in columns]
    return reduce(pc.coalesce, texts) if texts else pa.nulls(batch.size, pa.string())


def _keys(batch: Batch) -> pa.Array:
    assert batch.keys is not None
    coded = batch.keys.dictionary_encode()
    names = [key.decode(errors="backslashreplace") for key in coded.dictionary.to_pylist()]
    return from_texts(names).take(coded.indices)


def _oversized(columns: Sequence[pa.Array]) -> dict[int, Fault]:
    if sum(column.get_total_buffer_size() for column in columns) <= MAX_PASSED_BYTES:
        return {}
    return _flagged(np.sum([_lengths(column) for column in columns], axis=0) > MAX_PASSED_BYTES, _LONG_PASSED)


def _flagged(flags: Flags, fault: Fault) -> dict[int, Fault]:
    return dict.fromkeys(np.flatnonzero(flags).tolist(), fault)


def _lengths(texts: pa.Array) -> Ints:
    return to_numpy(pc.binary_length(texts))
