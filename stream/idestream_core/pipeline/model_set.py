"""The models of one stream, or of one device. The pipeline and the estimators both drive this."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

from idestream_core.arrays import Floats, Ints
from idestream_core.data.state import State
from idestream_core.models.base import KEPT_EVENTS, Inputs, Model, Parameters, Setup
from idestream_core.models.clustering.base import Assignments, Clusterer
from idestream_core.models.events import Event
from idestream_core.models.snapshot import Snapshot


class ModelSet:
    """Give it each record of the stream once, in order. To merely ask about a record, call a model."""

    __slots__ = ("clusterers", "events", "models")

    def __init__(
        self, classes: Sequence[type[Model]], parameters: Sequence[Parameters], setup: Setup
    ) -> None:
        self.models = [cls(values, setup) for cls, values in zip(classes, parameters, strict=True)]
        self.clusterers = [model for model in self.models if isinstance(model, Clusterer)]
        self.events: deque[Event] = deque(maxlen=KEPT_EVENTS)  # of drift

    def step(self, inputs: Inputs, learn: bool) -> list[dict[str, NDArray[Any]]]:
        """Each model's output columns."""
        return [dict(model.step(inputs, learn)) for model in self.models]

    def assign(self, x: Floats, rows: Ints, learn: bool, outs: Sequence[Assignments]) -> None:
        """`step` for clusterers, into arrays that the caller has. See `Clusterer.assign`."""
        for model, out in zip(self.clusterers, outs, strict=True):
            model.assign(x, rows, learn, out)

    def continue_from(self, earlier: ModelSet) -> None:
        """Take over from a set with other features, parameters or models. Clusters keep their ids."""
        known = {model.name: model for model in earlier.clusterers}
        for model in self.clusterers:
            if model.name in known:
                model.continue_from(known[model.name])

    def settle(self) -> None:
        for model in self.clusterers:
            model.settle()

    @property
    def next_ids(self) -> dict[str, int]:
        return {model.name: int(model.next_id) for model in self.clusterers}

    def skip_ids(self, next_ids: Mapping[str, int]) -> None:
        for model in self.clusterers:
            if next_ids.get(model.name):
                model.skip_ids(next_ids[model.name])

    def snapshots(self) -> dict[str, Snapshot]:
        return {model.name: model.snapshot() for model in self.models}

    def pop_events(self) -> list[Event]:
        return [event for model in self.models if model.events for event in model.pop_events()]

    def get_state(self) -> State:
        return {"models": [model.get_state() for model in self.models]}

    def set_state(self, state: State) -> None:
        for model, learnt in zip(self.models, state["models"], strict=True):
            model.set_state(learnt)
