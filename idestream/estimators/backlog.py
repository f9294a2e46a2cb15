"""Dicts on their way to a model. A call of a kernel costs more than a record does, so few are made."""

import numpy as np

from idestream.estimators.dicts import DictReader
from idestream.estimators.gaps import count_gaps
from idestream.estimators.layout import Layout
from idestream.frames import Record
from idestream_core.models.clustering.base import Assignments
from idestream_core.pipeline.model_set import ModelSet

_MOST_RECORDS, _MOST_VALUES = 128, 2**13  # more would save no time


class Backlog:
    """A record to learn waits for the call that answers the next, and the drift monitor gets many at once.

    So `flush` must come before any other use of the models.
    """

    def __init__(self, models: ModelSet, layout: Layout) -> None:
        self._size = max(1, min(_MOST_RECORDS, _MOST_VALUES // layout.width))
        self._reader = DictReader(layout, self._size)
        self._missing = 0
        self._models, self._model = models, models.clusterers[0]
        self._x, self._rows = self._reader.x, np.empty(self._size, np.int64)
        self._out = Assignments.empty(self._size)
        self._row_view, self._cluster_view = self._rows.data, self._out.cluster.data  # quicker to index
        self._count = self._learnt = 0  # of the records in `x`, and of those that the model has had

    def predict(self, record: Record) -> int:
        at = self._count
        if not self._reader.read(record, at, False):
            return -1
        start, self._learnt = self._learnt, at
        self._model.assign_span(self._x, self._rows, start, at, at + 1, self._out)
        return self._cluster_view[at]

    def score(self, record: Record) -> float:
        return 0.0 if self.predict(record) < 0 else self._out.score.item(self._count)

    def learn(self, record: Record, row: int) -> None:
        at = self._count
        if self._reader.read(record, at, True):
            self._row_view[at], self._count = row, at + 1
            if self._count == self._size:
                self._hand_over()
        else:
            self._missing += count_gaps(self._x[at])

    def flush(self) -> tuple[int, int]:
        """Return the gaps and the unknown values in the records learnt since the last call."""
        self._hand_over()
        counts = self._missing, self._reader.unknown
        self._missing = self._reader.unknown = 0
        return counts

    def _hand_over(self) -> None:
        start, stop, out = self._learnt, self._count, self._out
        if stop:
            self._count = self._learnt = 0
            self._missing += count_gaps(self._x[:stop].ravel())
            self._model.assign_span(self._x, self._rows, start, stop, stop, out)
            self._models.monitor.observe(self._x, self._rows, out.cluster, out.outlier, 0, stop)
