"""How often a classifier is right."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from statistics import fmean
from typing import Any

MARKS = 2**16  # running totals kept to find the second half: exact up to this many records


class PredictionFigures:
    """Counts answers against the truth. A record with no truth is not scored; no answer is a wrong one.

    >>> scorer = PredictionFigures()
    >>> scorer.add(["ham", "ham", "spam", None, "ham"], [None, "ham", "spam", "ham", "ham"])
    >>> found = scorer.finish()
    >>> found["accuracy"], found["accuracy_second_half"], found["recall"]["spam"]
    (0.75, 1.0, 1.0)
    """

    def __init__(self) -> None:
        self.scored = 0
        self.actual: Counter[str] = Counter()
        self._claimed: Counter[str | None] = Counter()
        self._right: Counter[str] = Counter()
        self._stride = 1
        self._marks = [0]  # right answers among the first 0, stride, 2 * stride, ... records

    def add(self, truths: Iterable[str | None], predictions: Iterable[str | None]) -> None:
        for truth, prediction in zip(truths, predictions, strict=True):
            if truth is None:
                continue
            self.scored += 1
            self.actual[truth] += 1
            self._claimed[prediction] += 1
            self._right[truth] += truth == prediction
            if self.scored % self._stride == 0:
                self._marks.append(self._right.total())
                if len(self._marks) > MARKS:
                    self._marks, self._stride = self._marks[::2], self._stride * 2

    def finish(self) -> dict[str, Any]:
        if not self.scored:
            return {}
        classes, right = sorted(self.actual), self._right.total()
        recall = {name: self._right[name] / self.actual[name] for name in classes}
        half = self.scored // 2 // self._stride
        return {
            "accuracy": right / self.scored,
            "balanced_accuracy": fmean(recall.values()),
            "accuracy_second_half": (right - self._marks[half]) / (self.scored - half * self._stride),
            "recall": recall,
            "precision": {name: self._right[name] / max(self._claimed[name], 1) for name in classes},
        }
