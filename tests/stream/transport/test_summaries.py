"""From each partition's pipeline, through its summaries, to the global clusters."""

import msgspec
import numpy as np
import pyarrow as pa
import pytest

from idestream_core.data.batch import Batch
from idestream_core.models.clustering.merger import Local, Merger, Summary
from idestream_core.pipeline.pipeline import Pipeline
from idestream_core.settings import Settings
from idestream_core.transport.summaries import Summariser

SIZE = 2000
LOAD = {"tcp": 0, "udp": 20, "quic": 0}


def global_clusters(model, *partitions):
    """For each partition, given its protocols in the order of their first records: each one's cluster."""
    merger, local = Merger(), []
    for number, protocols in enumerate(partitions):
        random, protocol = np.random.default_rng(number), np.resize(protocols, SIZE)
        load = random.normal([LOAD[name] for name in protocol])
        table = pa.table({"load": load, "protocol": protocol, "site": random.choice(list("abc"), SIZE)})
        pipeline = Pipeline(Settings((model,)))
        result = pipeline.process(Batch.of(table))
        written = Summariser().observe(pipeline, result)
        merger.update((number, msgspec.json.decode(value, type=Summary)) for _, value in written)
        clusters = result.outputs["cluster"].to_pylist()
        local.append({name: Local(number, id_) for name, id_ in zip(protocol, clusters, strict=True)})
    return [{name: merger.ids[cluster] for name, cluster in each.items()} for each in local]


@pytest.mark.parametrize("model", ["ide", "birch"])
def test_clusters_match_by_a_categorys_values_and_not_by_their_codes(model):
    first, second, third = global_clusters(model, ["tcp", "udp"], ["udp", "tcp"], ["quic", "udp"])
    assert first == second
    assert third["udp"] == first["udp"] != first["tcp"]
    assert third["quic"] not in first.values()
