"""The drift monitor of a classifier: it watches the shares of the predictions, and the share of mistakes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from msgspec import UNSET

from idestream_core.arrays import Ints
from idestream_core.data.state import State
from idestream_core.drift.detector import Capacity
from idestream_core.drift.explanation import SHOWN, Explanation
from idestream_core.drift.monitor import Monitor
from idestream_core.drift.sample import Sample
from idestream_core.drift.series import LEVEL
from idestream_core.models.base import CODES, Setup
from idestream_core.models.events import Event

MISTAKES, PREDICTION = "mistakes", "prediction"


class PredictionMonitor(Monitor):
    __slots__ = ("_classes",)

    def __init__(self, setup: Setup, model: str, capacity: Capacity) -> None:
        own = Setup((MISTAKES, PREDICTION), categories=1, false_alarms=setup.false_alarms)
        super().__init__(own, model, capacity)
        self._classes: list[str | None] = []  # by code

    def observe_predictions(
        self, predictions: Sequence[str | None], truths: Sequence[str | None], rows: Ints
    ) -> None:
        """A truth is None for a record without a label."""
        pairs = zip(predictions, truths, strict=True)
        x = [(said != truth if truth else np.nan, self._code(said)) for said, truth in pairs]
        nothing = np.zeros(len(rows), np.int64)
        self.observe(np.array(x, float).reshape(-1, 2), rows.astype(np.int64), nothing, nothing > 0)

    def _code(self, prediction: str | None) -> int:
        if prediction not in self._classes:
            if len(self._classes) == CODES - 1:
                return CODES - 1
            self._classes.append(prediction)
        return self._classes.index(prediction)

    def _is_news(self, change: Explanation, present: Sample) -> bool:
        """Fewer mistakes are what learning is for, and labels may come and go."""
        found = {finding.change.name: finding for finding in change.findings}
        if MISTAKES in found:
            found[MISTAKES] = mistakes = change.plain(LEVEL, 0)
            if not change.scores[mistakes.series] > SHOWN:
                del found[MISTAKES]
        change.findings = list(found.values())
        return bool(change.findings)

    def _report(self, event: Event, after: Sample) -> None:
        for change in event.features or ():
            if change.code is not UNSET:
                change.value = (
                    self._classes[change.code] if change.code < CODES - 1 else "(other)"
                ) or "(none)"
            change.what, change.code = "share", UNSET
        super()._report(event, after)

    def get_state(self) -> State:
        return super().get_state() | {"classes": self._classes}

    def set_state(self, state: State) -> None:
        super().set_state(state)
        self._classes = list(state["classes"])
