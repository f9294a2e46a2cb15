"""The column stage: from a batch to rows of features, for files and topics alike.

The features are chosen from a sample of the first records. After that the choice changes in two ways:
a review gives one column another role, or a richer kind of message replaces the one that came first.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import groupby

import msgspec
import numpy as np
import pyarrow as pa

from idestream_core.arrays import Flags, Floats
from idestream_core.columns import schema
from idestream_core.columns.choice import Choice, by_column, choose
from idestream_core.columns.fields import Fields
from idestream_core.columns.first_kind import FirstKind
from idestream_core.columns.reading import Reading, read_features
from idestream_core.columns.review import ColumnReview, Verdict
from idestream_core.columns.rules import FEATURES, NOT_NAMED, OTHER_KIND, Rules
from idestream_core.columns.sampler import NO_FEATURES, Sampled, Sampler
from idestream_core.columns.schema import Field, SchemaWatch
from idestream_core.data.batch import Batch, Fault
from idestream_core.data.names import fold
from idestream_core.data.records import MAX_FIELDS
from idestream_core.models.clustering.base import WARM_UP
from idestream_core.settings import Settings

_PIECE = 65_536  # records converted at a time, so that a model has room for all their events
_FAULTY_PIECE = 2048  # fewer among many unreadable ones, since each cut goes through all their faults
_MAX_LATE_COLUMNS = 1024  # so that records with ever new fields cannot fill memory
PATIENCE = 5000  # first records with nothing to measure that are taken for heartbeats


class ColumnState(msgspec.Struct):
    rules: Rules
    order: list[str] = []  # of the columns seen before the first choice
    sampler: Sampler | None = msgspec.field(default_factory=Sampler)
    choice: Choice | None = None
    first_kind: FirstKind = msgspec.field(default_factory=FirstKind)
    watch: SchemaWatch = msgspec.field(default_factory=SchemaWatch)
    age: int = 0  # records that the reviews have had
    holds_at: int | None = None  # the age from which the models learn no more, and the choice stands


class ColumnStage:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._learn_first = None if settings.by else settings.learn_first  # a new device still learns
        self._sample_size = min(WARM_UP, self._learn_first or WARM_UP)
        self.state = ColumnState(Rules.of(settings), holds_at=self._learn_first)

    @property
    def choice(self) -> Choice | None:
        return self.state.choice

    @property
    def confident(self) -> bool:
        """Features are chosen, and not from what may be heartbeats."""
        return self.choice is not None and not self.state.first_kind.may_be_heartbeat

    def restore(self, state: ColumnState, learn_anew: bool) -> None:
        """Continue from a state, which may have been made under other options."""
        old, rules = state.rules, self.state.rules
        rules.reserved = old.reserved | rules.reserved  # what was once a label stays one
        rules.declared = old.declared
        if self._settings.categories is None:
            rules.categories = old.categories
        self.state, state.rules = state, rules
        if learn_anew:
            state.holds_at = self._learn_first and state.age + self._learn_first
        if state.choice and rules != old:
            is_other = any(
                getattr(rules, of) != getattr(old, of) for of in ("named", "ignored", "categories")
            )
            self._restrict(state.choice, forget=is_other)
        for record in state.sampler.records if state.sampler else ():
            record.cells = {name: cell for name, cell in record.cells.items() if not rules.withheld(name)}

    def _restrict(self, choice: Choice, forget: bool) -> None:
        """Drop the columns that the options now forbid. With `forget`, all the others are judged afresh."""
        state, rules = self.state, self.state.rules
        kept = {name for name in choice.columns if rules.allows(name) and not rules.withheld(name)}
        if not rules.categories:
            kept -= {name for name in choice.categories if fold(name) not in rules.named}
        if not kept:
            state.choice, state.sampler = None, Sampler()
            return
        state.choice = choice = choice.only(kept)
        choice.missing = rules.missing
        remembered = (
            kept
            if forget
            else {name for name in (*kept, *choice.left_out, *choice.reviews) if not rules.withheld(name)}
        )
        choice.left_out = {name: why for name, why in choice.left_out.items() if name in remembered}
        choice.reviews = {
            name: review
            for name, review in choice.reviews.items()
            if name in remembered and fold(name) not in rules.named
        }
        state.first_kind.own_columns = [
            name for name in state.first_kind.own_columns if name in kept
        ] or sorted(kept)
        for name in state.watch.fields.keys() - kept:
            state.watch.fields[name] = Field(rare=True)

    def adopt(self, choice: Choice) -> None:
        """Take a choice that was made elsewhere."""
        state = self.state
        state.choice, state.sampler = choice, None
        state.first_kind = FirstKind.settled(choice)
        self.rewind()

    def rewind(self) -> None:
        """Expect the chosen features again, as at the start of the stream."""
        if choice := self.choice:
            fields = {name: Field(rare=True) for name in (*choice.left_out, *choice.columns)}
            if not self.state.rules.by_device:
                fields |= {name: Field(schema.NUMBER) for name in choice.measured}
            self.state.watch = SchemaWatch(fields)

    def read(
        self, batch: Batch, first_row: int, devices: pa.Array | None, learn: bool
    ) -> Iterator[tuple[int, Reading]]:
        """The batch in pieces that each share one choice of columns, and the index at which each starts."""
        span, start = _PIECE if len(batch.faults) < _FAULTY_PIECE else _FAULTY_PIECE, 0
        for offset in range(0, batch.size, span):
            piece = batch.slice(offset, offset + span)
            while start < offset + piece.size:
                rest = piece.slice(start - offset, piece.size)
                for reading in self._next(
                    rest, first_row + start, None if devices is None else devices[start:], learn
                ):
                    yield start, reading
                    start += reading.size

    def _next(self, batch: Batch, first_row: int, devices: pa.Array | None, learn: bool) -> Iterator[Reading]:
        state = self.state
        if state.choice and not learn:
            yield self._convert(batch, self._fields(batch))
            return
        if state.sampler is None:
            fields = self._fields(batch)
            stop = (
                batch.size
                if state.rules.takes_all_kinds
                else state.first_kind.records_before_other_kind(fields)
            )
            if stop:
                part = batch.slice(0, stop)
                yield from self._reviewed(part, fields if part is batch else self._fields(part))
                return
            state.sampler = Sampler()
        yield self._sample(state.sampler, batch.slice(0, WARM_UP), first_row, devices)

    def settle(self) -> list[Sampled] | None:
        """Choose from what there is, if nothing is chosen yet."""
        sampler = self.state.sampler
        return self._decide(sampler) if sampler and sampler.records and not self.choice else None

    def left_out(self, names: list[str]) -> dict[str, str]:
        """Why each of these columns, and each other that is known, is no feature."""
        choice, rules = self.choice, self.state.rules
        if choice is None:
            return dict(self.state.sampler.left_out) if self.state.sampler else {}
        known = {fold(name): why for name, why in choice.left_out.items()}
        used = set(map(fold, choice.columns))
        return {
            name: rules.withheld(name)
            or known.get(fold(name), "empty so far" if rules.allows(name) else NOT_NAMED)
            for name in dict.fromkeys([*map(str.strip, names), *choice.left_out])
            if fold(name) not in used
        }

    def _fields(self, batch: Batch) -> Fields:
        return Fields(batch.table, batch.size, self.choice, self.state.rules)

    def values(self, batch: Batch) -> Floats:
        assert self.choice is not None
        return self._fields(batch).matrix(self.choice, learn=False)[0]

    def _convert(self, batch: Batch, fields: Fields) -> Reading:
        state = self.state
        assert state.choice is not None
        mixed, by_device = state.first_kind.is_mixed, state.rules.by_device
        return read_features(batch, fields, state.choice, state.watch, mixed=mixed, by_device=by_device)

    def _reviewed(self, batch: Batch, fields: Fields) -> Iterator[Reading]:
        """No review depends on another, so all are done first, and the batch is cut only for a change."""
        cuts = {
            at: list(each) for at, each in groupby(self._review(batch, fields), lambda verdict: verdict.at)
        }
        starts = sorted({0, *cuts})
        for start, stop in zip(starts, [*starts[1:], batch.size], strict=True):
            changes = [
                (0, verdict.column, news) for verdict in cuts.get(start, ()) if (news := self._apply(verdict))
            ]
            part = batch.slice(start, stop)
            reading = self._convert(part, fields if part is batch else self._fields(part))
            reading.changes[:0] = changes
            yield reading

    def _review(self, batch: Batch, fields: Fields) -> list[Verdict]:
        state, choice = self.state, self.choice
        assert choice is not None
        age, state.age = state.age, state.age + batch.size
        known = {*choice.columns, *choice.left_out, *choice.reviews}
        due = [
            name
            for name in fields.places
            if name not in known
            or ((review := choice.reviews.get(name)) and not review.is_settled and review.due < state.age)
        ]
        if not due:
            return []
        counted = self._counted(batch, fields, age)
        filled = {name: np.flatnonzero(counted & fields.filled([fields.kinds(name)])) for name in due}
        verdicts: list[Verdict] = []
        for first, name in sorted((int(index[0]), name) for name, index in filled.items() if len(index)):
            if name not in choice.reviews:
                if len(choice.reviews) >= max(_MAX_LATE_COLUMNS, 2 * len(state.first_kind.columns)):
                    continue
                known.add(name)
                choice.reviews[name] = ColumnReview()
                self._note_declared(fields, [name])
                if role := state.rules.roles_by_neighbours(known).get(name):
                    choice.reviews[name] = ColumnReview(role, is_settled=True)
                    verdicts.append(Verdict(first, name, role, 0))
            verdicts += choice.reviews[name].follow(
                name, partial(fields.cells, name), filled[name], age, state.rules
            )
        return sorted(verdicts)

    def _counted(self, batch: Batch, fields: Fields, age: int) -> Flags:
        """The records that a review looks at: those of the chosen kind, until the models hold."""
        state = self.state
        counted = (
            np.ones(batch.size, np.bool_) if state.rules.takes_all_kinds else state.first_kind.matches(fields)
        )
        counted[list(batch.faults)] = False
        if state.holds_at is not None:
            counted[max(0, state.holds_at - age) :] = False
        return counted

    def _apply(self, verdict: Verdict) -> str | None:
        """Give a column its new role, and say what that means for the models."""
        state, name = self.state, verdict.column
        assert state.choice is not None
        before = state.choice.role(name)
        state.choice = state.choice.with_role(name, verdict.role, verdict.length)
        after = state.choice.role(name)
        if after == before or not {before, after}.intersection(FEATURES):
            return None
        is_measured, is_new = name in state.choice.measured, state.watch.kind(name) == schema.EMPTY
        state.watch.fields[name] = Field(rare=True)
        if state.rules.by_device:  # each device tells of the columns that it takes up
            return None
        if is_measured and not state.rules.named:
            state.watch.fields[name] = Field(schema.NUMBER)
        if after not in FEATURES:
            return f"is now left out ({after})"
        return "appeared" if is_new else "is now a feature"

    def _note_declared(self, fields: Fields, names: list[str]) -> None:
        rules = self.state.rules
        if declared := set(fields.declared_categories()).intersection(names):
            rules.declared = sorted(declared.union(rules.declared))[:MAX_FIELDS]

    def _sample(self, sampler: Sampler, batch: Batch, first_row: int, devices: pa.Array | None) -> Reading:
        """The slow path: add records to the sample, and decide when it is full."""
        state, fields = self.state, self._fields(batch)
        if state.choice is None:
            state.order = list(dict.fromkeys([*state.order, *fields.places]))[:MAX_FIELDS]
        self._note_declared(fields, list(fields.places))
        names = [None] * batch.size if devices is None else devices[: batch.size].to_pylist()
        faults: dict[int, Fault | None] = {}
        taken, idle = {}, []
        for index, cells in enumerate(fields.records()):
            count = len(sampler.records)
            faults[index] = batch.faults.get(index) or sampler.offer(
                first_row + index, names[index], cells, state.rules
            )
            if len(sampler.records) > count:
                taken[index] = sampler.records[-1]
            elif index not in batch.faults and sampler.skipped <= PATIENCE:
                idle.append(index)
            if len(sampler.records) >= self._sample_size:
                break
        size, before = len(faults), state.choice
        if before is None:
            reading = Reading(size, {index: fault for index, fault in faults.items() if fault}, excused=idle)
            reading.waiting = [index for index in faults if index not in reading.faults]
        else:
            part = batch.slice(0, size)
            reading = self._convert(part, self._fields(part))
            self._defer(before, reading, taken)
        if len(sampler.records) >= self._sample_size:
            reading.backlog = self._decide(sampler)
            if before and state.choice and reading.backlog is not None:
                for name in sorted({*before.columns} ^ {*state.choice.columns}):
                    reading.changes.append(
                        (size - 1, name, "disappeared" if name in before.columns else "appeared")
                    )
        return reading

    def _defer(self, choice: Choice, reading: Reading, taken: dict[int, Sampled]) -> None:
        """Accept the records of a kind that is about to be chosen, unless it turns out to be rare."""
        first_kind = self.state.first_kind
        for index, record in taken.items():
            new = self.state.rules.measurements(record.cells).difference(
                first_kind.rare_fields, first_kind.columns
            )
            if reading.faults.get(index) == NO_FEATURES and first_kind.gives_way_to(choice, new):
                del reading.faults[index]
                reading.waiting.append(index)
            record.accepted = index not in reading.faults

    def _decide(self, sampler: Sampler) -> list[Sampled] | None:
        """Choose from the sample. If that gives new columns, the records that new models start on."""
        state, records = self.state, [record.cells for record in sampler.records]
        choice = choose(records, state.order, state.rules)
        state.sampler, state.order = None, []
        if state.choice and not state.first_kind.gives_way_to_sample(state.choice, choice, records):
            state.first_kind.note_rare(
                name for record in sampler.records if record.accepted for name in record.cells
            )
            return None
        if not choice.columns:
            left_out = dict(list((sampler.left_out | choice.left_out).items())[:MAX_FIELDS])
            state.sampler = Sampler(skipped=sampler.skipped + len(records), left_out=left_out)
            return None
        others = [
            name for name in sampler.skipped_fields if name not in sampler.numbers and not choice.role(name)
        ]
        for name in others:
            choice.left_out[name], choice.reviews[name] = OTHER_KIND, ColumnReview(OTHER_KIND)
        state.choice, state.first_kind = choice, FirstKind.of(choice, records, bool(sampler.skipped_fields))
        state.watch = _first_watch(choice, sampler)
        state.age, state.holds_at = len(records), self._learn_first
        return [record for record in sampler.records if record.accepted]


def _first_watch(choice: Choice, sampler: Sampler) -> SchemaWatch:
    watch, columns = SchemaWatch(), by_column(record.cells for record in sampler.records)
    for name in [*choice.columns, *choice.left_out]:
        cells = columns.get(name, ())
        regular = 2 * len(cells) > len(sampler.records) and choice.left_out.get(name) != OTHER_KIND
        is_text = (
            2 * sum(isinstance(cell, float) for cell in cells) < len(cells) and name not in choice.measured
        )
        watch.fields[name] = Field(schema.TEXT if is_text else schema.NUMBER) if regular else Field(rare=True)
    return watch
