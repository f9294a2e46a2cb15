"""The one path for data: a batch in; outputs, events and rejects out."""

from __future__ import annotations

import zlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from idestream_core.arrays import Floats, Ints
from idestream_core.columns.choice import Sampled, matrix
from idestream_core.columns.reading import Reading
from idestream_core.columns.stage import ColumnStage, ColumnState
from idestream_core.data.batch import Batch, Fault
from idestream_core.data.columnar import from_numpy
from idestream_core.data.names import fold
from idestream_core.data.state import State, dumps, loads
from idestream_core.errors import StateError
from idestream_core.migration import upgrade
from idestream_core.models.base import Encoder, Inputs
from idestream_core.models.events import Event
from idestream_core.models.snapshot import Snapshot
from idestream_core.pipeline.checks import NameCheck, RejectWatch, binding_settings, check_settings
from idestream_core.pipeline.fleet import Fleet
from idestream_core.pipeline.outputs import Answers, blank_answers, fill, output_table
from idestream_core.pipeline.passthrough import Passed, Passing
from idestream_core.pipeline.result import Reject, Result
from idestream_core.settings import Settings

MAIN = "main"  # the part of a checkpoint that is always written
SHORT_FILE = 1000  # records; a longer file ends as a topic pauses, so that both give the same events
_OVERFLOW = Fault("too_many_devices", "the cap on devices is reached and none is idle; see --max-devices")


@dataclass
class _Work:
    """One batch on its way through the models."""

    batch: Batch
    passed: Passed
    learn: bool
    answers: Answers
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
        self._fleet = fleet = Fleet(settings)
        self._columns = ColumnStage(settings)
        self._encoder = None
        if fleet.classes[0].kind != "numbers":
            self._encoder = fleet.classes[0].encoder(fleet.parameters[0], fleet.setup)
            fleet.start(settings.features, 0)
        self._passing = Passing(settings, self._encoder.passed if self._encoder else ())
        self._digests: dict[str, int] = {}  # a running checksum of each numeric output
        self._learning = False

    def process(self, batch: Batch, learn: bool = True) -> Result:
        """Answer each record, and then learn from it."""
        self._names.see(batch)
        self._learning |= learn
        work = _Work(batch, self._passing.read(batch), learn, blank_answers(self._fleet.classes, batch.size))
        if self._encoder:
            self._classify(work, self._encoder)
        else:
            self._cluster(work)
        self._rejects.observe(batch.size, work.faults, work.excused, batch.table.schema.names)
        result = self._result(work)
        self.rows += batch.size
        if self._names.due(self._columns.confident):
            self._names.require(label=learn and not self._encoder)  # a classifier's labels may come later
        return result

    def _classify(self, work: _Work, encoder: Encoder) -> None:
        batch = work.batch
        work.faults = work.passed.faults | dict(batch.faults)
        if len(batch.faults) < batch.size and batch.table.num_columns:
            encoded = encoder.encode(batch.table)
            work.faults = dict(encoded.faults) | work.faults
            usable = _all_but(batch.size, work.faults)
            self._step(work, usable, encoded.values[usable])
        else:
            work.faults = (
                dict.fromkeys(range(batch.size), Fault("empty", "the record is empty")) | work.faults
            )

    def _cluster(self, work: _Work) -> None:
        batch, devices = work.batch, work.passed.devices
        work.faults = dict(work.passed.faults)
        blocked = np.zeros(batch.size, np.bool_)
        blocked[list(work.faults)] = True
        pieces, settled = [], True  # what the models got, and whether the features were the same throughout
        for start, reading in self._columns.read(batch, self.rows, devices, work.learn):
            work.add(start, reading)
            if reading.values is not None:
                blocked[start:][[*reading.faults, *reading.waiting]] = True
                usable = np.flatnonzero(~blocked[start : start + reading.size])
                pieces.append(_rows(reading.values, usable))
                self._step(work, start + usable, pieces[-1])
            for index, name, change in reading.changes:
                row, model = self.rows + start + index, self.settings.models[0]
                work.events.append(Event("schema", row, model, field=name, change=change))
            if reading.backlog is not None:
                self._start(reading.backlog, self.rows + start + reading.size - 1, work.learn)
            settled &= reading.backlog is None and not reading.waiting
        if pieces and settled and sum(map(len, pieces)) == batch.size - len(work.faults):
            work.values = pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
        elif self._columns.features and batch.size:
            work.values = _rows(self._columns.values(batch), _all_but(batch.size, work.faults))

    def _step(self, work: _Work, usable: Ints, values: NDArray[Any]) -> None:
        if len(usable) == 0:
            return
        passed = work.passed
        devices = None if passed.devices is None else passed.devices.take(from_numpy(usable)).to_pylist()
        labels = None
        if self._encoder and passed.labels is not None:
            labels = passed.labels.take(from_numpy(usable)).to_pylist()
        answers, refused = self._fleet.step(Inputs(values, self.rows + usable, labels), devices, work.learn)
        first, last = int(usable[0]), int(usable[-1])
        fill(work.answers, slice(first, last + 1) if last - first + 1 == len(usable) else usable, answers)
        overflow = usable[refused].tolist()
        work.faults |= dict.fromkeys(overflow, _OVERFLOW)
        work.excused.update(overflow)

    def _start(self, backlog: list[Sampled], row: int, learn: bool) -> None:
        """Make models for the chosen features, and give them the records that the choice was made from."""
        features = self._columns.features
        self._fleet.start(features, row)
        backlog = [record for record in backlog if record.device or not self.settings.by]
        if backlog:
            inputs = Inputs(matrix(backlog, features), np.array([record.row for record in backlog]))
            self._fleet.step(
                inputs, [record.device or "" for record in backlog] if self.settings.by else None, learn
            )

    def _result(self, work: _Work) -> Result:
        batch, passed, classes = work.batch, work.passed, self._fleet.classes
        accepted = _all_but(batch.size, work.faults)
        index = accepted if work.faults else slice(None)
        for cls, answer in zip(classes, work.answers, strict=True):
            for name, column in answer.items():
                if not column.dtype.hasobject:
                    key = f"{cls.name}.{name}"
                    self._digests[key] = zlib.crc32(column[index].data, self._digests.get(key, 0))
        events = work.events + self._fleet.pop_events()
        events.sort(
            key=lambda event: (event.row, event.type != "schema", self.settings.models.index(event.model))
        )
        self._passing.date(events, passed, self.rows)
        rejects = [
            Reject(self.rows + at, at, batch.position(at), batch.placed(at, fault))
            for at, fault in sorted(work.faults.items())
        ]
        return Result(
            batch.size,
            output_table(classes, work.answers, self.rows, accepted, passed.columns),
            accepted,
            events,
            rejects,
            self._columns.features,
            work.values,
            work.missing,
            work.unknown,
            None if passed.times is None else passed.times.micros[index],
        )

    def settle(self) -> None:
        """The input has ended: check the names of columns, and make the best of a short file."""
        self._names.require(label=self._learning)
        self._passing.require_times()
        if self._learning and self.rows < SHORT_FILE:
            self._settle_models()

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

    def describe_columns(self) -> str | None:
        return self._columns.describe(list(self._names.seen))

    def fingerprint(self) -> str:
        """A checksum of every answer so far, so that a replay that differs in any score shows."""
        summary = msgspec.json.encode(
            [self.rows, self._digests, self.next_ids, self._columns.features], order="sorted"
        )
        return f"{zlib.crc32(summary):08x}"

    def checkpoint(self, changed_only: bool = False) -> dict[str, bytes | None]:
        """The state in named parts. None stands for a part that no longer exists."""
        fleet, parts = self._fleet.checkpoint(changed_only)
        main: State = {
            "settings": binding_settings(self.settings, self._fleet.parameters),
            "rows": self.rows,
            "checked": self._names.checked,
            "digests": self._digests,
            "columns": msgspec.json.encode(self._columns.state, order="deterministic").decode(),
            "passing": self._passing.get_state(),
            "fleet": fleet,
        }
        return {MAIN: dumps(main), **parts}

    def restore(self, parts: Mapping[str, bytes | None], *, new_input: bool = False) -> None:
        """Continue from a checkpoint. With `new_input`, the coming records must have its features."""
        try:
            parts = upgrade(parts)
            main = loads(parts.get(MAIN) or b"")
            check_settings(main["settings"], binding_settings(self.settings, self._fleet.parameters))
            self._columns.restore(msgspec.json.decode(main["columns"], type=ColumnState))
            self._passing.set_state(main["passing"])
            self._fleet.restore(main["fleet"], parts)
            self.rows, self._digests = main["rows"], main["digests"]
        except (LookupError, TypeError, ValueError) as error:
            raise StateError(f"the state does not fit this release's models: {error!r}") from error
        self._names.resume(main["checked"], self._columns.features if new_input else None)
        label = self.settings.label
        if label and fold(label) in map(fold, self._columns.features):
            raise StateError(f"the state was made with {label!r} as a feature, so that cannot be the label")


def _all_but(size: int, left_out: Collection[int]) -> Ints:
    return np.delete(np.arange(size), list(left_out)) if left_out else np.arange(size)


def _rows(values: Floats, index: Ints) -> Floats:
    """With no copy if all are wanted. `take` is three times as fast as indexing."""
    return values if len(index) == len(values) else values.take(index, axis=0)


def save(pipeline: Pipeline) -> bytes:
    """The parts of a checkpoint as one file."""
    parts = {name: data for name, data in pipeline.checkpoint().items() if data}
    return dumps({"names": list(parts), "parts": [np.frombuffer(data, np.uint8) for data in parts.values()]})


def load(pipeline: Pipeline, data: bytes) -> None:
    saved = loads(data)
    if saved.keys() != {"names", "parts"}:
        raise StateError("this is not the state of a whole pipeline, as --save writes it")
    parts = {name: part.tobytes() for name, part in zip(saved["names"], saved["parts"], strict=True)}
    pipeline.restore(parts, new_input=True)
