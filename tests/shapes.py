"""Labelled streams with the awkward shapes of real data. Each takes a generator and the records' times."""

import numpy as np
from scipy.signal import lfilter


def corners(dims, gap=10.0):
    """Three centres that differ in the first two features only."""
    centres = np.zeros((3, dims))
    centres[1, 0] = centres[2, 1] = gap
    return centres


def blobs(rng, t, centres, noise=None):
    labels = rng.integers(len(centres), size=len(t))
    shape = (len(t), centres.shape[1])
    return centres[labels] + (rng.normal(size=shape) if noise is None else noise(shape)), labels


def sluggish(rng, shape, memory=0.9):
    """Unit noise in which each value keeps most of the one before."""
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=shape), axis=0)


def in_runs(rng, t, states, length):
    return rng.integers(states, size=len(t) // length + 1)[t // length]


def daily_cycle(rng, t):
    x, labels = blobs(rng, t, corners(4))
    return x + 3 * np.sin(t * 2 * np.pi / 1440)[:, None], labels


def flags(rng, t):
    x, labels = blobs(rng, t, corners(4))
    return np.column_stack([x, rng.random((len(t), 3)) < [0.5, 0.3, 0.1]]), labels


def nearly_always_zero(rng, t):
    x, labels = blobs(rng, t, corners(4))
    rare = (rng.random((len(t), 2)) < [0.01, 0.003]) * rng.exponential(50, (len(t), 2))
    return np.column_stack([x, rare]), labels


def heavy_tails(rng, t):
    return blobs(rng, t, corners(4, 15), lambda shape: rng.standard_t(3, shape))


def idle_features(rng, t):
    return blobs(rng, t, corners(50, 8))


def touching(rng, t):
    """Two clusters 4.5 standard deviations apart, joined halfway by a third."""
    labels = (rng.random(len(t)) * np.where(t < len(t) // 2, 2, 3)).astype(int)
    return corners(6, 4.5)[labels] + rng.normal(size=(len(t), 6)), labels


def grid(rng, t):
    return blobs(rng, t, 8.0 * np.mgrid[:5, :5].reshape(2, -1).T)


def carousel(rng, t):
    labels = rng.integers(4, size=len(t))
    angle = (labels / 4 + t / 2000) * 2 * np.pi
    return 8 * np.column_stack([np.cos(angle), np.sin(angle)]) + rng.normal(size=(len(t), 2)), labels


def convoy(rng, t):
    """Two overlapping clusters, one following the other."""
    x, labels = blobs(rng, t, np.array([[0.0, 0.0], [3.0, 3.0]]))
    return x + t[:, None] / 500, labels


def confluence(rng, t):
    """Two of three clusters flow together a third of the way through, and are one from then on."""
    x, labels = blobs(rng, t, corners(4))
    closing = np.interp(t, [len(t) / 3 - 500, len(t) / 3], [0, 10])
    x[:, 0] -= closing * (labels == 1)
    return x, np.where((closing == 10) & (labels == 1), 0, labels)


def sensor_states(rng, t):
    labels = in_runs(rng, t, 3, 200)
    return corners(8)[labels] + sluggish(rng, (len(t), 8)), labels


def short_runs(rng, t):
    labels = in_runs(rng, t, 12, 10)
    return 3 * rng.normal(size=(12, 20))[labels] + rng.normal(size=(len(t), 20)), labels


SHAPES = {
    shape.__name__: shape
    for shape in (
        daily_cycle,
        flags,
        nearly_always_zero,
        heavy_tails,
        idle_features,
        touching,
        grid,
        carousel,
        convoy,
        confluence,
        sensor_states,
        short_runs,
    )
}


def shaped(name, size, seed=0):
    return SHAPES[name](np.random.default_rng(seed), np.arange(size))
