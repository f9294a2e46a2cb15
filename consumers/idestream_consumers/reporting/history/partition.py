"""What is remembered of one partition, or of a file."""

from __future__ import annotations

import time
from collections import Counter, deque
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from idestream_consumers.reporting.history.clock import Clock
from idestream_consumers.reporting.history.model import ModelHistory
from idestream_consumers.reporting.history.sample import Dots, Sample
from idestream_consumers.reporting.history.tally import MAX_LABELS, Records
from idestream_consumers.reporting.history.vocabulary import Vocabulary
from idestream_consumers.reporting.recency import age
from idestream_core.columns.times import NO_TIME
from idestream_core.data.columnar import from_numpy, to_numpy

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from numpy.typing import NDArray

    from idestream_core.arrays import Flags, Ints
    from idestream_core.models.events import Event
    from idestream_core.pipeline.result import Reject, Result

# Small results wait and are digested together, since a digest costs as much as thousands of records.
WAITING_VALUES = 1 << 19  # four megabytes, shared among a worker's partitions
LEAST_WAITING_VALUES = 1 << 16  # for each, however many there are
WAITING_RESULTS = 256
LARGE_RESULT = 1 << 17  # values; joining this many to others costs more than a digest
WINDOW = 1000  # records behind the rolling figures, as in `evaluate`
KEPT_SCHEMA_CHANGES = 10


class PartitionHistory:
    def __init__(self, models: Sequence[str], views: bool) -> None:
        self.models = {name: ModelHistory(name) for name in models}
        self.views = views
        self.takes_records = False  # a merge of other models does not
        self.records = self.missing = self.unknown = 0
        self.rejects: Counter[str] = Counter()
        self.first_rejects: dict[str, Reject] = {}  # by reason
        self.schema_changes: deque[tuple[Event, float]] = deque(maxlen=KEPT_SCHEMA_CHANGES)
        self.schema_change_count = 0
        self.features: tuple[str, ...] = ()
        self.by_device = False
        self.labels = Vocabulary(MAX_LABELS)
        self.clock = Clock()
        self.sample: Sample | None = None
        self._window: pa.Table | None = None
        self._waiting: list[Result] = []
        self._waiting_values = 0

    def add(self, result: Result, partitions: int, written: Callable[[int], float] | None) -> None:
        self.records += result.size
        self.missing += result.missing
        self.unknown += result.unknown
        for reject in result.rejects:
            self.rejects[reject.fault.reason] += 1
            self.first_rejects.setdefault(reject.fault.reason, reject)
        for event in result.events:
            self.models[event.model].note(event)
            if event.type == "drift":
                old = age(event, written(event.row) if written else None)
                self.models[event.model].last_drift = event, time.time(), old
            if event.type == "schema":
                self.schema_changes.append((event, time.time()))
                self.schema_change_count += 1
        if not len(result.accepted):
            return
        if self._waiting and not _alike(self._waiting[0], result):
            self.digest()
        values = len(result.accepted) * (len(result.features) + result.outputs.num_columns)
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
        self.clock, self.sample, self._window = Clock(), None, None
        for model in self.models.values():
            model.tally.clear()

    def window(self, model: str) -> pa.Table | None:
        """A model's latest outputs."""
        if self._window is None:
            return None
        lines = np.arange(list(self.models).index(model), self._window.num_rows, len(self.models))
        return self._window.take(from_numpy(lines))

    def digest(self) -> None:
        """Bring everything up to date with the results that wait."""
        results, self._waiting, self._waiting_values = self._waiting, [], 0
        if not results:
            return
        outputs = pa.concat_tables([result.outputs for result in results])
        rows = np.array(to_numpy(outputs["row"])[:: len(self.models)])
        values = _joined([result.values for result in results], np.empty((len(rows), 0)))
        times = _joined([result.times for result in results], np.empty(0, np.int64))
        if results[0].features != self.features:
            self.features, self.sample = results[0].features, None
            for model in self.models.values():
                model.tally.use_features(len(self.features))
        dated = len(times) > 0
        if dated:
            self.clock.add(rows, times)
        else:
            times = np.full(len(rows), NO_TIME)
        ids, outliers = self._groups(outputs)
        for column, model in enumerate(self.models.values()):
            records = Records(_plain(ids[:, column]), _plain(outliers[:, column]), rows, times, values)
            picks = model.tally.add(records)
            if dated:
                model.tally.timeline.date(rows, times)
            if "label" in outputs.column_names and not self.by_device:
                labels = outputs["label"].take(from_numpy(picks.record * len(self.models)))
                model.tally.add_labels(picks, self.labels.encode(labels), len(rows))
        if self.views:
            self._keep_latest(outputs, Dots(rows, values, ids, outliers))

    def _groups(self, outputs: pa.Table) -> tuple[Ints, Flags]:
        """Each record's group, and whether it is an outlier, by record and model."""
        shape = (-1, len(self.models))
        self.by_device = "device" in outputs.column_names
        if "cluster" in outputs.column_names:
            ids = to_numpy(outputs["cluster"]).reshape(shape)
            # Each device numbers its own clusters, so all devices' records count as one group.
            return np.minimum(ids, 0) if self.by_device else ids, to_numpy(outputs["outlier"]).reshape(shape)
        ids = np.empty(outputs.num_rows, np.int64).reshape(shape)
        for column, model in enumerate(self.models.values()):
            model.classifies = True
            lines = from_numpy(np.arange(column, outputs.num_rows, len(self.models)))
            ids[:, column] = model.classes.encode(outputs["prediction"].take(lines))
        return ids, np.zeros(ids.shape, np.bool_)

    def _keep_latest(self, outputs: pa.Table, dots: Dots) -> None:
        lines = WINDOW * len(self.models)
        if outputs.num_rows < lines and self._window is not None and self._window.schema == outputs.schema:
            outputs = pa.concat_tables([self._window, outputs])
        self._window = outputs.slice(max(outputs.num_rows - lines, 0))
        if self.sample is not None:
            self.sample.add(dots)
        elif dots.values.shape[1]:
            self.sample = Sample(dots)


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
    return _plain(present[0]) if len(present) == 1 else np.concatenate(present)


def _plain(array: NDArray[Any]) -> NDArray[Any]:
    """The one layout for which the tally's kernel is compiled."""
    return np.require(array, requirements=["C", "W"])
