"""How well BIRCH's leaves sum a data set up, and how well its clusters match known ones."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

import betulars
import numpy as np
from sklearn import cluster
from sklearn.metrics import pairwise_distances_argmin_min

from benchmarks._matrices import data_set, standardised
from benchmarks.frame import Table
from idestream import Birch, Consensus
from idestream_core.evaluation.labelled import figures
from idestream_producers.generated import KINDS, NOISE, generate

SLOW = True
THRESHOLDS = {"kdd99": 2.0, "covertype": 1.3}  # leave scikit-learn with about a thousand leaves


def squared_error(x: np.ndarray, centres: np.ndarray) -> float:
    return float(np.square(pairwise_distances_argmin_min(x, centres)[1]).mean())


def leaf_rows(name: str) -> Iterator[list[object]]:
    x = standardised(data_set(name))
    python = cluster.Birch(threshold=THRESHOLDS[name], n_clusters=None, compute_labels=False).fit(x)
    peers = {
        "betulars": np.array([leaf.centroid for leaf in betulars.Betula(x).leaf_clusters]),
        "scikit-learn": python.subcluster_centers_,
    }
    for peer, centres in peers.items():
        model = Birch(scale="none", half_life=0, max_leaves=len(centres))
        model.learn_many(x)
        means = model.leaves.means
        yield [name, peer, len(centres), squared_error(x, centres), len(means), squared_error(x, means)]


def agreement(estimator: type, kind: str) -> list[float]:
    found = []
    for dims, seed in product((2, 10, 34), range(31, 51)):
        stream = generate(kind, 80_000, dims, seed, phase=10_000)
        found.append(figures(stream.labels, estimator().predict_then_learn(stream.x), NOISE))
    return [float(np.mean([one[name] for one in found])) for name in ("ari_window", "ari_stream")]


def tables() -> Iterator[Table]:
    header = ["Data", "Peer", "Its leaves", "Its squared error", "Our leaves", "Our squared error"]
    yield Table("birch-leaves", header, [row for name in THRESHOLDS for row in leaf_rows(name)])
    header = [
        "Stream",
        *(f"`{model}` {name}" for model in ("Birch", "Consensus") for name in ("window", "stream")),
    ]
    rows = [[kind, *agreement(Birch, kind), *agreement(Consensus, kind)] for kind in KINDS]
    yield Table("birch-agreement", header, rows)
