"""How well a clusterer's answers agree with labels that it never saw."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from idestream_core.arrays import Ints
from idestream_core.evaluation.agreement import (
    Counts,
    adjusted_rand,
    adjusted_rand_of_sums,
    named_cross_count,
    purity,
)
from idestream_core.evaluation.windows import WindowedFigures

LABEL_FIGURES = (
    "ari_window",
    "ari_mixed",
    "ari_stream",
    "purity",
    "k",
    "accuracy",
    "precision",
    "recall",
    "f",
)
UNSCORED = -1  # the code of a record with no label, or with that of noise
MIXED = 0.95  # a window is mixed if no label has a larger share; in the others any clusterer looks good
COUNTED = 0.01  # the share of a window from which a cluster counts towards k


class LabelFigures(WindowedFigures):
    """Takes labels as codes from 0."""

    def __init__(self) -> None:
        super().__init__()
        self._whole: Counter[tuple[int, int]] = Counter()  # sparse: few labels ever meet a given cluster

    def finish(self) -> dict[str, float]:
        found = super().finish()
        if self._whole:
            cells = np.array(list(self._whole.values()))
            margins = (
                np.bincount(np.unique(side, return_inverse=True)[1], cells)
                for side in zip(*self._whole, strict=True)
            )
            found["ari_stream"] = adjusted_rand_of_sums(cells, *margins)
        return {name: found[name] for name in LABEL_FIGURES if name in found}

    def _measure(self, values: NDArray[Any], clusters: Ints) -> dict[str, float]:
        counts = self._tally(values, clusters)
        if not counts.size:
            return {}
        total = counts.sum()
        found = {
            "ari_window": adjusted_rand(counts),
            "purity": purity(counts),
            "k": float(np.count_nonzero(counts.sum(axis=0) >= COUNTED * total)),
        }
        if counts.sum(axis=1).max() <= MIXED * total:
            found["ari_mixed"] = found["ari_window"]
        return found | _as_classifier(counts)

    def _count_rest(self, values: NDArray[Any], clusters: Ints) -> None:
        self._tally(values, clusters)

    def _tally(self, labels: Ints, clusters: Ints) -> Counts:
        scored = labels != UNSCORED
        counts, label_names, cluster_names = named_cross_count(labels[scored], clusters[scored])
        rows, columns = counts.nonzero()
        cells = zip(label_names[rows].tolist(), cluster_names[columns].tolist(), strict=True)
        self._whole.update(dict(zip(cells, counts[rows, columns].tolist(), strict=True)))
        return counts


def _as_classifier(counts: Counts) -> dict[str, float]:
    """Let each cluster stand for its commonest label, or share it among those tied. Average over labels."""
    commonest = counts == counts.max(axis=0)
    stands_for = commonest / commonest.sum(axis=0)
    right, claimed = (stands_for * counts).sum(axis=1), (stands_for * counts.sum(axis=0)).sum(axis=1)
    actual = counts.sum(axis=1)
    return {
        "accuracy": float(right.sum() / actual.sum()),
        "precision": float(np.mean(right / np.where(claimed > 0, claimed, 1))),
        "recall": float(np.mean(right / actual)),
        "f": float(np.mean(2 * right / (claimed + actual))),
    }


def figures(labels: ArrayLike, clusters: ArrayLike, noise: object = None) -> dict[str, float]:
    """All figures of a stream that is in memory. Records with the label `noise` are not scored.

    >>> found = figures(["a", "b"] * 2000, [7, 3] * 2000)
    >>> found["ari_window"], found["ari_stream"], found["k"]
    (1.0, 1.0, 2.0)
    """
    labels, clusters = np.asarray(labels), np.asarray(clusters, np.int64)
    if labels.shape != clusters.shape:
        raise ValueError(f"there are {len(labels)} labels for {len(clusters)} assignments")
    scorer = LabelFigures()
    scorer.add(np.where(labels == noise, UNSCORED, np.unique(labels, return_inverse=True)[1]), clusters)
    return scorer.finish()
