"""The models of one stream, or of one device. The pipeline and the estimators both drive this."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from idestream_core.arrays import Floats, Ints
from idestream_core.data.state import State
from idestream_core.drift.detector import COMPACT, FULL
from idestream_core.drift.monitor import Monitor
from idestream_core.drift.predictions import PredictionMonitor
from idestream_core.models.base import Inputs, Model, Parameters, Setup
from idestream_core.models.classification.base import Classifier
from idestream_core.models.clustering.base import Assignments, Clusterer
from idestream_core.models.events import Event
from idestream_core.models.snapshot import Snapshot
from idestream_core.pipeline.second_core import share_out


class ModelSet:
    """Give it each record of the stream once, in order. To merely ask about a record, call a model."""

    __slots__ = ("_capacity", "clusterers", "models", "monitor")

    def __init__(
        self,
        classes: Sequence[type[Model]],
        parameters: Sequence[Parameters],
        setup: Setup,
        one_of_many: bool = False,
    ) -> None:
        """The drift monitor of a device that is `one_of_many` keeps less of its past."""
        self.models = [cls(values, setup) for cls, values in zip(classes, parameters, strict=True)]
        self.clusterers = [model for model in self.models if isinstance(model, Clusterer)]
        self._capacity = COMPACT if one_of_many else FULL
        self.monitor = self._new_monitor()

    def _new_monitor(self) -> Monitor:
        """One monitor serves all the models. It sees the first one's answers, and reports in its name."""
        first = self.models[0]
        return (Monitor if self.clusterers else PredictionMonitor)(first.setup, first.name, self._capacity)

    def step(self, inputs: Inputs, learn: bool) -> list[dict[str, NDArray[Any]]]:
        """Each model's output columns."""
        answers = [dict(model.step(inputs, learn)) for model in self.models]
        first, answer = self.models[0], answers[0]
        if isinstance(first, Classifier) and isinstance(self.monitor, PredictionMonitor):
            self.monitor.observe_predictions(answer["prediction"].tolist(), first.truths(inputs), inputs.rows)
        else:
            x = np.require(inputs.values, np.float64, ["C", "W"])
            rows = np.require(inputs.rows, np.int64, ["C", "W"])
            self.monitor.observe(x, rows, answer["cluster"], answer["outlier"])
        return answers

    def assign(
        self, x: Floats, rows: Ints, start: int, stop: int, learn: bool, outs: Sequence[Assignments]
    ) -> None:
        """`step` for clusterers, into arrays that the caller has. See `Clusterer.assign_span`."""
        span = x, rows, start, stop if learn else start, stop
        if len(outs) == 1:
            self._assign_and_watch(span, outs[0])
            return
        jobs = [partial(self._assign_and_watch, span, outs[0])]
        jobs += [partial(self.clusterers[at].assign_span, *span, outs[at]) for at in range(1, len(outs))]
        share_out(jobs, stop - start)

    def _assign_and_watch(self, span: tuple[Floats, Ints, int, int, int], out: Assignments) -> None:
        x, rows, start, learnt, stop = span
        self.clusterers[0].assign_span(x, rows, start, learnt, stop, out)
        self.monitor.observe(x, rows, out.cluster, out.outlier, start, stop)

    def continue_from(self, earlier: ModelSet) -> None:
        """Take over from a set with other features, parameters or models. Clusters keep their ids."""
        known = {model.name: model for model in earlier.clusterers}
        for model in self.clusterers:
            if model.name in known:
                model.continue_from(known[model.name])
        self.monitor.continue_from(earlier.monitor)

    def rewind(self, same_records: bool) -> None:
        """Rows count from 0 again. Other records are watched for drift from those so far."""
        if same_records:
            self.monitor = self._new_monitor()
        else:
            self.monitor.renumber()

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
        snapshots, first = {model.name: model.snapshot() for model in self.models}, self.models[0].name
        gauges = snapshots[first].gauges | {"drift_ready": float(self.monitor.is_ready)}
        return snapshots | {first: replace(snapshots[first], gauges=gauges)}

    def pop_events(self) -> list[Event]:
        """In the order of their rows."""
        events = [event for model in self.models if model.events for event in model.pop_events()]
        if self.monitor.events:
            events = sorted(events + self.monitor.events, key=lambda event: event.row)
            self.monitor.events.clear()
        return events

    def get_state(self) -> State:
        return {"models": [model.get_state() for model in self.models], "monitor": self.monitor.get_state()}

    def set_state(self, state: State) -> None:
        for model, learnt in zip(self.models, state["models"], strict=True):
            model.set_state(learnt)
        self.monitor = self._new_monitor()
        if state["monitor"] is not None:
            self.monitor.set_state(state["monitor"])
