"""The consensus paper's two tables: one pass over unscaled weather, then the final model on every row."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans

from benchmarks._matrices import data_set
from benchmarks.classifiers import data_path
from benchmarks.frame import Table
from idestream import Consensus
from idestream_core.evaluation.geometry import davies_bouldin, silhouette

SLOW = True
HEADER = ["Method", "k", "Smallest cluster", "Davies-Bouldin", "Silhouette"]
PROBES = 4_000  # rows whose silhouette is taken, each against all rows
PRESSURE = "Pressure (millibars)"
VARIANTS = {
    "Consensus": {},
    "... by Calinski-Harabasz": {"criterion": "calinski_harabasz"},
    "... by the elbow": {"criterion": "elbow"},
    "BIRCH alone": {"members": "birch"},
    "Mean shift alone": {"members": "mean_shift"},
}


def final_clusters(x: np.ndarray, **parameters: object) -> np.ndarray:
    model = Consensus(scale="none", half_life=0, trim=False, **parameters)
    model.learn_many(x)
    model.settle()
    return model.predict_many(x)


def scored(method: str, x: np.ndarray, clusters: np.ndarray) -> list[object]:
    sizes = np.unique(clusters, return_counts=True)[1]
    if len(sizes) == 1:
        return [method, 1, len(x), None, None]
    probes = np.random.default_rng(0).permutation(len(x))[:PROBES]
    return [
        method,
        len(sizes),
        int(sizes.min()),
        davies_bouldin(x, clusters),
        silhouette(x, clusters, probes),
    ]


def rows(x: np.ndarray, papers_k: int) -> list[list[object]]:
    """k-means and the scores take no gaps, so for them a gap is the feature's mean."""
    filled = np.where(np.isnan(x), np.nanmean(x, axis=0), x)
    found = {name: final_clusters(x, **parameters) for name, parameters in VARIANTS.items()}
    found["Consensus at the paper's k"] = final_clusters(x, n_clusters=papers_k)
    found["k-means at the paper's k"] = KMeans(papers_k, n_init=5, random_state=0).fit_predict(filled)
    found["k-means at k = 2"] = KMeans(2, n_init=5, random_state=0).fit_predict(filled)
    return [scored(method, filled, clusters) for method, clusters in found.items()]


def tables() -> Iterator[Table]:
    szeged = pd.read_csv(data_path("weatherHistory.csv.gz")).select_dtypes("number")
    yield Table("consensus-szeged", HEADER, rows(szeged.to_numpy(), 4))
    yield Table("consensus-szeged-gaps", HEADER, rows(szeged.replace({PRESSURE: {0: np.nan}}).to_numpy(), 4))
    yield Table("consensus-europe", HEADER, rows(data_set("weather-prediction"), 3))
