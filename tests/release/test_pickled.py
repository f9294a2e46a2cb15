"""`idestream.unpickle` opens the estimators that release 0.1.0 pickled."""

import io
import pickle
import pickletools

import numpy as np
import pytest

import idestream
from tests.release.stored import Stored, assert_same_clusters, assert_same_ids, cases


@pytest.fixture(params=cases("pickled"))
def stored(request):
    return Stored("pickled", request.param)


def opened(stored):
    return idestream.unpickle(io.BytesIO(stored.unpacked("model.pickle")))


def further(stored):
    """In the form that the model learnt from: an array if its features are numbered."""
    table = stored.table("further").drop_columns("label")
    return np.column_stack(table.columns) if 0 in stored.facts["features"] else table


def test_it_keeps_its_counts_its_unread_events_and_every_cluster(stored):
    model, facts = opened(stored), stored.facts
    assert type(model).__name__ == facts["estimator"]
    assert (model.seed, model.rows, model.missing) == (
        facts["parameters"]["seed"],
        facts["rows"],
        facts["missing"],
    )
    assert list(model.features) == facts["features"]
    assert [[event.type, event.row, event.cluster] for event in model.pop_events()] == facts["events"]
    assert_same_clusters(model.snapshot(), facts["clusters"])


def test_it_answers_further_records_as_the_release_did(stored):
    model, facts = opened(stored), stored.facts
    name = model.model_type.name
    assert_same_ids(name, model.predict_many(further(stored)), facts["frozen"], facts["next_id"])
    assert_same_ids(name, model.predict_then_learn(further(stored)), facts["learning"], facts["next_id"])


def test_pickled_again_it_names_public_classes_only_and_goes_on_alike(stored):
    model = opened(stored)
    again = pickle.dumps(model, protocol=3)  # the last to give each class in one opcode
    classes = [name for opcode, name, _ in pickletools.genops(again) if opcode.name == "GLOBAL"]
    assert {name for name in classes if name.startswith("idestream")} == {
        f"idestream {stored.facts['estimator']}"
    }
    ids = [each.predict_then_learn(further(stored)).tolist() for each in (model, pickle.loads(again))]
    assert ids[0] == ids[1]
