import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from idestream import SOM
from idestream_core.jit.kernels import kernel
from idestream_core.models.base import Inputs, Setup
from idestream_core.models.clustering.som.categories import CORNERS
from idestream_core.models.clustering.som.lattice import REACH, Lattice, best_unit, collect, pull, u_matrix
from idestream_core.models.clustering.som.model import SOMModel, SOMParameters
from tests.streams import generate


@kernel
def one_block(lattice, x, units, radius, rate, sharpening):
    for i in range(len(x)):
        units[i] = best_unit(lattice, x[i])
        collect(lattice, x[i], units[i], 1.0)
    pull(lattice, radius, rate, sharpening)


def plain_block(nodes, mass, width, x, radius, rate, sharpening):
    units = np.nansum(np.square(x[:, None] - nodes), axis=2).argmin(axis=1)
    x = np.where(np.isnan(x), nodes[units], x)
    places = np.column_stack(np.divmod(np.arange(len(nodes)), width))
    steps = np.abs(places[:, None] - places[units])
    nearness = np.exp(-np.square(steps).sum(axis=2) / (2 * radius**2)) * (steps.max(axis=2) <= REACH * radius)
    count, targets = nearness.sum(axis=1, keepdims=True), x + sharpening * (x - nodes[units])
    return units, nodes + (nearness @ targets - count * nodes) / (
        mass * (1 - rate) + (1 + sharpening) * count
    )


def learnt(x, y=None, **parameters):
    model = SOM(**parameters)
    model.learn_many(x, y)
    return model


def nodes_of(model):
    return np.array([list(centre.values()) for centre in model.centers.values()])


def distances(model, x):
    return np.linalg.norm(x[:, None] - nodes_of(model), axis=2)


@given(st.integers(0, 999), st.integers(1, 7), st.integers(2, 7), st.integers(1, 11), st.floats(0.3, 4))
def test_the_kernels_agree_with_the_plain_formulas(seed, height, width, dims, radius):
    rng, lattice = np.random.default_rng(seed), Lattice.empty(height, width, dims)
    lattice.weights[:], lattice.mass[:] = rng.normal(size=lattice.weights.shape), 5.0
    x = rng.normal(size=(20, dims)).astype(np.float32)
    x[:, 1:][rng.random((20, dims - 1)) < 0.1] = np.nan
    expected_units, expected = plain_block(lattice.weights.T.copy(), 5.0, width, x, radius, 0.2, 1.5)
    one_block(lattice, x, units := np.empty(len(x), np.int64), radius, 0.2, 1.5)
    assert units.tolist() == expected_units.tolist()
    assert pytest.approx(expected, abs=1e-4) == lattice.weights.T


def test_the_u_matrix_is_the_mean_distance_to_the_neighbours():
    lattice = Lattice.empty(1, 4, 1)
    lattice.weights[:] = 0, 1, 5, 6
    assert u_matrix(lattice).tolist() == [[1, 2.5, 2.5, 1]]


def test_the_cluster_is_the_nearest_node_numbered_row_by_row():
    x = generate("steady", 4_000, 3).x
    model = learnt(x, height=4, width=6, scale="none")
    assert list(model.centers) == list(range(24))
    assert (model.predict_many(x) == distances(model, x).argmin(axis=1)).mean() > 0.999
    assert model.component_planes[2][3, 1] == model.centers[3 * 6 + 1][2]
    assert model.hits.shape == model.u_matrix.shape == (4, 6)


def test_a_square_is_mapped_in_order_and_the_gauges_say_what_is_measured():
    x = np.random.default_rng(0).random((30_000, 2))
    model = learnt(x, scale="none")
    apart = distances(model, x[:3_000])
    steps = np.abs(np.diff(np.divmod(apart.argsort(axis=1)[:, :2], 15))).max(axis=0)
    assert apart.min(axis=1).mean() < 1.2 * 0.3826 / 15  # that of a perfect square grid
    assert model.quantisation_error * model.snapshot().units[0] == pytest.approx(
        apart.min(axis=1).mean(), rel=0.1
    )
    assert max((steps > 1).mean(), model.topographic_error) < 0.02
    assert model.hits.min() > 0


def test_the_topographic_error_counts_the_folds_of_a_line_in_a_cube():
    x = np.random.default_rng(0).random((20_000, 5))
    model = learnt(x, height=1, width=60, radius=0.3)
    best, second = distances(model, x[:3_000]).argsort(axis=1)[:, :2].T
    assert model.topographic_error == pytest.approx((abs(best - second) > 1).mean(), abs=0.05)
    assert model.topographic_error > 0.15


def test_radius_and_rate_settle_and_open_again_with_a_warning_when_the_map_no_longer_fits():
    x = generate("steady", 30_500, 6).x
    x[30_000:, 4] += 40
    model = learnt(x[:30_000])
    settled = model.snapshot().gauges
    assert model.pop_events() == []
    model.learn_many(x[30_000:30_330])
    [drift, warning], opened = model.pop_events(), model.snapshot().gauges
    assert opened["radius"] > 1.3 * settled["radius"]
    assert opened["rate"] > 10 * settled["rate"]
    assert (drift.type, drift.features[0].name) == ("drift", "4")
    assert (warning.type, warning.row) == ("warning", pytest.approx(30_256, abs=64))


@pytest.mark.parametrize("dims", [2, 10])
def test_soon_after_a_jump_it_fits_like_a_map_of_the_new_phase_alone(dims):
    x = generate("jumps", 40_000, dims, phase=10_000).x
    for change in (10_000, 20_000, 30_000):
        phase = x[change : change + 10_000]
        maps = learnt(x[: change + 3_000]), learnt(phase)
        recovered, fresh = (distances(one, phase[-1_000:]).min(axis=1).mean() for one in maps)
        assert recovered <= 1.2 * fresh


def test_a_short_burst_and_lone_glitches_leave_the_map_in_place():
    x = generate("steady", 20_000, 4).x
    x[10_000:10_100] += 30
    x[::300, 1] = 1e9
    assert [event.type for event in learnt(x).pop_events()] == ["drift", "recovered"]


def test_labels_never_move_the_nodes_and_survive_pickling():
    stream = generate("steady", 3_000, 4)
    model = pickle.loads(pickle.dumps(learnt(stream.x, stream.labels)))
    assert model.centers == learnt(stream.x).centers
    labels = model.node_labels
    assert [labels[node].label for node in model.predict_many(stream.x)] == stream.labels.tolist()


def test_a_node_has_its_majority_and_its_share_and_a_tie_has_no_label():
    model = SOM()
    for _ in range(25):
        for value, label in [(0, "a"), (0, "a"), (0, "a"), (0, "b"), (9, "a"), (9, "b"), (9, None)]:
            model.learn_one({"x": value}, label)
    labels = model.node_labels
    assert labels[model.predict_one({"x": 0})] == ("a", 0.75, 100)
    assert labels[model.predict_one({"x": 9})] == (None, 0.5, 50)


def test_reading_a_map_too_early_and_labels_of_the_wrong_length_are_explained():
    with pytest.raises(AttributeError, match="settle"):
        _ = SOM().u_matrix
    with pytest.raises(ValueError, match="3 rows, but y has 2"):
        SOM().learn_many(np.zeros((3, 2)), [0, 1])


def test_scores_stay_finite_when_the_units_shrink_by_hundreds_of_orders():
    x = np.zeros((600, 1))
    x[100], x[200:] = 1e140, np.random.default_rng(0).normal(size=(400, 1)) * 1e-140
    assert np.isfinite(learnt(x).score_many(x)).all()


def new_map(features, categories=0, **parameters):
    return SOMModel(SOMParameters(**parameters), Setup(features, categories=categories))


def answers(model, x, learn=True):
    return model.step(Inputs(np.array(x, float, order="C"), np.arange(len(x))), learn)


def machines(size, seed=0):
    """Heat and flow, and the code of the line that goes with them."""
    rng = np.random.default_rng(seed)
    line = rng.integers(3, size=size)
    return np.column_stack([rng.normal(20 + 30 * line), rng.normal(5, 0.2, size), line])


def test_every_value_has_its_own_corner_and_the_first_sixteen_are_two_units_apart():
    apart = np.linalg.norm(CORNERS[:-1, None] - CORNERS[:-1], axis=2) + 9 * np.eye(len(CORNERS) - 1)
    assert (apart[:16, :16].min(), apart.min()) == pytest.approx((2, 2**0.5))


def test_a_table_of_nothing_but_categories_is_mapped_and_its_nodes_tell_their_values():
    rng, model = np.random.default_rng(0), new_map(("protocol", "flag"), categories=2)
    x = np.array([[0, 0], [1, 5], [40, 5], [1, 63]])[rng.integers(4, size=4_000)]
    nodes, views = answers(model, x)["cluster"], model.snapshot().clusters
    for record, node in zip(x[-50:], nodes[-50:], strict=True):
        assert views[node].centre.tolist() == record.tolist()
        assert views[node].values[[0, 1], record] == pytest.approx(1, abs=0.01)


def test_an_outlier_names_the_features_that_make_it_one_and_what_was_expected():
    model = new_map(("heat", "flow", "line"), categories=1)
    answers(model, machines(6_000))
    odd = answers(model, [[50, 8, 1], [80, 5, 9], [20, np.nan, np.nan]], learn=False)
    assert odd["outlier"].tolist() == [True, True, False]
    assert odd["evidence"][:2, :, 0].tolist() == [[1, -1, -1], [2, -1, -1]]
    assert odd["evidence"][:2, 0, 1] == pytest.approx([5.3, 2], abs=0.3)


def test_under_equal_features_a_map_goes_on_as_if_it_had_never_stopped():
    x, (earlier, later) = machines(3_000), (new_map(("heat", "flow", "line"), 1) for _ in range(2))
    answers(earlier, x[:2_001])
    later.continue_from(earlier)
    assert answers(later, x[2_001:])["score"].tolist() == answers(earlier, x[2_001:])["score"].tolist()


@pytest.mark.parametrize("seen", [30, 200, 3_000])
def test_a_map_that_gains_and_loses_features_keeps_its_nodes_and_uses_the_new_ones(seen):
    x, earlier, later = machines(9_000), new_map(("flow", "heat")), new_map(("heat", "line"), 1)
    answers(earlier, x[:seen, [1, 0]])
    later.continue_from(earlier)
    before, after = ([view.centre for view in model.snapshot().clusters] for model in (earlier, later))
    assert [centre[0] for centre in after] == [centre[1] for centre in before]
    nodes, views = answers(later, x[seen:, [0, 2]])["cluster"], later.snapshot().clusters
    assert [views[node].centre[1] for node in nodes[-100:]] == x[-100:, 2].tolist()


def test_a_map_of_another_size_uses_new_ids():
    earlier, later = new_map(("heat", "flow")), new_map(("heat", "flow"), height=3)
    answers(earlier, machines(500)[:, :2])
    later.continue_from(earlier)
    assert answers(later, machines(500)[:, :2])["cluster"][100:].min() >= 225
