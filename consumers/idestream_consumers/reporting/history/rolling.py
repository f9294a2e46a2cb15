"""Figures over a model's latest outputs."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pyarrow.compute as pc

from idestream_consumers.reporting.history.vocabulary import Vocabulary
from idestream_core.data.columnar import to_numpy
from idestream_core.evaluation.agreement import adjusted_rand, cross_count, purity

if TYPE_CHECKING:
    from idestream_consumers.reporting.history.model import ModelHistory
    from idestream_consumers.reporting.history.partition import PartitionHistory


PRESENT = 100  # records that say which clusters the stream is in now


def recent_shares(partition: PartitionHistory, model: ModelHistory) -> dict[int, float] | None:
    """By id, each cluster's share of the latest records that have one. None where that is not known."""
    window = partition.window(model.name)
    if window is None or partition.by_device or model.scorecard:
        return None
    clusters = to_numpy(window["cluster"])[-PRESENT:]
    ids, counts = np.unique(clusters[clusters >= 0], return_counts=True)
    return dict(zip(ids.tolist(), (counts / max(counts.sum(), 1)).tolist(), strict=True))


def rolling_figures(partition: PartitionHistory, model: str) -> dict[str, float]:
    """Those that apply of outlier_ratio, purity, adjusted_rand_index and confidence."""
    window = partition.window(model)
    if window is None:
        return {}
    if "cluster" not in window.column_names:
        confidence = pc.mean(window["confidence"].filter(pc.is_valid(window["prediction"]))).as_py()
        return {} if confidence is None else {"confidence": confidence}
    clusters = to_numpy(window["cluster"])
    answered = clusters >= 0
    if not answered.any():
        return {}
    figures = {"outlier_ratio": float(to_numpy(window["outlier"])[answered].mean())}
    if "label" in window.column_names and not partition.by_device:
        labels = Vocabulary(window.num_rows).encode(window["label"])
        if (known := answered & (labels >= 0)).any():
            counts = cross_count(labels[known], clusters[known])
            figures |= {"purity": purity(counts), "adjusted_rand_index": adjusted_rand(counts)}
    return figures
