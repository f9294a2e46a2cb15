"""The map's two errors beside MiniSom's, and how soon it fits again after a drift."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from minisom import MiniSom
from sklearn.neighbors import NearestNeighbors

from benchmarks._matrices import data_set, standardised
from benchmarks.frame import Table
from idestream import SOM
from idestream_producers.generated import generate

SLOW = True
SIDE, SCORED = 15, 100_000
PHASE, RECOVERY = 10_000, 3_000
PEER_SETTINGS = [  # sigma, its decay, and the decay of a rate of 0.5
    (1, "asymptotic_decay", "asymptotic_decay"),
    (2, "asymptotic_decay", "linear_decay_to_zero"),
    (3, "asymptotic_decay", "asymptotic_decay"),
    (3, "asymptotic_decay", "linear_decay_to_zero"),
    (3, "linear_decay_to_one", "linear_decay_to_zero"),
]


def errors(x: np.ndarray, nodes: np.ndarray) -> list[float]:
    """The quantisation error and the topographic error, as MiniSom defines them."""
    distances, units = NearestNeighbors(n_neighbors=2, algorithm="brute").fit(nodes).kneighbors(x)
    steps = np.abs(np.diff(np.divmod(units, SIDE))).max(axis=0)
    return [float(distances[:, 0].mean()), float((steps > 1).mean())]


def nodes_after(x: np.ndarray, **parameters: float) -> np.ndarray:
    model = SOM(**parameters)
    model.learn_many(x)
    return np.array([list(centre.values()) for centre in model.centers.values()])


def covertype_rows() -> Iterator[list[object]]:
    x = np.random.default_rng(5).permutation(standardised(data_set("covertype")))
    yield ["`SOM()`", *errors(x[:SCORED], nodes_after(x))]
    for radius in (1.1, 1.8):
        yield [f"`SOM(radius={radius})`", *errors(x[:SCORED], nodes_after(x, radius=radius))]
    for sigma, narrowing, slowing in PEER_SETTINGS:
        peer = MiniSom(
            SIDE, SIDE, x.shape[1], sigma, 0.5, slowing, random_seed=0, sigma_decay_function=narrowing
        )
        peer.pca_weights_init(x[:SCORED])
        peer.train(x, len(x))
        name = f"MiniSom, sigma {sigma} with `{narrowing}`, rate with `{slowing}`"
        yield [name, *errors(x[:SCORED], peer.get_weights().reshape(SIDE * SIDE, -1))]


def recovery_row(dims: int) -> list[object]:
    x, ratios = generate("jumps", 8 * PHASE, dims, seed=41, phase=PHASE).x, []
    for change in range(PHASE, len(x), PHASE):
        phase = x[change : change + PHASE]
        recovered, fresh = nodes_after(x[: change + RECOVERY]), nodes_after(phase)
        ratios.append(errors(phase[RECOVERY:], recovered)[0] / errors(phase[RECOVERY:], fresh)[0])
    return [dims, float(np.mean(ratios)), max(ratios)]


def tables() -> Iterator[Table]:
    yield Table("som-recovery", ["Features", "Mean ratio", "Worst"], [recovery_row(2), recovery_row(10)])
    yield Table("som-errors", ["Map", "Quantisation error", "Topographic error"], list(covertype_rows()))
