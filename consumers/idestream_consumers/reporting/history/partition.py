"""What is remembered of one partition, or of a file."""

from __future__ import annotations

import time
from collections import Counter, deque
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from idestream_consumers.reporting.history.changes import KEPT_EVIDENCE, Changes, Moment
from idestream_consumers.reporting.history.clock import Clock
from idestream_consumers.reporting.history.columns import Columns
from idestream_consumers.reporting.history.devices import Devices
from idestream_consumers.reporting.history.evidence import Evidence
from idestream_consumers.reporting.history.missing import MissingValues
from idestream_consumers.reporting.history.model import ModelHistory, Outlier
from idestream_consumers.reporting.history.records import Records
from idestream_consumers.reporting.history.sample import Sample
from idestream_consumers.reporting.history.scorecard import Scorecard
from idestream_consumers.reporting.history.tally import MAX_LABELS
from idestream_consumers.reporting.history.timeline import Timeline
from idestream_consumers.reporting.history.vocabulary import Vocabulary
from idestream_consumers.reporting.recency import age
from idestream_consumers.reporting.words import read_time
from idestream_core.columns.times import NO_TIME
from idestream_core.data.columnar import from_numpy, to_numpy
from idestream_core.models.classification.base import Classifier

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence

    from numpy.typing import NDArray

    from idestream_consumers.reporting.history.changes import Change
    from idestream_core.arrays import Flags, Floats, Ints
    from idestream_core.models.base import Model
    from idestream_core.models.events import Event
    from idestream_core.pipeline.result import Reject, Result

# Small results wait and are digested together, since a digest costs as much as thousands of records.
WAITING_VALUES = 1 << 20  # eight megabytes, shared among a worker's partitions
LEAST_WAITING_VALUES = 1 << 15  # for each, however many there are
WAITING_RESULTS = 256
LARGE_RESULT = 1 << 18  # values; joining this many to others costs more than a digest
WINDOW = 1000  # records behind the rolling figures, as in `evaluate`
KEPT_SCHEMA_CHANGES = 10
KEPT_NEWS = 100  # the latest events of the stream itself
LIFE_EVENTS = ("born", "split", "merged", "retired", "revived")


class Noticed(NamedTuple):
    event: Event
    moment: float  # seconds since 1970
    age: float  # of its record then, in seconds


class PartitionHistory:
    """`models` are classes by name, None if in no pipeline. `devices` is the cap, or 0 without --by."""

    def __init__(self, models: Mapping[str, type[Model] | None], devices: int, views: bool) -> None:
        self.by_device, self.views = devices > 0, views
        self.models = {
            name: ModelHistory(name, self.by_device, _scorecard(cls)) for name, cls in models.items()
        }
        self.takes_records = any(models.values())  # a merge of other models does not
        self.records = self.missing = self.unknown = 0
        self.taken_over_at = 0  # the row from which this process has seen every record
        self.missing_values = MissingValues(self.by_device)
        self.rejects: Counter[str] = Counter()
        self.first_rejects: dict[str, Reject] = {}  # by reason
        self.schema_changes: deque[tuple[Event, float]] = deque(maxlen=KEPT_SCHEMA_CHANGES)
        self.schema_change_count = 0
        self.columns = Columns()
        self.left_out: dict[str, str] = {}  # why, by column
        self.labels = Vocabulary(MAX_LABELS)
        self.clock = Clock()
        self.devices = Devices(2 * devices)
        self.changes = Changes(self.devices)
        self.device_problems: dict[str, Event] = {}  # by device: that it is silent, or its records rejected
        self.news: deque[Event] = deque(maxlen=KEPT_NEWS)
        self.last_drift: Noticed | None = None
        self._sample = Sample()
        self._gathering: list[Evidence] = []
        self._window: pa.Table | None = None
        self._waiting: list[Result] = []
        self._waiting_events: list[Event] = []
        self._waiting_values = self._next_row = 0
        self._partitions = 1  # among which memory is shared

    @property
    def first_model(self) -> ModelHistory:
        """The one in whose name drift is told."""
        return next(iter(self.models.values()))

    def take_over(self, row: int, open_drifts: Sequence[Event]) -> None:
        """Go on at this row. What came before it, since the last record here, was seen elsewhere."""
        if row > self._next_row:
            self.digest()
            self.changes.take_over(row, open_drifts)
            self.taken_over_at = self._next_row = row

    def add(self, result: Result, partitions: int, written: Callable[[int], float] | None) -> None:
        self.records += result.size
        self._next_row += result.size
        self.missing += result.missing
        self.unknown += result.unknown
        self._partitions = partitions
        for reject in result.rejects:
            self.rejects[reject.fault.reason] += 1
            self.first_rejects.setdefault(reject.fault.reason, reject)
        values = len(result.accepted) * (len(result.features) + result.outputs.num_columns)
        if values and self._waiting and not _alike(self._waiting[0], result):
            self.digest()
        for event in result.events:
            self._count(event, written)
        self._waiting_events += result.events
        if values:
            self._waiting.append(result)
            self._waiting_values += values
        room = max(WAITING_VALUES // partitions, LEAST_WAITING_VALUES)
        if values >= LARGE_RESULT or self._waiting_values >= room or len(self._waiting) >= WAITING_RESULTS:
            self.digest()

    def rewind(self) -> None:
        """Forget the records, and keep the events."""
        self.digest()
        self.records = self.missing = self.unknown = 0
        self.rejects.clear()
        self.missing_values.counts.clear()
        self.devices.table[:] = 0
        self.clock, self._sample, self._window, self._gathering = Clock(), Sample(), None, []
        for model in self.models.values():
            model.tally.clear()
            model.outliers.clear()
            model.timeline = Timeline()
            if model.scorecard:
                model.scorecard.clear()

    def window(self, model: str) -> pa.Table | None:
        """A model's latest outputs."""
        return None if self._window is None else self._lines(self._window, list(self.models).index(model))

    def sample(self, device: int | None = None) -> Records | None:
        """Records to draw: of the device in this slot, or of all."""
        return self._sample.of(device, self.devices.table["records"])

    def evidence(self, change: Change) -> Evidence | None:
        """What was gathered for a change, or else what the sample has of it."""
        device = self.devices.slot(change.drift.device)
        if change.evidence or device is None:
            return change.evidence
        count, first, last, _ = self.devices.table[device].tolist()
        evidence = Evidence(change.drift, device, (last - first + 1) / max(count, 1))
        if sample := self.sample():
            self._gather(evidence, sample)
        return evidence

    def digest(self) -> None:
        """Bring everything up to date with the results that wait."""
        results, events = self._waiting, self._waiting_events
        self._waiting, self._waiting_events, self._waiting_values = [], [], 0
        if not results:
            self._note(events)
            return
        self._use(Columns.of(results[-1]))
        outputs = pa.concat_tables([result.outputs for result in results])
        records = self._records(results, outputs)
        self._tally(records, outputs)
        if self.by_device or any(result.missing for result in results):
            self.missing_values.add(self.columns, records)
        self._note(events)
        if self.views:
            self._keep(records, outputs)

    def _count(self, event: Event, written: Callable[[int], float] | None) -> None:
        self.models.get(event.model, self.first_model).event_counts[event.type] += 1
        if event.type == "drift":
            self.last_drift = Noticed(event, time.time(), age(event, written(event.row) if written else None))
        elif event.type == "schema":
            self.schema_changes.append((event, time.time()))
            self.schema_change_count += 1

    def _use(self, columns: Columns) -> None:
        if (columns.features, *columns.categories) != (self.columns.features, *self.columns.categories):
            self._sample.rename(self.columns.features, columns.features)
            for model in self.models.values():
                model.tally.use(columns)
        self.columns = columns

    def _records(self, results: list[Result], outputs: pa.Table) -> Records:
        rows = np.ascontiguousarray(to_numpy(outputs["row"])[:: len(self.models)])
        values = _joined([result.values for result in results], np.empty((len(rows), 0)))
        if values.shape[1] != len(self.columns.features):
            values = np.full((len(rows), len(self.columns.features)), np.nan)
        times = _joined([result.times for result in results], np.full(len(rows), NO_TIME))
        if results[0].times is not None:
            if self.clock.last == NO_TIME and (dated := outputs["time"].drop_null()):
                self.clock.style = read_time(dated[0].as_py())[1]
            self.clock.add(rows, times)
        devices = np.zeros(len(rows), np.int64)
        if self.by_device:
            devices, gone = self.devices.find(self._lines(outputs.select(["device"]), 0)["device"])
            if len(gone):
                self._sample.drop(gone)
                self.missing_values.drop(gone)
                self.device_problems = {
                    name: each for name, each in self.device_problems.items() if name in self.devices.slots.of
                }
                for model in self.models.values():
                    model.tally.drop(gone)
        ordinals = self.devices.ordinals(devices) if self.views else devices  # only the views need them
        self.devices.add(devices, rows, times)
        return Records(rows, times, devices, ordinals, values, *self._answers(outputs))

    def _answers(self, outputs: pa.Table) -> tuple[Ints, Flags, Floats]:
        if "cluster" in outputs.column_names:
            shape = (-1, len(self.models))
            ids, outliers, scores = (
                to_numpy(outputs[key]).reshape(shape) for key in ("cluster", "outlier", "score")
            )
            return ids, outliers, scores
        cards = [model.scorecard for model in self.models.values() if model.scorecard]
        answers = [card.add(self._lines(outputs, at), self.views) for at, card in enumerate(cards)]
        ids, scores = (np.column_stack(columns) for columns in zip(*answers, strict=True))
        return ids, np.zeros(ids.shape, np.bool_), scores

    def _tally(self, records: Records, outputs: pa.Table) -> None:
        labels = np.empty(0, np.int64)
        if "label" in outputs.column_names and not self.first_model.scorecard:
            labels = self.labels.encode(outputs["label"])[:: len(self.models)]
        for at, model in enumerate(self.models.values()):
            slots, freed = model.tally.add(records, at, labels)
            if self.views:
                model.timeline.forget(freed)
                bands = np.minimum(slots, 0) if self.by_device or model.is_map else slots  # too many to draw
                model.timeline.add(
                    records.rows, records.times, bands, records.outliers[:, at], self.clock.usual
                )

    def _note(self, events: list[Event]) -> None:
        for event in events:
            device = self.devices.slot(event.device)
            if event.type in LIFE_EVENTS and event.model in self.models:
                self.models[event.model].note(event, device)
            elif event.type != "warning":
                self.news.append(event)
            if event.type == "device" and event.device is not None:
                self.device_problems.pop(event.device, None)
                if event.change != "resumed" and device is not None:
                    self.device_problems[event.device] = event
            elif event.type == "recovered":
                self.changes.recover(event)
            elif event.type == "drift":
                self._gather_for(self.changes.begin(event))
        if any(event.type == "drift" for event in events):
            self.changes.trim()

    def _gather_for(self, change: Change) -> None:
        if self.views and len(self._gathering) < KEPT_EVIDENCE and (evidence := self.evidence(change)):
            change.evidence = evidence
            self._gathering.append(evidence)

    def _keep(self, records: Records, outputs: pa.Table) -> None:
        """What only the views need."""
        for evidence in self._gathering:
            self._gather(evidence, records)
        self._gathering = [evidence for evidence in self._gathering if evidence.last > records.rows[-1]]
        self._sample.add(records, self.devices.table["records"], self._partitions)
        for at, model in enumerate(self.models.values()):
            self._keep_outliers(model, at, records, outputs)
        lines = WINDOW * len(self.models)
        if outputs.num_rows < lines and self._window is not None and self._window.schema == outputs.schema:
            outputs = pa.concat_tables([self._window, outputs])
        self._window = outputs.slice(max(outputs.num_rows - lines, 0))

    def _gather(self, evidence: Evidence, records: Records) -> None:
        card = self.first_model.scorecard
        evidence.add(records, self.columns, card.classes if card else None)

    def _keep_outliers(self, model: ModelHistory, at: int, records: Records, outputs: pa.Table) -> None:
        found = np.flatnonzero(records.outliers[:, at])[-(model.outliers.maxlen or 0) :]
        if not len(found):
            return
        texts = outputs.select([key for key in ("model", "device", "reason") if key in outputs.column_names])
        lines = texts.take(from_numpy(found * len(self.models) + at)).to_pylist()
        figures = (records.rows, records.times, records.ids[:, at], records.scores[:, at])
        for line, row, when, id_, score in zip(
            lines, *(each[found].tolist() for each in figures), strict=True
        ):
            device = line["device"] if self.by_device else None
            model.outliers.append(Outlier(Moment(row, when), device, id_, score, line.get("reason")))

    def _lines(self, outputs: pa.Table, model: int) -> pa.Table:
        if len(self.models) == 1:
            return outputs
        return outputs.take(from_numpy(np.arange(model, outputs.num_rows, len(self.models))))


def _scorecard(cls: type[Model] | None) -> Scorecard | None:
    return Scorecard(cls.truth) if cls and issubclass(cls, Classifier) else None


def _alike(one: Result, other: Result) -> bool:
    return (
        one.features == other.features
        and one.outputs.num_columns == other.outputs.num_columns
        and (one.values is None, one.times is None) == (other.values is None, other.times is None)
    )


def _joined(arrays: Sequence[NDArray[Any] | None], absent: NDArray[Any]) -> NDArray[Any]:
    present = [array for array in arrays if array is not None]
    if not present:
        return absent
    return present[0] if len(present) == 1 else np.concatenate(present)
