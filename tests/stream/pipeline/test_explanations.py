"""Reasons, descriptions, and baselines that hold."""

import re

import numpy as np
import pytest

from idestream_core.columns.description import describe_cluster
from idestream_core.models.snapshot import ClusterView, Snapshot
from tests.feeding import run

CLUSTERERS = ["ide", "birch", "som", "consensus"]


def machine(size, seed=0):
    """It is cool when it idles, and hot when it works."""
    random = np.random.default_rng(seed)
    return [
        {
            "heat": random.normal(20 + 60 * works),
            "flow": random.normal(5, 0.2),
            "doing": "work" if works else "idle",
        }
        for works in random.integers(2, size=size).tolist()
    ]


@pytest.mark.parametrize("model", CLUSTERERS)
def test_an_outlier_names_the_field_with_its_value_and_the_expected_one(model):
    result = run([*machine(2000), {"heat": 80, "flow": 9, "doing": "work"}], models=(model,))
    expected = re.match(r"flow is 9 \(expected ([\d.]+)\)", result.outputs[-1]["reason"])
    assert float(expected[1]) == pytest.approx(5, abs=0.7)
    assert all((output["reason"] is not None) == output["outlier"] for output in result.outputs)


def test_a_value_that_its_cluster_never_has_is_a_reason():
    result = run([*machine(4000), {"heat": 80, "flow": 5, "doing": "purge"}])
    assert result.outputs[-1]["reason"] == "doing is purge (expected work)"


def test_a_vector_is_named_whole():
    vectors = np.random.default_rng(0).normal(size=(1001, 8))
    vectors[-1, :3] += 30
    assert run([{"v": vector} for vector in vectors.tolist()]).outputs[-1]["reason"] == "v is unusual"


def test_a_devices_reason_names_its_own_column():
    others = [{"unit": "meter", "volt": each["heat"], "amp": each["flow"]} for each in machine(99)]
    own = [each | {"unit": "pump"} for each in [*machine(1000), {"heat": 80, "flow": 9, "doing": "work"}]]
    assert run([*others, *own], by="unit").outputs[-1]["reason"].startswith("flow is 9 (expected ")


@pytest.mark.parametrize("model", ["ide", "birch", "consensus"])
def test_a_birth_has_a_description_typical_values_and_example_rows(model):
    records = machine(3000)
    records[2000::2] = [each | {"heat": each["heat"] % 1 + 200, "doing": "burn"} for each in records[2000::2]]
    events = run(records, models=(model,)).events
    born = next(each for each in events if each.type == "born" and each.row > 2000)
    assert re.search(r"heat high \(20\d", born.description)
    assert (born.typical["heat"], born.typical["doing"]) == (pytest.approx(200, abs=5), "burn")
    assert {records[row]["doing"] for row in born.examples} == {"burn"}
    assert all(event.snapshot is None for event in events)


def test_a_description_names_only_what_sets_the_cluster_apart():
    def view(cluster, heat, shares):
        values = np.zeros((1, 64))
        values[0, :2] = shares
        return ClusterView(cluster, 1, 1 / 3, 1, np.array([heat, 5.0, 0]), np.array([1, 1.0, 0]), values)

    snapshot = Snapshot(
        ("heat", "flow", "link"), clusters=(view(0, 20, (1, 0)), view(1, 50, (1, 0)), view(2, 85, (0, 1)))
    )
    assert [describe_cluster(snapshot, cluster, {"link": ["tcp", "udp"]}) for cluster in range(3)] == [
        "heat low (20), link mostly tcp",
        "heat medium (50), link mostly tcp",
        "heat high (85), link mostly udp",
    ]


def faulty(size, start):
    return [each | {"flow": each["flow"] + 3 * (row >= start)} for row, each in enumerate(machine(size))]


@pytest.mark.parametrize("by", [None, "unit"])
@pytest.mark.parametrize("count", [40, 400])
def test_models_that_hold_flag_a_lasting_fault_to_the_end(count, by):
    result = run(
        [each | {"unit": 1} for each in faulty(3000, 1500)], learn_first=count, by=by, ignore=("unit",)
    )
    flagged = np.array([output["outlier"] for output in result.outputs])
    assert flagged[count:1500].mean() < 0.2
    assert flagged[1500:].mean() > 0.95
    assert [event.features[0].name for event in result.events if event.type == "drift"] == ["flow"]
    assert all(event.row < count for event in result.events if event.cluster is not None)


def test_the_columns_stand_while_the_models_hold():
    records = [each | {"late": each["flow"]} if row > 500 else each for row, each in enumerate(machine(999))]
    assert run(records, learn_first=400).features == ("heat", "flow", "doing")
