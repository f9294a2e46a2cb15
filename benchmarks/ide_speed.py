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


def streams():
    yield "KDD'99", data_set("kdd99")
    yield "covertype", data_set("covertype")
    yield "power", data_set("power")
    for dims, size in ((2, 20_000_000), (34, 1_000_000), (256, 200_000)):
        yield "steady", generate("steady", size, dims, seed=21, phase=100_000).x
        size = min(size, 1_000_000)
        yield "a birth or death every 50,000", generate("births", size, dims, seed=22, phase=50_000).x
        yield "all replaced every 10,000", generate("jumps", 200_000, dims, seed=23, phase=10_000).x
    x = generate("births", 1_000_000, 34, seed=26, phase=50_000).x
    x[np.random.default_rng(26).random(x.shape) < 0.02] = np.nan
    yield "births, 2% of the values missing", x
    yield "pure noise", np.random.default_rng(24).standard_cauchy((1_000_000, 34))
    yield "steady", generate("steady", 1_000, 34, seed=25).x


def ours(x):
    model = IDEStream()
    for start in range(0, len(x), CHUNK):
        model.predict_then_learn(x[start : start + CHUNK])
    return model


@config_context(assume_finite=True, skip_parameter_validation=True)
def peer(x):
    model = MiniBatchKMeans(10, compute_labels=False, reassignment_ratio=0, random_state=0)
    for start in range(0, len(x), PEER_CHUNK):
        part = x[start : start + PEER_CHUNK]
        if start:
            model.predict(part)
        model.partial_fit(part)


def tables():
    rows = []
    for name, x in streams():
        x = np.ascontiguousarray(x)
        # The peer neither scales its input nor takes gaps, so both are seen to off the clock.
        scaled = np.nan_to_num(MinMaxScaler().fit(x).transform(x[:PEER_SIZE]), nan=0.5)
        searches = ours(x).snapshot().counters["searches"] * 1e6 / len(x)
        fast = len(x) / cpu_seconds(lambda x=x: ours(x), 3 if len(x) < 5e6 else 1)
        theirs = len(scaled) / cpu_seconds(lambda scaled=scaled: peer(scaled))
        rows.append([name, *x.shape, rate(fast), rate(theirs), ratio(fast, theirs), round(searches)])
    header = [
        "Stream",
        "Records",
        "Features",
        "IDEStream",
        "MiniBatchKMeans",
        "Ratio",
        "Searches per million",
    ]
    yield Table("ide-speed", header, rows)
