"""A failure in the model would stop a worker at the same record for ever, so nothing may raise."""

import math

import numpy as np
import pytest

from idestream import IDEStream


def stretch(rng, dims):
    """Some hundred records of one random kind."""
    size, kind = int(rng.choice([3, 15, 60, 300, 1500])), rng.integers(7)
    centres = rng.normal(size=(rng.integers(1, 12), dims)) * 10.0 ** rng.choice([0, 1, 1, 1, 4, 40])
    labels = rng.integers(len(centres), size=size)
    x = centres[np.sort(labels) if rng.random() < 0.4 else labels]
    noise = [rng.normal(size=x.shape), rng.standard_cauchy(x.shape), rng.poisson(1, x.shape), 0]
    x = x + [*noise, noise[0].cumsum(axis=0), noise[0] * 1e-30, noise[0] + np.arange(size)[:, None]][kind]
    x[rng.random(x.shape) < rng.choice([0, 0, 0.01, 0.6])] = rng.choice([np.nan, np.inf, 1e300, 1e140, 0])
    if rng.random() < 0.1:
        x[:, rng.integers(dims)] = np.nan
    return x


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(40))
def test_any_stream_gets_ids_finite_figures_and_a_consistent_story(seed):
    rng = np.random.default_rng(seed)
    dims, most = int(rng.choice([1, 2, 5, 20])), int(rng.choice([1, 3, 100, 100]))
    model = IDEStream(max_clusters=most, window=int(rng.choice([256, 1024])), fade=rng.choice([50, 1000]))
    stretches = [stretch(rng, dims) for _ in range(12)]
    live, dormant, issued = set(), set(), set()
    for pick in rng.integers(12, size=40):
        x, started = stretches[pick], bool(issued)
        ids = model.predict_then_learn(x)
        for event in model.pop_events():
            if event.type in ("born", "split"):
                assert event.cluster not in issued
                issued.add(event.cluster)
                live.add(event.cluster)
            elif event.type == "revived":
                dormant.remove(event.cluster)
                live.add(event.cluster)
            elif event.type == "retired":
                live.remove(event.cluster)
                dormant.add(event.cluster)
            elif event.type == "merged":
                live.discard(event.cluster)
                dormant.discard(event.cluster)
            elif event.type == "drift":
                assert event.start_row <= event.row
                assert all(math.isfinite(moved.before + moved.after) for moved in event.features)
        assert set(model.centers) == live
        assert all(math.isfinite(value) for centre in model.centers.values() for value in centre.values())
        if started:
            assert set(ids[np.isfinite(x).any(axis=1)]) <= issued
            assert np.isfinite(model.score_many(x)).all()
