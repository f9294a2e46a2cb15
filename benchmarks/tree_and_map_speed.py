"""BIRCH, the map and the consensus, assigning and learning, beside betulars, scikit-learn and MiniSom.

Ours take raw features. The peers' are standardised for them, off the clock, and they only learn.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import betulars
import numpy as np
from minisom import MiniSom
from sklearn import cluster

from benchmarks._matrices import data_set, standardised
from benchmarks.frame import Table, cpu_seconds, rate, ratio
from idestream import SOM, Birch, Consensus
from idestream_producers.generated import generate

CAPACITIES = (8, 16, 32)  # of betulars's nodes; the fastest counts
SLOW_PEER_SIZE = 10_000  # records given to the peers that are written in Python
MAP_SIZE = 200_000


def streams() -> Iterator[tuple[str, np.ndarray]]:
    yield "KDD'99", data_set("kdd99")
    yield "covertype", data_set("covertype")
    yield "power, first million", data_set("power", 1_000_000)
    for dims, size in ((2, 1_000_000), (34, 500_000), (256, 150_000)):
        yield f"generated, {dims} features", generate("births", size, dims, seed=23, phase=50_000).x
    x = generate("steady", 200_000, 34, seed=24).x
    yield "travelling, 34 features", x + np.arange(len(x))[:, None] / 1000


def ours(estimator: type, x: np.ndarray, repeats: int = 2) -> tuple[float, float]:
    """Records per second, and searches per million records."""
    models = []

    def job() -> None:
        models.append(estimator())
        models[-1].predict_then_learn(x)

    per_second = len(x) / cpu_seconds(job, repeats)
    return per_second, models[-1].snapshot().counters.get("searches", 0) * 1e6 / len(x)


def scikit_learn_birch(x: np.ndarray) -> float:
    """It has no budget, so it gets a threshold that is wide enough to keep its tree small."""
    sample = x[:: len(x) // SLOW_PEER_SIZE]
    model = cluster.Birch(threshold=0.4 * x.shape[1] ** 0.5, n_clusters=None, compute_labels=False)
    return len(sample) / cpu_seconds(partial(model.fit, sample), 1)


def mini_som(x: np.ndarray) -> float:
    sample = x[:: len(x) // SLOW_PEER_SIZE * 3]
    model = MiniSom(15, 15, x.shape[1], sigma=3, random_seed=0)
    return len(sample) / cpu_seconds(partial(model.train, sample, len(sample)), 2)


def tables() -> Iterator[Table]:
    for estimator in (Birch, Consensus, SOM):  # compile, or load the compiled code
        estimator().learn_many(generate("jumps", 30_000, 2).x)
    trees, maps = [], []
    for name, x in streams():
        scaled = standardised(x)
        rust = max(len(x) / cpu_seconds(partial(betulars.Betula, scaled, size), 1) for size in CAPACITIES)
        python, (birch, searches) = scikit_learn_birch(scaled), ours(Birch, x)
        peers = [f"{rate(peer)} ({ratio(birch, peer)})" for peer in (rust, python)]
        trees.append([name, rate(birch), round(searches), *peers, rate(ours(Consensus, x, 1)[0])])
        som, peer = ours(SOM, x[:MAP_SIZE])[0], mini_som(scaled)
        maps.append([name, rate(som), f"{rate(peer)} ({ratio(som, peer)})"])
    header = ["Stream", "`Birch`", "Searches per million", "betulars", "scikit-learn", "`Consensus`"]
    yield Table("birch-speed", header, trees)
    yield Table("som-speed", ["Stream", "`SOM`", "MiniSom"], maps)
