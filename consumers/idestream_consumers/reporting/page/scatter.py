"""The chart of records and centres."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from idestream_consumers.reporting import words
from idestream_consumers.reporting.history.records import evenly
from idestream_consumers.reporting.page.charts import Chart, dots, rounded
from idestream_consumers.reporting.page.projection import Projection

if TYPE_CHECKING:
    from idestream_consumers.reporting.history.model import ModelHistory
    from idestream_consumers.reporting.history.partition import PartitionHistory
    from idestream_core.arrays import Floats

LATEST = 250  # records: enough to show where the stream is now
EARLIER = 900
NUMBERED_CENTRES = 24


class Scatter:
    """Draws one partition's records, in a projection that it keeps for as long as it fits."""

    def __init__(self) -> None:
        self._projection: Projection | None = None
        self._features: tuple[str, ...] = ()
        self._fitted_at = (0, 0)  # records and drifts

    def chart(self, partition: PartitionHistory, model: ModelHistory) -> Chart | None:
        snapshot, sample = model.snapshot, partition.sample()
        features = partition.columns.features or snapshot.features
        numbers = [at for at, name in enumerate(features) if name not in partition.columns.categories]
        clusters = sorted(snapshot.clusters, key=lambda cluster: -cluster.share)
        if snapshot.features != features:
            clusters = []
        if not numbers or partition.by_device:
            return None
        column = list(partition.models).index(model.name)
        centres = np.array([cluster.centre for cluster in clusters]).reshape(-1, len(features))[:, numbers]
        ordinary = centres[:0]
        if sample and partition.columns.features:
            older = evenly(sample.ordinals[:-LATEST], EARLIER)
            sample = sample.take(np.concatenate([older, np.arange(len(sample.rows))[-LATEST:]]))
            ordinary = sample.values[~sample.outliers[:, column]][:, numbers]
        if not len(ordinary) + len(centres):
            return None
        features = tuple(features[at] for at in numbers)
        projection = self._fit(features, ordinary, centres, (partition.records, partition.changes.count))

        def placed(points: Floats) -> Chart:
            x, y = projection.place(points).T
            return (
                {"x": x.tolist(), "y": y.tolist()} if projection.plain else {"x": rounded(x), "y": rounded(y)}
            )

        ids, records = [cluster.id for cluster in clusters], None
        if sample and len(ordinary):
            records = dots(model, column, sample, np.empty(0), not model.is_map) | placed(
                sample.values[:, numbers]
            )
        return {
            "plain": projection.plain,
            "titles": [[words.name(feature) for feature in axis] for axis in projection.titles(features)],
            "ranges": np.column_stack([projection.low, projection.high]).tolist(),
            "dots": records,
            "latest": LATEST,
            "centres": placed(centres)
            | {
                "ids": ids,
                "colours": [1] * len(ids) if model.is_map else model.colours(ids),
                "numbered": len(ids) <= NUMBERED_CENTRES,
            },
        }

    def _fit(
        self, features: tuple[str, ...], records: Floats, centres: Floats, now: tuple[int, int]
    ) -> Projection:
        former = self._projection if features == self._features else None
        doubled, drifted = now[0] > 2 * self._fitted_at[0], now[1] > 1.25 * self._fitted_at[1]
        if former is None or doubled or drifted or not former.frames(centres):
            former = Projection(records, centres, former)
            self._projection, self._features, self._fitted_at = former, features, now
        return former
