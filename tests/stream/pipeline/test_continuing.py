"""Saved models go on under other settings, and their clusters keep their ids."""

from collections import Counter

import pytest

from idestream_core.pipeline.pipeline import Pipeline
from idestream_core.pipeline.saving import load, save, saved_settings
from idestream_core.settings import Settings
from tests.feeding import blobs, feed, run

RECORDS = [
    each | {"unit": 7, "side": "far" if each["a"] > 6 else "near"} for each in blobs(4000, fields="abc")
]
BEFORE = {"features": ("a", "b")}


def ids(result, records, model="ide"):
    """The id that nearly all records of each side have."""
    clusters = [output["cluster"] for output in result.outputs if output["model"] == model]
    pairs = Counter(
        zip((each["side"] for each in records), clusters[-len(records) :], strict=True)
    ).most_common(2)
    assert sum(count for _, count in pairs) > 0.97 * len(records)
    return dict(pair for pair, _ in pairs)


def continued(before, after):
    first = run(RECORDS[:2000], **before)
    pipeline = Pipeline(Settings(**after))
    changes = pipeline.restore(first.pipeline.checkpoint())
    return first, changes, feed(pipeline, RECORDS[2000:])


@pytest.mark.parametrize("by", [None, "unit"])
@pytest.mark.parametrize("model", ["ide", "birch", "consensus"])
@pytest.mark.parametrize(
    ("after", "features"),
    [
        ({"seed": 1}, ("a", "b")),
        ({"scale": "none"}, ("a", "b")),
        ({"features": ("a",)}, ("a",)),
        ({"features": ("a", "b", "c")}, ("a", "b", "c")),
        ({"features": ("b", "side")}, ("b", "side")),
        ({"features": ()}, ("a", "b", "c", "side")),
    ],
)
def test_ids_last_under_other_settings(after, features, model, by):
    before = BEFORE | {"models": (model,), "by": by, "ignore": ("unit",)}
    first, changes, second = continued(before, before | after)
    assert len(changes) == 1
    assert second.pipeline.snapshots(by and "7")[model].features == features
    assert ids(second, RECORDS[2000:], model) == ids(first, RECORDS[1000:2000], model)
    assert not [event for event in second.events if event.type == "drift"]


def test_a_further_model_starts_and_the_first_goes_on_as_it_would_have():
    first, changes, second = continued(BEFORE, BEFORE | {"models": ("ide", "birch")})
    assert changes == ["--model was ide, and is now ide,birch"]
    assert second.outputs[::2] == feed(first.pipeline, RECORDS[2000:]).outputs
    assert len(set(ids(second, RECORDS[3000:], "birch").values())) == 2


def test_a_late_field_leaves_the_ids_as_they_are():
    result = run(
        [each | {"c": None} if row < 2000 else each for row, each in enumerate(RECORDS)], ignore=("unit",)
    )
    assert "c" in result.features
    assert len(set(ids(result, RECORDS[500:]).values())) == 2


def test_with_none_of_its_features_left_a_model_starts_again_on_unused_ids():
    first, _, second = continued(BEFORE, {"features": ("c",)})
    assert second.features == ("c",)
    assert set(second.clusters) & set(first.clusters) == {-1}


def test_a_file_gives_its_settings_to_the_options_that_are_not_given():
    saved = save(run(RECORDS[:200], models=("birch",), seed=3, **BEFORE).pipeline)
    assert load(Pipeline(Settings().over(saved_settings(saved))), saved) == []
    assert load(Pipeline(Settings(seed=4).over(saved_settings(saved))), saved) == [
        "--seed was 3, and is now 4"
    ]


@pytest.mark.parametrize(("count", "learns"), [(500, False), (600, True)])
def test_a_hold_outlasts_a_restart_unless_its_count_changes(count, learns):
    first, _, second = continued(BEFORE | {"learn_first": 500}, BEFORE | {"learn_first": count})
    weights = [
        [view.weight for view in each.pipeline.snapshots()["ide"].clusters] for each in (first, second)
    ]
    assert (weights[0] != weights[1]) == learns
