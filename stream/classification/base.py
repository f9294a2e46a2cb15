"""What every classifier has in common."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from stream.model import Inputs, Model, Parameters, Setup
from stream.snapshot import Snapshot
from stream.state import State

RECENT = 1000  # labelled records over which the accuracy gauges fade: steady to about a point


class Classifier(Model):
    """Predicts each record, and then learns from it if it has a label."""

    members: ClassVar[tuple[str, ...]] = ()  # the outputs that hold each member's own prediction

    def __init__(self, parameters: Parameters, setup: Setup) -> None:
        super().__init__(parameters, setup)
        self.learned = 0
        self.accuracy = dict.fromkeys(("prediction", *self.members), 0.0)

    @classmethod
    def truth(cls, label: str | None) -> str | None:
        """The class that a label stands for, or None if it teaches nothing."""
        return label or None

    @abstractmethod
    def answer(self, value: Any, truth: str | None, learn: bool) -> Mapping[str, object]:
        """Make one record's outputs, and only then learn from it."""

    @abstractmethod
    def knowledge(self) -> State:
        """The arrays and lists that learning changes in place, by name, in dicts to any depth."""

    def step(self, inputs: Inputs, learn: bool = True) -> Mapping[str, NDArray[Any]]:
        answers = []
        for value, label in zip(inputs.values, inputs.labels or [None] * len(inputs.rows), strict=True):
            truth = self.truth(label) if learn else None
            answers.append(answer := self.answer(value, truth, learn))
            if truth is not None:
                self.learned += 1
                for name, accuracy in self.accuracy.items():
                    self.accuracy[name] += ((answer[name] == truth) - accuracy) / min(self.learned, RECENT)
        return {
            name: np.array([answer[name] for answer in answers], object if kind == "string" else kind)
            for name, kind in self.outputs.items()
        }

    def snapshot(self) -> Snapshot:
        gauges = {
            "accuracy" if name == "prediction" else f"accuracy_{name}": accuracy
            for name, accuracy in self.accuracy.items()
        }
        return Snapshot(gauges=gauges if self.learned else {}, counters={"learned": self.learned})

    def get_state(self) -> State:
        return {"learned": self.learned, "accuracy": self.accuracy, "knowledge": self.knowledge()}

    def set_state(self, state: State) -> None:
        self.learned, self.accuracy = state["learned"], dict(state["accuracy"])
        _fill(self.knowledge(), state["knowledge"])


def _fill(own: State, saved: State) -> None:
    for name, part in own.items():
        if isinstance(part, dict):
            _fill(part, saved[name])
        else:
            part[:] = saved[name]
