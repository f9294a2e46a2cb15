"""How a classifier's answers in this run compare with the labels."""

from __future__ import annotations

from collections import Counter, deque
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from idestream_consumers.reporting.history.tally import MAX_GROUPS
from idestream_consumers.reporting.history.vocabulary import Vocabulary, distinct
from idestream_core.data.columnar import from_numpy

if TYPE_CHECKING:
    from collections.abc import Callable

    import pyarrow as pa

    from idestream_core.arrays import Floats, Ints

KEPT_MISTAKES = 100  # the latest
KEPT_REASONS = 1000  # the commonest; reasons name hosts and words, which never end
NO_ANSWER = "(no answer)"


class Mistake(NamedTuple):
    row: int
    name: str | None
    truth: str
    prediction: str
    confidence: float
    reasons: str | None


class ClassScore(NamedTuple):
    """Of one true class. The baseline always answers with the commonest one."""

    name: str
    records: int
    recall: float
    precision: float | None  # None if it was never predicted
    baseline_recall: float
    baseline_precision: float | None


class Scorecard:
    def __init__(self, truth: Callable[[str | None], str | None]) -> None:
        """`truth` gives the class that a label stands for."""
        self.classes = Vocabulary(MAX_GROUPS - 1)  # a class's code is its group's id
        self.confusion: Counter[tuple[int, int]] = Counter()  # by true and predicted class
        self.scored = self.right = 0
        self.reasons: Counter[tuple[str, str]] = Counter()  # by prediction and reason
        self.mistakes: deque[Mistake] = deque(maxlen=KEPT_MISTAKES)
        self._truth = truth

    def add(self, outputs: pa.Table, views: bool) -> tuple[Ints, Floats]:
        """Gives each record's predicted class, and 1 if that is a mistake, 0 if not, or NaN."""
        predicted = self.classes.encode(outputs["prediction"])
        if views and "reasons" in outputs.column_names:
            self._count_reasons(outputs)
        if "label" not in outputs.column_names:
            return predicted, np.full(len(predicted), np.nan)
        labels, index = distinct(outputs["label"])
        true = self.classes.codes(map(self._truth, labels)).take(index)
        scored = true >= 0
        wrong = np.flatnonzero(scored & (true != predicted))
        self.confusion.update(zip(true[scored].tolist(), predicted[scored].tolist(), strict=True))
        self.scored += int(scored.sum())
        self.right += int(scored.sum()) - len(wrong)
        if views:
            latest = wrong[-KEPT_MISTAKES:]
            for at, line in zip(latest, outputs.take(from_numpy(latest)).to_pylist(), strict=True):
                answer = self.name(true[at]), self.name(predicted[at]), line["confidence"]
                self.mistakes.append(Mistake(line["row"], line.get("name"), *answer, line.get("reasons")))
        return predicted, np.where(scored, true != predicted, np.nan)

    def clear(self) -> None:
        self.scored = self.right = 0
        for kept in (self.confusion, self.reasons, self.mistakes):
            kept.clear()

    def name(self, code: int) -> str:
        return NO_ANSWER if code < 0 else self.classes.text(code)

    def totals(self) -> tuple[Counter[int], Counter[int]]:
        """The labelled records by true class, and by predicted class."""
        true, predicted = Counter[int](), Counter[int]()
        for (truth, prediction), count in self.confusion.items():
            true[truth] += count
            predicted[prediction] += count
        return true, predicted

    def scores(self) -> list[ClassScore]:
        """The commonest class first."""
        true, predicted = self.totals()
        return [
            ClassScore(
                self.name(code),
                records,
                self.confusion[code, code] / records,
                self.confusion[code, code] / predicted[code] if predicted[code] else None,
                float(rank == 0),
                None if rank else records / self.scored,
            )
            for rank, (code, records) in enumerate(true.most_common())
        ]

    def confused(self) -> list[tuple[str, str, int]]:
        """Each true class, what it was mistaken for, and how often; the commonest first."""
        pairs = self.confusion.most_common()
        return [(self.name(truth), self.name(answer), n) for (truth, answer), n in pairs if truth != answer]

    def _count_reasons(self, outputs: pa.Table) -> None:
        for prediction, text in zip(
            *(outputs[key].to_pylist() for key in ("prediction", "reasons")), strict=True
        ):
            if prediction and text:  # what follows a colon is the record's own detail
                self.reasons.update({(prediction, reason.partition(":")[0]) for reason in text.split("; ")})
        if len(self.reasons) > 2 * KEPT_REASONS:
            self.reasons = Counter(dict(self.reasons.most_common(KEPT_REASONS)))
