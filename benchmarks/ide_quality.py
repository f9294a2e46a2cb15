"""IDE-Stream's quality at its defaults: the data sets, awkward shapes, outliers, and what its parts add."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pyarrow as pa
from river import anomaly, datasets, preprocessing
from sklearn.cluster import MiniBatchKMeans
from sklearn.metrics import roc_auc_score

from benchmarks.frame import Table
from idestream import IDEStream
from idestream_core.evaluation.labelled import figures
from idestream_core.jit.kernels import inlined
from idestream_core.models.base import Setup
from idestream_core.models.clustering.base import Assignments
from idestream_core.models.clustering.ide.model import IDEModel, IDEParameters
from idestream_producers.generated import NOISE, generate
from idestream_producers.sources import open_source
from tests.shapes import SHAPES, shaped

PAPER = {"kdd99": (0.915, 0.863, 0.902, 0.882), "covertype": (0.931, 0.866, 0.906, 0.885)}
POWER_CHANGES = {  # when each began, and the days allowed for finding it
    "Voltage drop": ("2007-04-24", 4),
    "Second voltage drop": ("2007-07-16", 4),
    "Absence": ("2008-08-06", 14),
}
SEEDS = range(5)


def frame(name):
    tables = [batch.table for batch in open_source(name).batches()]
    return pa.concat_tables(tables, promote_options="permissive").to_pandas()


def labelled(name):
    records = frame(name)
    return records.drop(columns="label").to_numpy(float), records["label"].factorize()[0]


def household():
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
    model = IDEStream()
    ids = model.predict_then_learn(records)
    return records, states, ids, [(times[e.row], e) for e in model.pop_events() if e.type == "drift"]


def data_set_tables():
    agreement, paper = [], []
    for name, claimed in PAPER.items():
        x, labels = labelled(name)
        runs = [figures(labels, IDEStream(seed=seed).predict_then_learn(x)) for seed in SEEDS]
        columns = ([run[figure] for run in runs] for figure in ("ari_mixed", "ari_stream", "purity"))
        cells = [f"{found[0]:.3f} ({min(found):.3f} to {max(found):.3f})" for found in columns]
        agreement.append([name, *cells, f"{runs[0]['k']:.1f}"])
        paper.append([name, "The paper", *claimed])
        for who, found in (("idestream", runs[0]), ("One cluster", figures(labels, 0 * labels))):
            paper.append([name, who, *(found[key] for key in ("accuracy", "precision", "recall", "f"))])
    yield Table("ide-agreement", ["Data", "`ari_mixed`", "`ari_stream`", "Purity", "k"], agreement)
    yield Table("ide-paper", ["Data", "", "Accuracy", "Precision", "Recall", "F"], paper)


def power_tables():
    records, states, ids, drifts = household()
    rows = []
    for name, state in states.items():
        counts = np.bincount(ids[state & (ids >= 0)])
        typical = records[ids == counts.argmax()].filter(like="Sub_metering").mean()
        rows.append(
            [name, int(counts.argmax()), f"{counts.max() / counts.sum():.0%}", *typical.map("{:.0f}".format)]
        )
    header = ["State", "Main cluster", "Share of the state in it", "Kitchen, Wh", "Laundry, Wh", "Heater, Wh"]
    yield Table("ide-power-states", header, rows)
    rows = []
    for name, (began, _) in POWER_CHANGES.items():
        when, drift = next((when, drift) for when, drift in drifts if when >= np.datetime64(began))
        moved = drift.features[0]
        rows.append(
            [name, began, str(when)[:10], f"{moved.name} from {moved.before:.4g} to {moved.after:.4g}"]
        )
    yield Table("ide-power-drift", ["Change", "Began", "Reported", "First feature named"], rows)
    covered = np.sort(np.bincount(ids + 1))[-12:].sum() / len(ids)
    yield Table(
        "ide-power",
        ["Records in the 12 largest clusters", "`drift` events"],
        [[f"{covered:.1%}", len(drifts)]],
    )


def k_means_ids(x, k):
    x = (x - x.min(axis=0)) / np.ptp(x, axis=0)
    model = MiniBatchKMeans(k, n_init=3, random_state=0).partial_fit(x[:1000])
    ids = []
    for part in np.split(x, len(x) // 100):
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


def outlier_table():
    shuttle = list(datasets.Shuttle())
    noisy = generate("births", 30_000, 10, seed=7, noise=0.03)
    streams = {
        "Generated, 3% noise": (noisy.x, noisy.labels == NOISE),
        "Shuttle": (np.array([[*x.values()] for x, _ in shuttle], float), np.array([y for _, y in shuttle])),
    }
    rows = []
    for name, (x, odd) in streams.items():
        model, out = (
            IDEModel(IDEParameters(), Setup(tuple(map(str, range(x.shape[1]))))),
            Assignments.empty(len(x)),
        )
        model.assign(x, np.arange(len(x)), True, out)
        trees, theirs = preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=0), []
        for values in x.tolist():
            record = dict(enumerate(values))
            theirs.append(trees.score_one(record))
            trees.learn_one(record)
        rows.append([name, *(roc_auc_score(odd[2000:], scores[2000:]) for scores in (out.score, theirs))])
    return Table("ide-outliers", ["Stream", "IDEStream", "HalfSpaceTrees"], rows)


@inlined
def distance_test(lead, score):
    return 1.0 if score >= MISFIT else 0.0


def ablated(parameters, by_distance):
    """Runs in a process of its own, since it may compile the loop around another signal."""
    if by_distance:
        loop.membership_entropy = distance_test
    shapes = [shaped(name, 30_000, seed) for name in SHAPES for seed in (7, 8, 9)]
    changing = [
        generate(kind, 40_000, dims, seed)
        for kind in ("births", "jumps")
        for dims in (2, 34)
        for seed in (7, 8, 9)
    ]
    row, searches = [], 0
    for streams in (shapes, changing):
        found = []
        for x, labels, *_ in streams:
            model = IDEStream(**parameters)
            found.append(figures(labels, model.predict_then_learn(x))["ari_window"])
            searches += model.snapshot().counters["searches"]
        row += [np.mean(found), min(found)]
    return [*row, int(searches)]


def ablation_table():
    variants = {
        "The defaults": ({}, False),
        "A k-means sweep for evolution (`generations=0`)": ({"generations": 0}, False),
        "A distance test for entropy": ({}, True),
        "No alarms, only reviews": ({"alarm": 1e9}, False),
    }
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        rows = [[name, *pool.submit(ablated, *variant).result()] for name, variant in variants.items()]
    header = ["Variant", "Shapes, mean", "Shapes, worst", "Changes, mean", "Changes, worst", "Searches"]
    return Table("ide-ablation", header, rows)


def tables():
    yield from data_set_tables()
    yield from power_tables()
    yield shape_table()
    yield outlier_table()
    yield ablation_table()
