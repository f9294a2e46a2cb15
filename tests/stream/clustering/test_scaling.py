import numpy as np
import pytest

from idestream import IDEStream


def units(x, **parameters):
    model = IDEStream(**parameters)
    model.learn_many(x)
    return model.snapshot().units


def test_a_unit_is_about_the_standard_deviation_at_any_offset():
    x = np.random.default_rng(0).normal(size=(5000, 3)) * [1e-6, 1, 1e6] + [0, 1e9, 0]
    assert units(x) == pytest.approx([1e-6, 1, 1e6], rel=0.25)


@pytest.mark.parametrize("row", [0, 1, 5, 500])
def test_a_glitch_does_not_flatten_a_feature(row):
    x = np.random.default_rng(0).normal(size=(3000, 2))
    x[row, 0] = -9999
    assert units(x) == pytest.approx([1, 1], rel=0.25)


def test_a_rare_state_counts_because_it_recurs():
    rng = np.random.default_rng(0)
    meter = 37.0 * (np.arange(60_000) % 1000 < 40) + rng.random(60_000)
    assert units(meter[:, None]) == pytest.approx([meter.std()], rel=0.25)


def test_without_scaling_all_features_share_one_unit():
    found = units(np.random.default_rng(0).normal(size=(500, 2)) * [1, 100], scale="none")
    assert found[0] == found[1] > 0
