"""The clusterers on public benchmarks beside offline peers, and what IDE-Stream's parts add."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from sklearn.cluster import HDBSCAN, KMeans
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier

from benchmarks._matrices import standardised
from benchmarks._public_sets import GROUPS, SHUFFLED, agreement, mean_score, sets
from benchmarks.frame import Table
from benchmarks.ide_quality import k_means_ids
from idestream import Birch, IDEStream
from idestream_core.evaluation.labelled import figures
from idestream_core.jit.kernels import inlined
from idestream_core.models.clustering.ide import loop
from idestream_producers.generated import generate
from tests.shapes import shaped

SLOW = True
SEEDS = range(3)


def by_hdbscan(x, _):
    ids = HDBSCAN(min_cluster_size=max(10, len(x) // 200), copy=True).fit_predict(x)
    return KNeighborsClassifier(1).fit(x[ids >= 0], ids[ids >= 0]).predict(x) if ids.max() >= 0 else ids


def by_k_means(x, labels):
    return KMeans(len(set(labels) - {0}), n_init=3, random_state=0).fit_predict(x)


def peer_scores(peer):
    return [np.mean([agreement(y, peer(standardised(x), y)) for x, y in sets(group)]) for group in SHUFFLED]


def comparison():
    ordered = [figures(y, k_means_ids(x, len(set(y))))["ari_window"] for x, y in sets("ordered")]
    forest = [
        roc_auc_score(y, -IsolationForest(random_state=0).fit(x).score_samples(x))
        for x, y in sets("outliers")
    ]
    rows = [
        *(
            [
                f"`{model.__name__}`",
                *(mean_score(lambda s, model=model: model(seed=s), g, SEEDS) for g in GROUPS),
            ]
            for model in (IDEStream, Birch)
        ),
        ["HDBSCAN", *peer_scores(by_hdbscan), None, None],
        ["k-means, told k", *peer_scores(by_k_means), np.mean(ordered), None],
        ["Isolation Forest", None, None, None, None, np.mean(forest)],
    ]
    return Table("public-sets", ["Model", *map(str.capitalize, GROUPS)], rows)


@inlined
def misfit_count(log_odds):
    return 1.0 if log_odds <= 0 else 0.0


def ablated(parameters, by_distance):
    """Runs in a process of its own, since it may compile the loop around another signal."""
    if by_distance:
        loop.choice_entropy = misfit_count
    row = [mean_score(lambda seed: IDEStream(seed=seed, **parameters), group, SEEDS) for group in GROUPS[:4]]
    told_k = [
        agreement(y, IDEStream(n_clusters=len(set(y) - {0}), seed=seed, **parameters).predict_then_learn(x))
        for group in ("blobs", "real")
        for x, y in sets(group)
        for seed in SEEDS
    ]
    gradual = [shaped(name, 30_000, seed) for name in ("touching", "confluence") for seed in range(8)]
    abrupt = [generate("jumps", 40_000, dims, seed)[:2] for dims in (2, 34) for seed in SEEDS]
    for streams in (gradual, abrupt):
        row.append(
            np.mean(
                [figures(y, IDEStream(**parameters).predict_then_learn(x))["ari_window"] for x, y in streams]
            )
        )
    return [*row, np.mean(told_k)]


def ablation():
    variants = {
        "The defaults": ({}, False),
        "The best of the first generation (`generations=0`)": ({"generations": 0}, False),
        "Misfits counted, in place of entropy": ({}, True),
        "No alarms, only reviews": ({"alarm": 1e9}, False),
    }
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        rows = [[name, *pool.submit(ablated, *variant).result()] for name, variant in variants.items()]
    header = ["Variant", *map(str.capitalize, GROUPS[:4]), "Faint changes", "Abrupt changes", "Told k"]
    return Table("ide-ablation", header, rows)


def tables():
    yield comparison()
    yield ablation()
