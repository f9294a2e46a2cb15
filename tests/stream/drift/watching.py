"""Run the monitor alone. Features are called 0, 1, ..."""

import numpy as np

from idestream_core.drift.detector import FULL
from idestream_core.drift.monitor import Monitor
from idestream_core.models.base import Setup


def new_monitor(dims, capacity=FULL, **setup):
    return Monitor(Setup(tuple(map(str, range(dims))), **setup), "model", capacity)


def feed(monitor, x, clusters=None, first_row=0):
    """A cluster of -1 stands for an outlier."""
    clusters = np.zeros(len(x), np.int64) if clusters is None else np.array(clusters, np.int64)
    monitor.observe(np.array(x, float, order="C"), first_row + np.arange(len(x)), clusters, clusters < 0)
    return monitor.events


def events(x, clusters=None, **options):
    return feed(new_monitor(x.shape[1], **options), x, clusters)


def outline(found):
    return [(event.type, event.start_row) for event in found]


def noise(size, dims, seed=0):
    return np.random.default_rng(seed).normal(size=(size, dims))
