"""A pipeline whose clusters a test dictates, so that what is shown can be held against the truth."""

from collections import Counter, deque
from itertools import takewhile
from unittest.mock import patch

import numpy as np
import pyarrow as pa
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from idestream_consumers.monitoring.metrics import registry_of
from idestream_consumers.reporting.monitor import Monitor
from idestream_core.data.batch import Batch
from idestream_core.models.base import Parameters
from idestream_core.models.clustering.base import Clusterer
from idestream_core.models.events import Event, FeatureChange
from idestream_core.models.registry import MODELS
from idestream_core.models.snapshot import ClusterView, Snapshot
from idestream_core.pipeline.pipeline import Pipeline
from idestream_core.settings import Settings

SCRIPTED_FROM = 100  # by this row the pipeline has chosen its columns


class Scripted(Clusterer):
    """A record's cluster is its first feature. A value past 1e9 is an outlier; 200 records' ids are live."""

    name = "scripted"
    parameter_type = Parameters
    next_id = 0

    def __init__(self, parameters, setup):
        super().__init__(parameters, setup)
        self.recent = deque(maxlen=200)

    def assign_span(self, x, rows, start, learnt, stop, out):
        x, rows, out = x[start:stop], rows[start:stop], out.part(slice(start, stop))
        out.cluster[:] = np.where(rows < SCRIPTED_FROM, -1, x[:, 0])
        out.score[:], out.evidence[:] = 0, -1
        out.outlier[:] = (abs(x) > 1e9).any(axis=1)
        self.recent.extend(int(id_) for id_ in out.cluster[-200:] if id_ >= 0)

    def snapshot(self):
        ones = np.ones(len(self.setup.features))
        clusters = [
            ClusterView(id_, count, count / len(self.recent), 1.0, ones * id_, ones)
            for id_, count in Counter(self.recent).items()
        ]
        return Snapshot(self.setup.features, ones, tuple(clusters))

    def settle(self): ...
    def skip_ids(self, next_id): ...
    def get_state(self): ...
    def set_state(self, state): ...


registered = patch.dict(MODELS, scripted=f"{__name__}:Scripted")


@registered
def scripted_pipeline(features=("group", "level"), **settings):
    return Pipeline(Settings(models=("scripted",), features=features, **settings))


@registered
def feed(monitor, pipeline, columns, size=10_000, partition=0, events=()):
    """Process columns in batches of `size`. Each of `events`, in order, comes with its row's result."""
    table, told = pa.table(columns), 0
    for start in range(0, len(table), size):
        result = pipeline.process(Batch.of(table.slice(start, size)))
        if pipeline.settings.models == ("scripted",):  # the test dictates the drifts too
            result.events[:] = [each for each in result.events if each.type not in ("drift", "recovered")]
        last = start + size >= len(table)
        result.events.extend(
            events[told:] if last else takewhile(lambda e: e.row < pipeline.rows, events[told:])
        )
        told = sum(event.row < pipeline.rows for event in events)
        monitor.observe(pipeline, result, partition)
    monitor.catch_up()


def groups(*ids, each=1000):
    """Columns with `each` records of every id in turn, at a level of ten times the id."""
    group = np.repeat(np.array(ids, float), each)
    return {"group": group, "level": group * 10}


def drift(row, size, feature="level", **fields):
    fields = {"start_row": row - 50, "features": [FeatureChange(feature, 240.8, 235.6)]} | fields
    return Event("drift", row, "scripted", size=size, **fields)


def recovered(row, drift_row, **fields):
    return Event("recovered", row, "scripted", start_row=row - 50, drift_row=drift_row, **fields)


def watched(columns, events=(), size=10_000, **settings):
    """A monitor that has seen these columns."""
    monitor = Monitor("plant", views=True)
    feed(monitor, scripted_pipeline(**settings), columns, size, events=events)
    return monitor


def stamps(seconds, zone=""):
    return [f"{text}{zone}" for text in np.datetime64("2020-03-01T00:00:00") + np.asarray(seconds, np.int64)]


def scrape(monitor):
    return parse(generate_latest(registry_of(monitor)).decode())


def parse(text):
    """Samples by name, without the prefix."""
    found = {}
    for family in text_string_to_metric_families(text):
        for sample in family.samples:
            found.setdefault(sample.name.removeprefix("idestream_"), []).append(sample)
    return found
