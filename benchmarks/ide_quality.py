"""IDE-Stream's quality at its defaults: the three data sets, and awkward shapes."""

from functools import cache

import numpy as np
import pyarrow as pa
from sklearn.cluster import MiniBatchKMeans

from benchmarks.frame import Table
from idestream import IDEStream
from idestream_core.evaluation.labelled import figures
from idestream_producers.sources import open_source
from tests.shapes import SHAPES, shaped

PAPER = {"kdd99": (0.915, 0.863, 0.902, 0.882), "covertype": (0.931, 0.866, 0.906, 0.885)}
POWER_CHANGES = {  # when each began, and the days allowed for finding it
    "Voltage drop": ("2007-04-24", 4),
    "Second voltage drop": ("2007-07-16", 4),
    "Absence": ("2008-08-06", 14),
}
SEEDS = range(5)


@cache
def frame(name):
    tables = [batch.table for batch in open_source(name).batches()]
    return pa.concat_tables(tables, promote_options="permissive").to_pandas()


def labelled(name):
    records = frame(name)
    return records.drop(columns="label").to_numpy(float), records["label"].factorize()[0]


def household(seed=0):
    """The records, where each appliance alone draws over 10 Wh a minute, the ids and the dated drifts."""
    records = frame("power").dropna()
    times = records.pop("time").to_numpy("datetime64[m]")
    kitchen, laundry, heater = (records[f"Sub_metering_{meter}"].to_numpy() > 10 for meter in (1, 2, 3))
    states = {
        "Idle": ~(kitchen | laundry | heater),
        "Water heater": heater & ~(kitchen | laundry),
        "Kitchen": kitchen & ~(laundry | heater),
        "Laundry": laundry & ~(kitchen | heater),
    }
    model = IDEStream(seed=seed)
    ids = model.predict_then_learn(records)
    return records, states, ids, [(times[e.row], e) for e in model.pop_events() if e.type == "drift"]


def agreement_row(name, found):
    return [name, *(found[key] for key in ("ari_mixed", "ari_stream", "purity")), f"{found['k']:.1f}"]


def data_set_tables():
    agreement, paper = [], []
    for name, claimed in PAPER.items():
        x, labels = labelled(name)
        runs = [figures(labels, IDEStream(seed=seed).predict_then_learn(x)) for seed in SEEDS]
        columns = ([run[figure] for run in runs] for figure in ("ari_mixed", "ari_stream", "purity"))
        cells = [f"{found[0]:.3f} ({min(found):.3f} to {max(found):.3f})" for found in columns]
        agreement.append([name, *cells, f"{runs[0]['k']:.1f}"])
        peer = figures(labels, k_means_ids(x, labels.max() + 1))
        agreement.append(agreement_row(f"{name}, MiniBatchKMeans told k", peer))
        paper.append([name, "The paper", *claimed])
        for who, found in (("idestream", runs[0]), ("One cluster", figures(labels, 0 * labels))):
            paper.append([name, who, *(found[key] for key in ("accuracy", "precision", "recall", "f"))])
    fixed = figures(labels, IDEStream(n_clusters=8).predict_then_learn(x))
    agreement.append(agreement_row(f"{name}, `n_clusters=8`", fixed))
    yield Table("ide-agreement", ["Data", "`ari_mixed`", "`ari_stream`", "Purity", "k"], agreement)
    yield Table("ide-paper", ["Data", "", "Accuracy", "Precision", "Recall", "F"], paper)


def power_table():
    records, states, ids, _ = household()
    rows = []
    for name, state in states.items():
        counts = np.bincount(ids[state & (ids >= 0)])
        typical = records[ids == counts.argmax()].filter(like="Sub_metering").mean()
        rows.append(
            [name, int(counts.argmax()), f"{counts.max() / counts.sum():.0%}", *typical.map("{:.0f}".format)]
        )
    header = ["State", "Main cluster", "Share of the state in it", "Kitchen, Wh", "Laundry, Wh", "Heater, Wh"]
    return Table("ide-power-states", header, rows)


def k_means_ids(x, k):
    x = (x - x.min(axis=0)) / np.where(np.ptp(x, axis=0) > 0, np.ptp(x, axis=0), 1.0)
    model = MiniBatchKMeans(k, n_init=3, random_state=0).partial_fit(x[:1000])
    ids = []
    for part in np.array_split(x, len(x) // 100):
        ids.append(model.predict(part))
        model.partial_fit(part)
    return np.concatenate(ids)


def shape_table():
    rows = []
    for name in SHAPES:
        x, labels = shaped(name, 30_000, seed=7)
        ours, peer = IDEStream().predict_then_learn(x), k_means_ids(x, labels.max() + 1)
        rows.append([name.replace("_", " "), *(figures(labels, ids)["ari_window"] for ids in (ours, peer))])
    return Table("ide-shapes", ["Stream", "IDEStream", "MiniBatchKMeans, told k"], rows)


def tables():
    yield from data_set_tables()
    yield power_table()
    yield shape_table()
