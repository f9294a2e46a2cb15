"""Faults that other stream clusterers are known for, ruled out for each of ours."""

import tracemalloc

import numpy as np
import pytest

from idestream_core.data.state import dumps, loads
from idestream_core.evaluation.agreement import adjusted_rand, cross_count, purity
from idestream_core.models.base import Inputs
from tests.stream.subjects import CLUSTERERS, DIMS, build
from tests.streams import generate

pytestmark = pytest.mark.parametrize("name", CLUSTERERS)
LATER = slice(2_000, None)


def assign(model, x, first_row=0, learn=True):
    return model.step(Inputs(np.array(x, order="C"), first_row + np.arange(len(x))), learn)


def clusters(name, x):
    return assign(build(name, dims=x.shape[1]), x)["cluster"]


def is_sound(model):
    views = model.snapshot().clusters
    numbers = [
        number for one in views for number in (one.weight, one.share, one.radius, *one.centre, *one.spread)
    ]
    return bool(views) and np.isfinite(numbers).all()


def test_a_cold_model_gives_no_id_and_a_warm_one_always_does(name):
    x, model = generate("jumps", 4_000, DIMS, phase=1_000, noise=0.05).x, build(name)
    assert (assign(model, x[:200], learn=False)["cluster"] == -1).all()
    outputs = assign(model, x)
    assert outputs["cluster"][0] == -1
    assert (outputs["cluster"][100:] >= 0).all()
    assert np.isfinite(outputs["score"]).all()


def test_a_far_record_scores_above_the_usual_ones_and_is_flagged(name):
    x, model = generate("steady", 5_000, DIMS).x, build(name)
    usual = assign(model, x)
    far = assign(model, x[:1] + 200, learn=False)
    assert far["score"][0] > usual["score"][LATER].max()
    assert far["outlier"][0]
    assert usual["outlier"][LATER].mean() < 0.05


def test_an_id_never_names_two_different_clusters(name):
    x, labels, _ = generate("jumps", 60_000, DIMS, phase=15_000)
    model = build(name)
    ids = assign(model, x)["cluster"]
    if "u_matrix" in model.snapshot().grids:
        assert ids.max() < model.snapshot().grids["u_matrix"].size  # a map's ids are places on its grid
        return
    settled = np.arange(len(x)) % 15_000 > 5_000
    assert purity(cross_count(labels[settled], ids[settled])) > 0.99
    born = [event.cluster for event in model.pop_events() if event.type in ("born", "split")]
    assert len(born) == len(set(born))
    assert model.next_id > ids.max()


def test_ids_stay_while_the_clusters_do(name):
    x, labels, _ = generate("steady", 40_000, DIMS)
    model = build(name)
    assign(model, x[:20_000])
    before = assign(model, x[:1_000], learn=False)["cluster"]
    assign(model, x[20_000:], 20_000)
    model.settle()
    after = assign(model, x[:1_000], learn=False)["cluster"]
    assert purity(cross_count(np.tile(labels[:1_000], 2), np.concatenate([before, after]))) > 0.99
    if "u_matrix" not in model.snapshot().grids:  # a map's nodes share a cluster, and their borders move
        assert np.mean(before == after) > 0.99


def test_gaps_are_assigned_on_the_features_that_are_present(name):
    x, labels, _ = generate("steady", 6_000, dims=8)
    x[np.arange(0, 6_000, 3), np.arange(2_000) % 8] = np.nan
    assert purity(cross_count(labels[LATER], clusters(name, x)[LATER])) > 0.98


def test_a_feature_that_is_empty_at_first_is_used_once_it_fills(name):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=12_000)
    x = rng.normal(size=(12_000, 2)) + np.outer(labels, [0, 20])
    x[:300, 1] = np.nan
    assert purity(cross_count(labels[-2_000:], clusters(name, x)[-2_000:])) > 0.98


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e300, -9999.0])
@pytest.mark.parametrize("row", [0, 30, 1_500])
def test_one_absurd_value_does_no_lasting_harm(name, value, row):
    x, labels, _ = generate("steady", 6_000, dims=2)
    x[row, 0] = value
    model = build(name, dims=2)
    outputs = assign(model, x)
    assert is_sound(model)
    assert not np.isnan(outputs["score"]).any()
    assert purity(cross_count(labels[4_000:], outputs["cluster"][4_000:])) > 0.98


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x * 1e-6,
        lambda x: x * 1e6,
        lambda x: x + 1e8,
        lambda x: x * [1e-4, 1, 1e5],
        lambda x: x[:, ::-1],
    ],
    ids=["tiny", "huge", "offset", "mixed units", "columns reversed"],
)
def test_units_offsets_and_column_order_do_not_change_the_partition(name, change):
    x = generate("births", 6_000, DIMS, phase=3_000).x
    assert adjusted_rand(cross_count(clusters(name, x), clusters(name, change(x)))) > 0.98


@pytest.mark.parametrize("dims", [1, 4])
def test_identical_records_make_one_cluster_and_a_new_value_is_noticed(name, dims):
    model = build(name, dims=dims)
    assert len(set(assign(model, np.full((3_000, dims), 7.0))["cluster"][100:])) == 1
    x = np.tile([[7.0], [9.0]], (3_000, dims))
    ids = assign(model, x, 3_000)["cluster"]
    assert ids[-1] != ids[-2]
    assert is_sound(model)


def test_rows_past_two_to_the_31st_only_move_the_dates_of_events(name):
    x = generate("births", 6_000, DIMS, phase=2_000).x
    early, late, first = build(name), build(name), 2**31 - 3_000
    assert assign(early, x)["cluster"].tolist() == assign(late, x, first)["cluster"].tolist()
    assert [event.row + first for event in early.pop_events()] == [event.row for event in late.pop_events()]
    assert is_sound(late)


def test_predicting_many_rows_needs_no_matrix_of_rows_by_clusters(name):
    x, model = np.random.default_rng(0).uniform(size=(200_000, DIMS)), build(name)
    assign(model, x[:20_000])
    assign(model, x[:10], learn=False)
    tracemalloc.start()
    try:
        assign(model, x, learn=False)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 5 * x.nbytes


def test_a_short_stream_has_clusters_once_settled_and_after_a_restart(name):
    x, model = generate("steady", 40, DIMS).x, build(name)
    assign(model, x)
    model.settle()
    restored = build(name)
    restored.set_state(loads(dumps(model.get_state())))
    assert (assign(restored, x, learn=False)["cluster"] >= 0).all()


def narrow_numbers(part, path=""):
    """The largest finite value in each array of a state that has under 64 bits."""
    if isinstance(part, dict | list | tuple):
        for key, value in part.items() if isinstance(part, dict) else enumerate(part):
            yield from narrow_numbers(value, f"{path}/{key}")
    elif isinstance(part, np.ndarray) and part.dtype.names:
        yield from narrow_numbers({field: part[field] for field in part.dtype.names}, path)
    elif isinstance(part, np.ndarray) and part.dtype.itemsize < 8:
        yield path, float(part[np.isfinite(part)].max(initial=0))


def test_nothing_that_grows_with_the_stream_would_overflow_at_two_to_the_31st_records(name):
    x, model = generate("steady", 60_000, DIMS).x, build(name)
    assign(model, x)
    before = dict(narrow_numbers(model.get_state()))
    assign(model, x, len(x))
    after = dict(narrow_numbers(model.get_state()))
    assert [path for path in after if after[path] > 1.5 * before.get(path, 0) + 100] == []
