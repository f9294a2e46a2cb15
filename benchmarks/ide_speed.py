"""`IDEStream.predict_then_learn` on arrays, searches included, beside scikit-learn's MiniBatchKMeans."""

import numpy as np
from sklearn import config_context
from sklearn.cluster import MiniBatchKMeans
from sklearn.preprocessing import MinMaxScaler

from benchmarks._matrices import data_set
from benchmarks.frame import Table, cpu_seconds, rate, ratio
from idestream import IDEStream
from idestream_producers.generated import generate

CHUNK = 100_000  # rows per call of ours
PEER_CHUNK = 1_000
PEER_SIZE = 300_000  # its cost per record does not change with time


def generated(name, *arguments, **options):
    """With the most clusters that any one phase has."""
    x, labels, changes = generate(*arguments, **options)
    return name, x, max(len(set(part.tolist())) for part in np.split(labels, changes))


def streams():
    """Each with the k that the peer gets. No k is the true one of the data sets."""
    yield "KDD'99", data_set("kdd99"), 10
    yield "covertype", data_set("covertype"), 10
    yield "power", data_set("power"), 10
    for dims, size in ((2, 20_000_000), (34, 1_000_000), (256, 200_000)):
        yield generated("steady", "steady", size, dims, seed=21, phase=100_000)
        size = min(size, 1_000_000)
        yield generated("a birth or death every 50,000", "births", size, dims, seed=22, phase=50_000)
        yield generated("all replaced every 10,000", "jumps", 200_000, dims, seed=23, phase=10_000)
    rng = np.random.default_rng(26)
    name, x, k = generated("births, 2% of the values missing", "births", 1_000_000, 34, seed=26, phase=50_000)
    x[rng.random(x.shape) < 0.02] = np.nan
    yield name, x, k
    yield "pure noise", rng.standard_cauchy((1_000_000, 34)), 1
    yield generated("steady", "steady", 1_000, 34, seed=25)
    yield (
        "a grid of clusters",
        10.0 * rng.integers(10, size=(1_000_000, 2)) + rng.normal(size=(1_000_000, 2)),
        100,
    )
    x = rng.normal(size=(12, 384))[rng.integers(12, size=100_000)] + rng.normal(size=(100_000, 384))
    yield "embeddings", x / np.linalg.norm(x, axis=1, keepdims=True), 12


def ours(x):
    model = IDEStream()
    for start in range(0, len(x), CHUNK):
        model.predict_then_learn(x[start : start + CHUNK])
    return model


@config_context(assume_finite=True, skip_parameter_validation=True)
def peer(x, k):
    model = MiniBatchKMeans(k, compute_labels=False, reassignment_ratio=0, random_state=0)
    for start in range(0, len(x), PEER_CHUNK):
        part = x[start : start + PEER_CHUNK]
        if start:
            model.predict(part)
        model.partial_fit(part)


def tables():
    rows = []
    for name, x, k in streams():
        x = np.ascontiguousarray(x)
        # The peer neither scales its input nor takes gaps, so both are seen to off the clock.
        scaled = np.nan_to_num(MinMaxScaler().fit(x).transform(x[:PEER_SIZE]), nan=0.5)
        searches = ours(x).snapshot().counters["searches"] * 1e6 / len(x)
        fast = len(x) / cpu_seconds(lambda x=x: ours(x), 3 if len(x) < 5e6 else 1)
        theirs = len(scaled) / cpu_seconds(lambda scaled=scaled, k=k: peer(scaled, k))
        rows.append([name, *x.shape, k, rate(fast), rate(theirs), ratio(fast, theirs), round(searches)])
    header = [
        "Stream",
        "Records",
        "Features",
        "Peer's k",
        "IDEStream",
        "MiniBatchKMeans",
        "Ratio",
        "Searches per million",
    ]
    yield Table("ide-speed", header, rows)
