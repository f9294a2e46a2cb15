"""Drive a pipeline with records given as dicts, in any of the forms in which they can arrive."""

import json
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pyarrow as pa

from idestream_core.data.batch import Batch
from idestream_core.data.records import json_batches
from idestream_core.pipeline.pipeline import Pipeline
from idestream_core.settings import Settings
from idestream_core.transport.wire import Messages


def blobs(size, seed=0, fields=("a", "b")):
    """Records around two far centres."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(size, len(fields))) + 12 * random.integers(2, size=(size, 1))
    return [dict(zip(fields, row, strict=True)) for row in x.tolist()]


def beside(name, values):
    """Such records, with one more field."""
    return [record | {name: value} for record, value in zip(blobs(len(values)), values, strict=True)]


def as_json(records):
    return json_batches([each if isinstance(each, bytes) else json.dumps(each).encode() for each in records])


def as_text(records):
    """As a CSV reader would hand them over: every cell a string, and empty for a missing one."""
    names = dict.fromkeys(name for record in records for name in record)
    cells = {
        name: ["" if (value := each.get(name)) is None else str(value) for each in records] for name in names
    }
    return [Batch(len(records), pa.table(cells))]


def messages(values, headers=(), key=None):
    count = len(values)
    headers = [list(headers) for _ in values]
    return Messages(
        count,
        list(range(count)),
        [key] * count,
        list(values),
        headers,
        [SimpleNamespace(timestamp=0)] * count,
    )


def feed(pipeline, records, cuts=(), form=as_json, learn=True):
    run = SimpleNamespace(
        pipeline=pipeline, outputs=[], events=[], rejects=[], failing=None, missing=0, unknown=0
    )
    for start, stop in pairwise(sorted({0, *cuts, len(records)})):
        for batch in form(records[start:stop]):
            result = pipeline.process(batch, learn)
            run.outputs += result.outputs.to_pylist()
            run.events += result.events
            run.rejects += [(reject.row, reject.fault.reason) for reject in result.rejects]
            run.failing = run.failing or pipeline.failing
            run.features = result.features
            run.missing += result.missing
            run.unknown += result.unknown
    run.clusters = [output.get("cluster") for output in run.outputs]
    run.schema = [(event.field, event.change) for event in run.events if event.type == "schema"]
    return run


def run(records, cuts=(), form=as_json, **settings):
    return feed(Pipeline(Settings(**settings)), records, cuts, form)
