"""The estimators choose their columns by the rules of the command line."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.metrics import adjusted_rand_score

from idestream import IDEStream
from idestream_core.data.batch import Batch
from idestream_core.pipeline.pipeline import Pipeline
from idestream_core.settings import Settings
from tests.idestream.test_estimators import one_by_one

SIZE = 1_500
RANDOM = np.random.default_rng(0)
STATE = RANDOM.integers(2, size=SIZE)
LOG = pd.DataFrame(
    {
        "order_id": RANDOM.permutation(SIZE),
        "timestamp": pd.date_range("2026-01-01", periods=SIZE, freq="min"),
        "heat": RANDOM.normal(60 + 20 * STATE),
        "load": RANDOM.normal(900, 20, SIZE),
        "mode": np.array(["idle", "busy"])[STATE],
        "note": [f"checked by shift {number}" for number in RANDOM.permutation(SIZE)],
        "label": STATE,
    }
)
VECTORS = RANDOM.normal(size=(2, 48))[STATE] * 2 + RANDOM.normal(size=(SIZE, 48))
every_table = pytest.mark.parametrize(
    "convert",
    [pd.DataFrame, pl.DataFrame, pa.Table.from_pylist, list],
    ids=["pandas", "polars", "arrow", "list"],
)


@every_table
def test_ids_times_text_and_labels_are_left_out_as_the_command_leaves_them(convert):
    dicts, by_dict, by_table = LOG.to_dict("records"), IDEStream(), IDEStream()
    assert by_table.predict_then_learn(convert(dicts)).tolist() == one_by_one(by_dict, dicts)
    command = Pipeline(Settings()).process(Batch.of(pa.table(LOG)))
    assert by_table.features == by_dict.features == command.features == ("heat", "load", "mode")
    assert by_table.left_out == by_dict.left_out
    assert by_dict.left_out.keys() == {"order_id", "timestamp", "note", "label"}


@pytest.mark.parametrize(
    ("arguments", "features"),
    [({"columns": ["order_id", "heat"]}, ("order_id", "heat")), ({"ignore": "load"}, ("heat", "mode"))],
)
def test_the_choice_can_be_overruled(arguments, features):
    model = IDEStream(**arguments)
    model.learn_many(LOG)
    assert model.features == features


def test_a_centre_has_its_categorys_commonest_value():
    model = IDEStream()
    model.learn_many(LOG)
    assert {centre["mode"]: round(centre["heat"]) for centre in model.centers.values()} == {
        "idle": 60,
        "busy": 80,
    }


@every_table
def test_a_list_of_numbers_is_one_field(convert):
    dicts = [{"embedding": vector} for vector in VECTORS.tolist()]
    model = IDEStream()
    ids = model.predict_then_learn(convert(dicts))
    assert ids.tolist() == one_by_one(IDEStream(), [{"embedding": vector} for vector in VECTORS])
    assert adjusted_rand_score(STATE[500:], ids[500:]) > 0.95
    assert [len(centre["embedding"]) for centre in model.centers.values()] == [48, 48]
    assert model.predict_many(VECTORS).tolist() == list(map(model.predict_one, dicts))
    assert model.predict_one({"embedding": [1.0, 2.0]}) == -1


@every_table
def test_nested_fields_have_the_names_that_they_have_in_json(convert):
    dicts = [
        {"motor": {"heat": heat}, "r": [{"id": "load", "v": load}]}
        for heat, load in LOG[["heat", "load"]].values.tolist()
    ]
    by_dict, by_table = IDEStream(), IDEStream()
    assert by_table.predict_then_learn(convert(dicts)).tolist() == one_by_one(by_dict, dicts)
    assert by_table.features == by_dict.features == ("motor.heat", "r.load")


def test_a_field_that_comes_late_is_taken_in_however_the_records_are_cut():
    dicts = LOG[["heat", "load"]].to_dict("records")
    dicts[400:] = [x | {"flow": flow} for x, flow in zip(dicts[400:], RANDOM.normal(size=SIZE), strict=False)]
    by_dict, by_frame = IDEStream(), IDEStream()
    ids = one_by_one(by_dict, dicts)
    first = by_frame.predict_then_learn(pd.DataFrame(dicts[:400])).tolist()
    first += one_by_one(by_frame, dicts[400:470])
    by_frame = pickle.loads(pickle.dumps(by_frame))
    assert first + by_frame.predict_then_learn(pd.DataFrame(dicts[470:])).tolist() == ids
    assert by_dict.features == ("heat", "load", "flow")
    assert [(event.field, event.change) for event in by_dict.pop_events() if event.type == "schema"] == [
        ("flow", "appeared")
    ]
    assert len(set(zip(STATE[300:], ids[300:], strict=True))) == 2


@pytest.mark.parametrize(("every", "features"), [(2, ("heat", "load", "flow")), (20, ("heat", "load"))])
def test_a_late_field_is_taken_in_unless_it_is_rare(every, features):
    dicts = LOG[["heat", "load"]].to_dict("records")
    dicts[100::every] = [x | {"flow": x["load"] / 3} for x in dicts[100::every]]
    model = IDEStream()
    model.learn_many(dicts)
    assert model.features == features


def test_records_with_nothing_to_cluster_get_a_warning():
    with pytest.warns(UserWarning, match=r"nothing to cluster in .*order_id \(id\)"):
        assert set(IDEStream().predict_then_learn(LOG[["order_id", "note"]][:100])) == {-1}
