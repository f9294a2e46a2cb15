"""The column stage: from a batch to rows of features, for files and topics alike.

The features are chosen from a sample of the first records. For a while the choice stays open to
fields that come late; after that it is fixed, and changes of schema are only reported.
"""

from __future__ import annotations

from collections.abc import Iterator

import msgspec
import numpy as np
import pyarrow as pa

from idestream_core.arrays import Floats
from idestream_core.columns.choice import (
    NOT_NAMED,
    OTHER_KIND,
    Choice,
    Sampled,
    choose,
    improves,
    measurements,
    named,
    text_fields,
)
from idestream_core.columns.fields import Fields
from idestream_core.columns.reading import Reading, read_features
from idestream_core.columns.roles import role_by_name
from idestream_core.columns.sampler import NO_FEATURES, Sampler
from idestream_core.columns.schema import EMPTY, NUMBER, TEXT, Field, SchemaWatch
from idestream_core.data.batch import Batch, Fault
from idestream_core.data.names import fold, listed
from idestream_core.data.records import MAX_FIELDS
from idestream_core.models.clustering.base import WARM_UP
from idestream_core.settings import Settings

OPEN_RECORDS = 1000  # a field that comes within these restarts the models; later, too much would be forgotten
_PIECE = 65_536  # records converted at a time, so that a model has room for all their events
_FAULTY_PIECE = 2048  # fewer among many unreadable ones, since each cut goes through all their faults
_MAX_TRIALS = 100  # fruitless samples, after which a choice is fixed: sampling is slow
PATIENCE = 5000  # opening records with nothing to measure that are taken for heartbeats


class ColumnState(msgspec.Struct):
    skipped: dict[str, str] = {}  # folded name -> the option that keeps it from the models
    order: list[str] = []  # of the columns seen while the choice is open
    sampler: Sampler | None = msgspec.field(default_factory=Sampler)
    choice: Choice | None = None
    watch: SchemaWatch = msgspec.field(default_factory=SchemaWatch)
    used: int = 0  # records with a feature under this choice
    passed_over: list[str] = []  # fields of kinds that had the better claim, but were too rare
    trials: int = 0  # later samples that changed nothing


class ColumnStage:
    def __init__(self, settings: Settings) -> None:
        self._wanted = settings.features
        skipped = {fold(name): "--ignore" for name in settings.ignore}
        skipped |= {fold(name): "time" for name in settings.time}
        skipped |= {fold(settings.by or "@key"): "device", fold(settings.label or "label"): "label"}
        for name in settings.features:
            skipped.pop(fold(name), None)
        self.state = ColumnState(skipped)

    @property
    def features(self) -> tuple[str, ...]:
        return self.state.choice.features if self.state.choice else ()

    @property
    def confident(self) -> bool:
        """Features are chosen, and not from what may be heartbeats."""
        return self.state.choice is not None and not self.state.choice.weak

    def restore(self, state: ColumnState) -> None:
        state.skipped |= self.state.skipped  # what was once a label stays one
        self.state = state

    def rewind(self) -> None:
        """Expect the chosen features again, as at the start of the stream."""
        if choice := self.state.choice:
            others = {name: Field(rare=True) for name in choice.left_out}
            self.state.watch = SchemaWatch(others | {name: Field(NUMBER) for name in choice.features})

    def read(
        self, batch: Batch, first_row: int, devices: pa.Array | None, learn: bool
    ) -> Iterator[tuple[int, Reading]]:
        """The batch in pieces that each share one choice of columns, and the index at which each starts."""
        span = _PIECE if len(batch.faults) < _FAULTY_PIECE else _FAULTY_PIECE
        for offset in range(0, batch.size, span):
            rest, start = batch.slice(offset, offset + span), offset
            while True:
                reading = self._next(
                    rest, first_row + start, None if devices is None else devices[start:], learn
                )
                yield start, reading
                start += reading.size
                if reading.size == rest.size:
                    break
                rest = rest.slice(reading.size, rest.size)

    def _next(self, batch: Batch, first_row: int, devices: pa.Array | None, learn: bool) -> Reading:
        state = self.state
        if state.used < OPEN_RECORDS and not set(state.order).issuperset(batch.table.schema.names):
            names = [*state.order, *(name.strip() for name in batch.table.schema.names)]
            state.order = list(dict.fromkeys(names))[:MAX_FIELDS]
        if state.sampler is None or (state.choice and not learn):
            start = self._trial_start(batch) if learn else None
            if start != 0:
                return self._convert(batch if start is None else batch.slice(0, start))
            state.sampler = Sampler()
        return self._sample(state.sampler, batch.slice(0, WARM_UP), first_row, devices)

    def settle(self) -> list[Sampled] | None:
        """Choose from what there is, if nothing is chosen yet."""
        sampler = self.state.sampler
        return self._decide(sampler) if sampler and sampler.records and not self.state.choice else None

    def describe(self, names: list[str]) -> str | None:
        """The features, and why each other column among these names is left out."""
        choice = self.state.choice
        if choice is None:
            return None
        known = {fold(name): why for name, why in choice.left_out.items()} | self.state.skipped
        unseen = NOT_NAMED if self._wanted else "empty at first"
        reasons: dict[str, list[str]] = {}
        used = set(map(fold, choice.features))
        for name in dict.fromkeys([*map(str.strip, names), *choice.left_out]):
            if fold(name) not in used:
                reasons.setdefault(known.get(fold(name), unseen), []).append(name or '""')
        count = len(choice.features)
        text = f"Using {count} column{'s' * (count > 1)}: {listed(choice.features)}."
        left_out = "; ".join(f"{listed(fields)} ({why})" for why, fields in reasons.items())
        return f"{text} Left out: {left_out}." if reasons else text

    def _fields(self, batch: Batch) -> Fields:
        choice = self.state.choice
        known = {*choice.features, *choice.left_out} if choice else set()
        return Fields(batch.table, batch.size, known, self.state.skipped)

    def values(self, batch: Batch) -> Floats:
        return self._fields(batch).matrix(self.features)[0]

    def _convert(self, batch: Batch) -> Reading:
        state, choice, fields = self.state, self.state.choice, self._fields(batch)
        assert choice is not None
        reading = read_features(batch, fields, choice, state.watch)
        state.used += reading.measured
        if state.used >= OPEN_RECORDS:
            state.order, choice.counters = [], {}
        for name, last in choice.counters.items():
            choice.counters[name] = float(_carried(last, fields.numbers(name).values)[-1])
        return reading

    def _trial_start(self, batch: Batch) -> int | None:
        """The first record that gives cause to choose again."""
        state, choice = self.state, self.state.choice
        assert choice is not None
        if self._wanted or state.trials >= _MAX_TRIALS or (state.used >= OPEN_RECORDS and not choice.weak):
            return None
        fields = self._fields(batch)
        late = [
            fields.kinds(name)
            for name in fields.places
            if name not in choice.features
            and choice.left_out.get(name, OTHER_KIND) == OTHER_KIND
            and not role_by_name(name)
        ]
        if not late and not choice.counters:
            return None
        usable = fields.filled(map(fields.kinds, choice.features), NUMBER)
        still_open = np.cumsum(usable) - usable < OPEN_RECORDS - state.used
        cause = fields.filled(late, NUMBER) & (still_open | (choice.weak & ~usable))
        for name, last in choice.counters.items():
            cause |= still_open & (np.diff(_carried(last, fields.numbers(name).values)) < 0)
        return int(cause.argmax()) if cause.any() else None

    def _sample(self, sampler: Sampler, batch: Batch, first_row: int, devices: pa.Array | None) -> Reading:
        """The slow path: add records to the sample, and decide when it is full."""
        state, fields = self.state, self._fields(batch)
        names = [None] * batch.size if devices is None else devices[: batch.size].to_pylist()
        faults: dict[int, Fault | None] = {}
        taken, idle = {}, []
        for index, (cells, heartbeat) in enumerate(zip(fields.records(), fields.heartbeats(), strict=True)):
            count = len(sampler.records)
            if index in batch.faults:
                faults[index] = batch.faults[index]
            elif heartbeat and not self._wanted:
                faults[index] = sampler.skip(cells)
            else:
                faults[index] = sampler.offer(first_row + index, names[index], cells, self._wanted)
            if len(sampler.records) > count:
                taken[index] = sampler.records[-1]
            elif index not in batch.faults and sampler.skipped <= PATIENCE:
                idle.append(index)
            if sampler.full:
                break
        size = len(faults)
        if state.choice is None:
            reading = Reading(size, {index: fault for index, fault in faults.items() if fault}, excused=idle)
            reading.waiting = [index for index in faults if index not in reading.faults]
        else:
            reading = self._convert(batch.slice(0, size))
            self._defer(state.choice, reading, taken)
        if sampler.full:
            before = self.features
            reading.backlog = self._decide(sampler)
            if before and reading.backlog is not None:
                for name in sorted({*before} ^ {*self.features}):
                    reading.changes.append((size - 1, name, "disappeared" if name in before else "appeared"))
        return reading

    def _defer(self, choice: Choice, reading: Reading, taken: dict[int, Sampled]) -> None:
        """Accept the records of a kind that is about to be chosen, unless it turns out to be rare."""
        for index, record in taken.items():
            new = measurements(record.cells).difference(self.state.passed_over)
            if reading.faults.get(index) == NO_FEATURES and choice.yields_to(new):
                del reading.faults[index]
                reading.waiting.append(index)
            record.accepted = index not in reading.faults

    def _decide(self, sampler: Sampler) -> list[Sampled] | None:
        state, sample = self.state, sampler.records
        choice = (
            named(sample, state.order, self._wanted)
            if self._wanted
            else choose(sample, state.order, self.features)
        )
        backlog = [
            record
            for record in sample
            if record.accepted and any(record.cells.get(name) is not None for name in choice.features)
        ]
        if state.choice and not improves(choice, state.choice, sample):
            rare = {name for record in sample if record.accepted for name in record.cells}
            state.passed_over = sorted(rare.union(state.passed_over))[:MAX_FIELDS]
            state.sampler, state.trials = None, state.trials + 1
            return None
        if not choice.features:
            state.sampler = Sampler(skipped=sampler.skipped + len(sample))
            return None
        others = [
            name
            for name in sampler.skipped_fields
            if name not in sampler.numbers and name not in choice.features
        ]
        choice.left_out |= dict.fromkeys(others, OTHER_KIND)
        choice.mixed = bool(sampler.skipped_fields) or OTHER_KIND in choice.left_out.values()
        state.watch = _first_watch(choice, sample)
        state.sampler, state.choice, state.used = None, choice, len(backlog)
        return backlog


def _carried(first: float, values: Floats) -> Floats:
    """`first` and then the values, each gap filled with the value before it."""
    values = np.append(first, values)
    return values[np.maximum.accumulate(np.arange(len(values)) * np.isfinite(values))]


def _first_watch(choice: Choice, sample: list[Sampled]) -> SchemaWatch:
    watch, is_text = SchemaWatch(), text_fields(sample)
    for name in [*choice.features, *choice.left_out]:
        regular = 2 * sum(name in record.cells for record in sample) > len(sample)
        regular &= choice.left_out.get(name) != OTHER_KIND
        kind = TEXT if is_text.get(name) and name not in choice.features else NUMBER
        watch.fields[name] = Field(kind if regular else EMPTY, rare=not regular)
    return watch
