"""`--load` opens what `--save` wrote in release 0.1.0."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from idestream_core.data.batch import Batch
from idestream_core.data.state import FORMAT_VERSION, format_of
from idestream_core.pipeline.pipeline import Pipeline
from idestream_core.pipeline.saving import load, save
from tests.release.stored import REDESIGNED, Stored, assert_same_clusters, assert_same_ids, cases


@pytest.fixture(params=cases("saved"))
def stored(request):
    return Stored("saved", request.param)


def opened(stored, data=None):
    pipeline = Pipeline(stored.settings)
    load(pipeline, data or stored.unpacked("state"))
    return pipeline


def of_model(table, model):
    return table.filter(pc.field("model") == model) if "model" in table.schema.names else table


def test_it_keeps_its_rows_its_next_ids_and_every_cluster(stored):
    pipeline = opened(stored)
    assert (pipeline.rows, pipeline.next_ids) == (stored.facts["rows"], stored.facts["next_ids"])
    for device in stored.facts["devices"]:
        snapshots = pipeline.snapshots(device["device"])
        for model, clusters in device["clusters"].items():
            assert_same_clusters(snapshots[model], clusters)


@pytest.mark.parametrize("mode", ["learning", "frozen"])
def test_it_answers_further_records_as_the_release_did(stored, mode, cli, tmp_path):
    (tmp_path / "state").write_bytes(stored.unpacked("state"))
    options = [*stored.facts["options"], *(["--no-learn"] if mode == "frozen" else [])]
    further, out = stored.folder / "further.parquet", tmp_path / "out.parquet"
    finished = cli("run", further, *options, "--load", tmp_path / "state", "--out", out)
    assert finished.code == 0, finished.err

    for model in stored.settings.models:
        ours, released = (of_model(table, model) for table in (pq.read_table(out), stored.table(mode)))
        if model in REDESIGNED:
            clear = ~released["outlier"].to_numpy()
            for rows, next_id in by_device(stored, released, model):
                ids = (table["cluster"].to_numpy()[rows & clear] for table in (ours, released))
                assert_same_ids(model, *ids, next_id)
            released = released.drop_columns(["cluster", "score", "outlier"])
        for name in released.schema.names:
            expected = released[name].to_pylist()
            if pa.types.is_floating(released[name].type):  # processors sum in different orders
                expected = pytest.approx(expected, rel=1e-4, abs=1e-6)
            assert ours[name].to_pylist() == expected, name


def by_device(stored, released, model):
    """Each device's rows, and the least id that it had not used."""
    if not stored.settings.by:
        yield True, stored.facts["next_ids"][model]
        return
    for device in stored.facts["devices"]:
        ids = [cluster["id"] for cluster in device["clusters"][model]]
        yield np.array(released["device"]) == device["device"], max(ids, default=-1) + 1


def test_saved_again_it_is_in_todays_format_and_goes_on_alike(stored):
    upgraded = opened(stored)
    again = save(upgraded)
    assert format_of(again) == FORMAT_VERSION
    further = Batch.of(stored.table("further"))
    assert opened(stored, again).process(further).outputs == upgraded.process(further).outputs
