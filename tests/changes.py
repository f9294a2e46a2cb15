"""Streams in which one feature changes at a known row, in each of several ways, amid several backgrounds."""

from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

BACKGROUNDS = (
    "independent",
    "heavy tails",
    "autocorrelated",
    "counts",
    "clusters",
    "work cycle",
    "daily cycle",
)
CHANGES = ("shift", "ramp", "noisier", "quieter", "stuck", "gaps", "link")
SHIFT = 2.0  # standard deviations of the noise
RAMP = 500  # records in which it rises by one


class Changed(NamedTuple):
    x: np.ndarray
    start: int
    features: set[int]  # that may be named


def _pattern(background, size, dims, rng):
    """What the healthy stream does beside its noise."""
    modes, t = rng.uniform(-8, 8, (3, dims)), np.arange(size)
    if background == "clusters":
        return modes[rng.choice(3, size, p=[0.6, 0.3, 0.1])]
    if background == "work cycle":
        return modes[np.resize(np.repeat([0, 1, 2, 1], rng.integers(20, 60, 4)), size)]
    if background == "daily cycle":
        return rng.uniform(2, 6, dims) * np.sin(2 * np.pi * t[:, None] / 288 + rng.uniform(0, 6, dims))
    return np.zeros((size, dims))


def changed(background, change=None, seed=0, size=12_000, dims=6):
    """With no `change`, `start` is the size. For a link, two features that rose together cease to."""
    rng = np.random.default_rng([seed, BACKGROUNDS.index(background), (*CHANGES, None).index(change)])
    start = int(rng.integers(0.6 * size, 0.7 * size)) if change else size
    own, partner = rng.choice(dims, 2, replace=False).tolist()
    noise = (
        rng.standard_t(3, (size, dims)) / 3**0.5
        if background == "heavy tails"
        else rng.normal(size=(size, dims))
    )
    if change == "link":
        noise[:start, own] = 0.95 * noise[:start, partner] + 0.31 * noise[:start, own]
    if background == "autocorrelated":
        noise = lfilter([0.6], [1, -0.8], noise, axis=0)
    later = noise[start:, own]
    later *= {"noisier": 3.0, "quieter": 1 / 3}.get(change, 1.0)
    later += {"shift": SHIFT, "ramp": np.arange(len(later)) / RAMP}.get(change, 0.0)
    x = _pattern(background, size, dims, rng) + noise
    x = np.floor(20 + 3 * x) if background == "counts" else (x + 100) * 10.0 ** rng.integers(-3, 4, dims)
    if change == "stuck":
        x[start:, own] = x[start - 1, own]
    if change == "gaps":
        x[start:, own] = np.where(rng.random(size - start) < 0.3, np.nan, x[start:, own])
    return Changed(x, start, {own, partner} if change == "link" else {own})
