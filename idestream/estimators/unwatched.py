"""Records that a model has learnt one by one, on their way to the drift monitor."""

import numpy as np

from idestream_core.arrays import Floats, Ints
from idestream_core.models.clustering.base import Assignments
from idestream_core.pipeline.model_set import ModelSet

_MOST_BYTES = 1 << 15


class Unwatched:
    """A call of the monitor costs more than learning a record, so it gets many at once.

    `x`, `row` and `answer` are the buffers of one record, which the caller fills anew for each.
    """

    def __init__(self, models: ModelSet, x: Floats, row: Ints, answer: Assignments) -> None:
        self._models, self._width = models, x.size
        self._sources = (x.data, row.data, answer.cluster.data, answer.outlier.data)
        self._copies = (bytearray(), bytearray(), bytearray(), bytearray())

    def add(self) -> None:
        values, rows, clusters, outliers = self._copies
        x, row, cluster, outlier = self._sources
        values += x
        rows += row
        clusters += cluster
        outliers += outlier
        if len(values) > _MOST_BYTES:
            self.flush()

    def flush(self) -> None:
        values, rows, clusters, outliers = self._copies
        if rows:
            self._copies = (bytearray(), bytearray(), bytearray(), bytearray())
            self._models.monitor.observe(
                np.frombuffer(values, np.float64).reshape(-1, self._width),
                np.frombuffer(rows, np.int64),
                np.frombuffer(clusters, np.int64),
                np.frombuffer(outliers, np.bool_),
            )
