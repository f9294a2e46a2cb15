"""A classifier behind the pipeline, as the tests use it."""

import pyarrow as pa

from idestream_core.data.batch import Batch
from idestream_core.pipeline.pipeline import Pipeline
from idestream_core.settings import Settings


def pipeline_of(name, **parameters):
    return Pipeline(Settings((name,), {name: parameters}))


def process(pipeline, table=None, learn=True, **columns):
    return pipeline.process(Batch.of(pa.table(columns) if table is None else table), learn)


def answers(pipeline, table=None, learn=True, **columns):
    return process(pipeline, table, learn, **columns).outputs.to_pylist()


def accuracy(rows):
    return sum(row["prediction"] == row["label"] for row in rows) / len(rows)
