"""What every classifier has in common."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from idestream_core.data.state import State
from idestream_core.models.base import Inputs, Model, Parameters, Setup
from idestream_core.models.snapshot import Snapshot

Answers = Mapping[str, list[Any]]  # by output column

DECIMALS = 4  # of a confidence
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
    def classify(self, inputs: Inputs, truths: list[str | None], learn: bool) -> Answers:
        """For each record in turn, make its outputs, and only then learn its class if that is given."""

    @abstractmethod
    def knowledge(self) -> State:
        """The arrays and lists that learning changes in place, by name, in dicts or named tuples."""

    def targets(self, inputs: Inputs) -> list[str | None]:
        """The class to learn from each record, or None. It is called once for each, and may change state."""
        return self.truths(inputs)

    def truths(self, inputs: Inputs) -> list[str | None]:
        """The class of each record's label, or None."""
        if inputs.labels is None:
            return _none_for(inputs)
        meanings = {label: self.truth(label) for label in set(inputs.labels)}
        return [meanings[label] for label in inputs.labels]

    def step(self, inputs: Inputs, learn: bool = True) -> Mapping[str, NDArray[Any]]:
        truths = self.targets(inputs) if learn else _none_for(inputs)
        answers = self.classify(inputs, truths, learn)
        for name, accuracy in self.accuracy.items():
            hits = [answer == truth for answer, truth in zip(answers[name], truths, strict=True) if truth]
            for count, hit in enumerate(hits, self.learned + 1):
                accuracy += (hit - accuracy) / min(count, RECENT)
            self.accuracy[name] = accuracy
        self.learned += len(truths) - truths.count(None)
        columns = {
            name: np.array(answers[name], object if kind == "string" else kind)
            for name, kind in self.outputs.items()
        }
        return columns | {"confidence": columns["confidence"].round(DECIMALS)}

    def by_column(self, answers: list[dict[str, object]]) -> Answers:
        return {name: [answer[name] for answer in answers] for name in self.outputs}

    def snapshot(self) -> Snapshot:
        gauges = {
            "accuracy" if name == "prediction" else f"accuracy_{name}": accuracy
            for name, accuracy in self.accuracy.items()
        }
        return Snapshot(gauges=gauges if self.learned else {}, counters={"learned": self.learned})

    def get_state(self) -> State:
        return {"learned": self.learned, "accuracy": self.accuracy, "knowledge": _unpacked(self.knowledge())}

    def set_state(self, state: State) -> None:
        self.learned, self.accuracy = state["learned"], dict(state["accuracy"])
        _fill(_unpacked(self.knowledge()), state["knowledge"])


def _none_for(inputs: Inputs) -> list[str | None]:
    return [None] * len(inputs.rows)


def _unpacked(parts: Any) -> Any:
    if isinstance(parts, tuple):
        parts = parts._asdict()  # type: ignore[attr-defined]
    return {name: _unpacked(part) for name, part in parts.items()} if isinstance(parts, dict) else parts


def _fill(own: State, saved: State) -> None:
    for name, part in own.items():
        if isinstance(part, dict):
            _fill(part, saved[name])
        else:
            part[:] = saved[name]
