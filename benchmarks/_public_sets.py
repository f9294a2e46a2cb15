"""Public clustering and outlier benchmarks, and how a model is scored on each group of them.

They are read from `IDESTREAM_DATA`: `clusters/GROUP/*.csv.gz` and `outliers/*.csv.gz`, each with a header
and the label last. Label 0 is noise among clusters, and label 1 is an outlier.
"""

import os
from functools import cache
from pathlib import Path

import numpy as np
from sklearn.metrics import adjusted_rand_score, roc_auc_score

from idestream_core.evaluation.labelled import figures

SHUFFLED = ("blobs", "shapes", "real")
GROUPS = (*SHUFFLED, "ordered", "outliers")


@cache
def sets(group):
    folder = Path(os.environ["IDESTREAM_DATA"], "" if group == "outliers" else "clusters", group)
    tables = [np.loadtxt(file, delimiter=",", skiprows=1) for file in sorted(folder.glob("*.csv.gz"))]
    if not tables:
        raise FileNotFoundError(f"there are no data sets in {folder}")
    return [(table[:, :-1], table[:, -1].astype(int)) for table in tables]


def agreement(labels, ids):
    return adjusted_rand_score(labels[labels > 0], ids[labels > 0])


def _score(model, group, x, labels, seed):
    if group == "ordered":
        return figures(labels, model.predict_then_learn(x))["ari_window"]
    if group == "outliers":
        scores = []
        for part in np.split(x, range(50, len(x), 50)):
            scores.append(model.score_many(part))
            model.learn_many(part)
        return roc_auc_score(labels[500:], np.concatenate(scores)[500:])
    model.learn_many(np.random.default_rng(seed).permutation(x))
    model.settle()
    return agreement(labels, model.predict_many(x))


def mean_score(make, group, seeds):
    """`make` gives a new model for a seed."""
    return float(np.mean([_score(make(seed), group, *one, seed) for one in sets(group) for seed in seeds]))
