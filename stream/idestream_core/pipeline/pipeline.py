"""The one path for data: a batch in; outputs, events and rejects out."""

from __future__ import annotations

import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from idestream_core.arrays import Floats, Ints
from idestream_core.columns.choice import Choice, answerable
from idestream_core.columns.description import describe_choice, describe_left_out
from idestream_core.columns.reading import Reading
from idestream_core.columns.sampler import NO_FEATURES, Sampled
from idestream_core.columns.stage import ColumnStage, ColumnState
from idestream_core.data.batch import Batch, Fault
from idestream_core.data.columnar import from_numpy, from_texts
from idestream_core.data.names import fold
from idestream_core.data.state import State, dumps, loads
from idestream_core.errors import StateError, UserError
from idestream_core.migration import upgrade
from idestream_core.models.base import Encoder, Inputs
from idestream_core.models.events import Event
from idestream_core.models.snapshot import Snapshot
from idestream_core.pipeline.blueprint import Blueprint
from idestream_core.pipeline.checks import DeviceRejects, NameCheck, RejectWatch, changed_settings
from idestream_core.pipeline.fleet import Fleet
from idestream_core.pipeline.model_set import ModelSet
from idestream_core.pipeline.outputs import Answers, blank_answers, fill, output_table
from idestream_core.pipeline.passthrough import Passed, Passing
from idestream_core.pipeline.result import Reject, Result
from idestream_core.settings import Settings

MAIN = "main"  # the part of a checkpoint that is always written
SHORT_FILE = 1000  # records; a longer file ends as a topic pauses, so that both give the same events
_OF_COLUMNS = {"--features", "--ignore", "--categories"}
_LEARNT_ANEW = {*_OF_COLUMNS, "--model", "--learn-first"}  # a change of these counts --learn-first afresh
_SAME_MODELS = {*_OF_COLUMNS, "--missing", "--learn-first"}  # these leave a model of equal features as it is
_FIRST = {"schema": 0, "device": 1}  # among the events of one row
_OVERFLOW = Fault("too_many_devices", "the cap on devices is reached and none is idle; see --max-devices")


@dataclass
class _Work:
    """One batch on its way through the models."""

    batch: Batch
    passed: Passed
    learn: bool
    answers: Answers
    reasons: dict[tuple[int, int], str] = field(default_factory=dict)  # of the outliers, by record and model
    faults: dict[int, Fault] = field(default_factory=dict)
    excused: set[int] = field(default_factory=set)
    events: list[Event] = field(default_factory=list)
    values: Floats | None = None  # of the accepted records
    missing: int = 0
    unknown: int = 0

    def add(self, start: int, reading: Reading) -> None:
        self.faults |= {start + index: fault for index, fault in reading.faults.items()}
        self.excused.update(start + index for index in reading.excused)
        self.missing += reading.missing
        self.unknown += reading.unknown


class Pipeline:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.rows = 0  # records delivered so far, rejected ones included
        self._names = NameCheck(settings)
        self._rejects = RejectWatch()
        self._device_rejects = DeviceRejects(settings)
        self._blueprint = blueprint = Blueprint(settings)
        self._fleet = Fleet(blueprint)
        self._columns = ColumnStage(settings)
        self._encoder = None
        if not blueprint.clusters:
            self._encoder = blueprint.classes[0].encoder(blueprint.parameters[0], blueprint.setup)
        self._passing = Passing(settings, self._encoder.passed if self._encoder else (), blueprint.clusters)
        self._digests: dict[str, int] = {}  # a running checksum of each numeric output
        self._learning = False

    @classmethod
    def from_models(cls, settings: Settings, choice: Choice, models: ModelSet, rows: int) -> Pipeline:
        """A pipeline that goes on where an estimator is."""
        pipeline = cls(settings)
        pipeline.rows = rows
        pipeline._columns.adopt(choice)
        pipeline._fleet.start(choice, rows)
        assert pipeline._fleet.only is not None
        pipeline._fleet.only.set_state(loads(dumps(models.get_state())))
        pipeline.skip_ids(models.next_ids)
        return pipeline

    def single(self) -> tuple[Choice, ModelSet] | None:
        """The columns and models of a run without --by, once there are any."""
        models = self._fleet.only
        return (self._fleet.choice, models) if models else None

    def process(self, batch: Batch, learn: bool = True) -> Result:
        """Answer each record, and then learn from it."""
        self._names.see(batch)
        self._learning |= learn
        work = _Work(
            batch, self._passing.read(batch), learn, blank_answers(self._blueprint.classes, batch.size)
        )
        if self._encoder:
            self._classify(work, self._encoder)
        else:
            self._cluster(work)
        self._rejects.observe(batch.size, work.faults, work.excused, batch.table.schema.names)
        if work.passed.devices is not None:
            work.events += self._device_rejects.observe(work.passed.devices, work.faults, self.rows)
        result = self._result(work)
        self.rows += batch.size
        if self._names.due(self._columns.confident):  # a classifier's label may come later
            self._names.require(label=learn and not self._encoder, at_end=False)
        return result

    def _classify(self, work: _Work, encoder: Encoder) -> None:
        batch = work.batch
        work.faults = work.passed.faults | dict(batch.faults)
        if len(batch.faults) < batch.size and batch.table.num_columns:
            encoded = encoder.encode(batch.table)
            work.faults = dict(encoded.faults) | work.faults
            self._step(work, 0, encoded.values, work.faults)
        else:
            work.faults = (
                dict.fromkeys(range(batch.size), Fault("empty", "the record is empty")) | work.faults
            )

    def _cluster(self, work: _Work) -> None:
        batch, devices = work.batch, work.passed.devices
        work.faults = dict(work.passed.faults)
        pieces, is_whole = [], True  # the rows of features, and whether they are all of one choice
        for start, reading in self._columns.read(batch, self.rows, devices, work.learn):
            work.add(start, reading)
            if reading.choice is not None and reading.values is not None:
                if reading.choice is not self._fleet.choice:
                    self._fleet.follow(reading.choice)
                    is_whole &= start == 0
                span = range(start, start + reading.size)
                unusable = [at - start for at in work.passed.faults if at in span]
                self._step(work, start, reading.values, [*unusable, *reading.faults, *reading.waiting])
                pieces.append(reading.values)
            for index, name, change in reading.changes:
                row, model = self.rows + start + index, self.settings.models[0]
                work.events.append(Event("schema", row, model, field=name, change=change))
            if reading.backlog is not None:
                self._start(reading.backlog, self.rows + start + reading.size - 1, work.learn)
            is_whole &= reading.backlog is None and reading.values is not None
        if self._columns.choice and batch.size:
            pieces = pieces if is_whole else [self._columns.values(batch)]
            values = pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
            work.values = _rows(values, _all_but(batch.size, work.faults))

    def _step(self, work: _Work, start: int, values: NDArray[Any], unusable: Collection[int]) -> None:
        """Give the models the records from index `start` on, of which `values` has a row each."""
        passed, flags, names = work.passed, None, None
        own = np.arange(len(values))
        if passed.devices is None:
            own = _all_but(len(values), unusable)
        else:  # a rejected record still shows that its device is there
            flags, names = np.ones(len(values), np.bool_), passed.devices.slice(start, len(values))
            flags[list(unusable)] = False
        if len(own) == 0:
            return
        index, labels = start + own, None
        if self._encoder and passed.labels is not None:
            labels = passed.labels.take(from_numpy(index)).to_pylist()
        outcome = self._fleet.step(
            Inputs(_rows(values, own), self.rows + index, labels), flags, names, work.learn
        )
        fill(
            work.answers,
            slice(start, start + len(own)) if len(own) == len(values) else index,
            outcome.answers,
        )
        work.reasons |= {(index.item(at), model): why for (at, model), why in outcome.reasons.items()}
        for rejected, fault in ((outcome.refused, _OVERFLOW), (outcome.blank, NO_FEATURES)):
            work.faults |= dict.fromkeys(index[rejected].tolist(), fault)
            work.excused.update(index[rejected].tolist())
        work.missing += outcome.missing

    def _start(self, backlog: list[Sampled], row: int, learn: bool) -> None:
        """Make models for the chosen columns, and give them the records that the choice was made from."""
        choice, by_device = self._columns.choice, self.settings.by is not None
        assert choice is not None
        self._fleet.start(choice, row)
        backlog = [record for record in backlog if record.device or not by_device]
        values = choice.matrix([record.cells for record in backlog])
        usable = answerable(values, 0 if by_device else len(choice.categories))
        inputs = Inputs(values[usable], np.array([record.row for record in backlog], np.int64)[usable])
        if usable.any():
            names = from_texts([record.device for record in compress(backlog, usable)]) if by_device else None
            self._fleet.step(inputs, usable[usable], names, learn)

    def _result(self, work: _Work) -> Result:
        batch, passed, classes = work.batch, work.passed, self._blueprint.classes
        accepted = _all_but(batch.size, work.faults)
        index = accepted if work.faults else slice(None)
        for cls, answer in zip(classes, work.answers, strict=True):
            for name, column in answer.items():
                if not column.dtype.hasobject:
                    key = f"{cls.name}.{name}"
                    self._digests[key] = zlib.crc32(column[index].data, self._digests.get(key, 0))
        choice, events = self._fleet.choice, work.events + self._fleet.pop_events()
        events.sort(
            key=lambda event: (event.row, _FIRST.get(event.type, 2), self.settings.models.index(event.model))
        )
        self._passing.date(events, passed, self.rows)
        rejects = [
            Reject(self.rows + at, at, batch.position(at), batch.placed(at, fault))
            for at, fault in sorted(work.faults.items())
        ]
        return Result(
            batch.size,
            output_table(classes, work.answers, work.reasons, self.rows, accepted, passed.columns),
            accepted,
            events,
            rejects,
            self._fleet.setup.features if self._columns.choice else (),
            work.values,
            work.missing,
            work.unknown,
            None if passed.times is None else passed.times.micros[index],
            choice.values,
            self._fleet.setup.vectors,
        )

    def settle(self) -> None:
        """The input has ended: check the names of columns, and make the best of a short file."""
        self._names.require(label=self._learning, at_end=True)
        self._passing.require_times()
        if self._learning and self.rows < SHORT_FILE:
            self._settle_models()
        if self._columns.choice is None and (left_out := self.left_out()):
            raise UserError(
                f"no measurements to cluster in {describe_left_out(left_out)}; name some in --features"
            )

    def _settle_models(self) -> None:
        if (backlog := self._columns.settle()) is not None:
            self._start(backlog, self.rows - 1, learn=True)
        self._fleet.settle()

    def rewind(self) -> None:
        """Count rows from 0 again, to apply what was learnt: to the same records, or to others."""
        short_state = self.rows < SHORT_FILE and not self._learning  # it was saved before `settle`
        short_devices = self.rows >= SHORT_FILE and self._learning and self.settings.by
        if short_state or short_devices:
            self._settle_models()
        self.rows = 0
        self._columns.rewind()
        self._fleet.rewind(same_records=self._learning)

    def skip_rows(self, rows: int) -> None:
        """Go on from this row, because an earlier run has used those before it."""
        self.rows = max(self.rows, rows)

    @property
    def next_ids(self) -> dict[str, int]:
        """By model, the least cluster id never issued."""
        return self._fleet.next_ids

    def skip_ids(self, next_ids: Mapping[str, int]) -> None:
        self._fleet.skip_ids(next_ids)

    @property
    def failing(self) -> str | None:
        """Why nearly all recent records were rejects, if so at any point of the last batch."""
        return self._rejects.failing

    def snapshots(self, device: str | None = None) -> dict[str, Snapshot]:
        """By model. With --by, those of one device, or else figures about the devices."""
        return self._fleet.snapshots(device)

    def left_out(self) -> dict[str, str]:
        """Why each column that is no feature is none."""
        return self._columns.left_out(list(self._names.seen))

    def describe_columns(self) -> str | None:
        choice = self._columns.choice
        return describe_choice(choice, self.left_out()) if choice else None

    def fingerprint(self) -> str:
        """A checksum of every answer so far, so that a replay that differs in any score shows."""
        summary = msgspec.json.encode(
            [self.rows, self._digests, self.next_ids, self._fleet.choice.columns], order="sorted"
        )
        return f"{zlib.crc32(summary):08x}"

    def checkpoint(self, changed_only: bool = False) -> dict[str, bytes | None]:
        """The state in named parts. None stands for a part that no longer exists."""
        fleet, parts = self._fleet.checkpoint(changed_only)
        settings = msgspec.structs.replace(
            self._blueprint.settings, categories=self._columns.state.rules.categories
        )
        main: State = {
            "settings": msgspec.to_builtins(settings),
            "rows": self.rows,
            "checked": self._names.checked,
            "digests": self._digests,
            "columns": msgspec.json.encode(self._columns.state, order="deterministic").decode(),
            "passing": self._passing.get_state(),
            "device_rejects": self._device_rejects.runs,
            "fleet": fleet,
        }
        return {MAIN: dumps(main), **parts}

    def restore(self, parts: Mapping[str, bytes | None], *, new_input: bool = False) -> list[str]:
        """Continue from a checkpoint, and say which settings differ from those that it was made under.

        Clusters keep their ids. With `new_input`, the coming records must have the checkpoint's features.
        """
        with _unfitting_state():
            parts = upgrade(parts)
            main = loads(parts.get(MAIN) or b"")
            made_by = Blueprint(msgspec.convert(main["settings"], Settings))
            changes = changed_settings(made_by, self._blueprint)
            columns = msgspec.json.decode(main["columns"], type=ColumnState)
            self._fleet.restore(main["fleet"], parts, columns.choice or Choice(), made_by)
            self._passing.set_state(main["passing"], new_input)
            self.rows, self._digests = main["rows"], main["digests"]
            self._device_rejects.runs = main["device_rejects"]
        label = self.settings.label
        if label and fold(label) in map(fold, self._fleet.choice.columns):
            raise StateError(f"the state was made with {label!r} as a feature, so that cannot be the label")
        learn_anew = not changes.keys().isdisjoint(_LEARNT_ANEW)
        self._columns.restore(columns, learn_anew)
        if columns.choice:
            self._fleet.follow(columns.choice, None if changes.keys() <= _SAME_MODELS else made_by)
        elif self._fleet.choice.columns:  # none of its features is left
            self._fleet.start(Choice(), self.rows)
        if learn_anew:
            self._fleet.learn_anew()
        needed = () if self.settings.by else self._fleet.choice.columns  # other devices have other columns
        self._names.resume(main["checked"], needed if new_input else None)
        return list(changes.values())


def stored_settings(parts: Mapping[str, bytes | None]) -> Settings:
    """The settings under which a checkpoint was made."""
    with _unfitting_state():
        main = upgrade({MAIN: parts.get(MAIN)}).get(MAIN)
        return msgspec.convert(loads(main or b"")["settings"], Settings)


@contextmanager
def _unfitting_state() -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, ValueError) as error:
        raise StateError(f"the state does not fit this release's models: {error!r}") from error


def _all_but(size: int, left_out: Collection[int]) -> Ints:
    return np.delete(np.arange(size), list(left_out)) if left_out else np.arange(size)


def _rows(values: Floats, index: Ints) -> Floats:
    """With no copy if all are wanted. `take` is three times as fast as indexing."""
    return values if len(index) == len(values) else values.take(index, axis=0)
