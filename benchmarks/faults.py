"""Published recordings of faults: drift beside river's detectors, and a baseline beside Isolation Forest.

They are read from `IDESTREAM_DATA`: `faults/pump/*.csv.gz` and `faults/plant/*.csv.gz`. The last column of
each is 1 while the fault lasts, and a file without a fault shows false alarms alone.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
from sklearn.ensemble import IsolationForest
from sklearn.metrics import f1_score

import idestream
from benchmarks.drift import DETECTORS
from benchmarks.frame import Table

SETS = {"SKAB pump": "pump", "Tennessee Eastman": "plant"}
BASELINE = 400  # rows, as in SKAB's own protocol


def recordings(folder: str) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    files = sorted(Path(os.environ["IDESTREAM_DATA"], "faults", folder).glob("*.csv.gz"))
    if not files:
        raise FileNotFoundError(f"there are no recordings in $IDESTREAM_DATA/faults/{folder}")
    for file in files:
        table = pd.read_csv(file).select_dtypes("number").to_numpy(float)
        yield table[:, :-1], table[:, -1] > 0


def alarm_rows(detector: str, x: np.ndarray) -> np.ndarray:
    if detector != "idestream":
        return np.array([row for row, _ in DETECTORS[detector](x)], int)
    model = idestream.IDEStream()
    model.learn_many(x)
    return np.array([event.row for event in model.pop_events() if event.type == "drift"], int)


def drift_row(name: str, detector: str) -> list[object]:
    delays, faults, false_alarms, healthy = [], 0, 0, 0
    for x, is_faulty in recordings(SETS[name]):
        rows = alarm_rows(detector, x)
        onset = int(is_faulty.argmax()) if is_faulty.any() else len(x)
        delays += (rows[is_faulty[rows]][:1] - onset).tolist()
        faults += int(is_faulty.any())
        false_alarms += int((rows < onset).sum())
        healthy += onset
    delay = round(median(delays)) if delays else None
    return [name, detector, f"{len(delays)} of {faults}", delay, f"{false_alarms:,} in {healthy:,} rows"]


def held_flags(x: np.ndarray) -> np.ndarray:
    return idestream.run(x, learn_first=BASELINE).assignments["outlier"].to_numpy()[BASELINE:]


def forest_flags(x: np.ndarray) -> np.ndarray:
    return IsolationForest(random_state=0).fit(x[:BASELINE]).predict(x[BASELINE:]) < 0


def baseline_rows() -> Iterator[list[object]]:
    faulty = [(x, is_faulty) for x, is_faulty in recordings("pump") if is_faulty.any()]
    truth = np.concatenate([is_faulty[BASELINE:] for _, is_faulty in faulty])
    methods = {
        f"`--learn-first {BASELINE}`": held_flags,
        "Isolation Forest": forest_flags,
        "Flagging every row": lambda x: np.ones(len(x) - BASELINE, bool),
    }
    for name, flag in methods.items():
        flags = np.concatenate([flag(x) for x, _ in faulty])
        yield [
            name,
            float(f1_score(truth, flags)),
            f"{flags[truth].mean():.0%}",
            f"{flags[~truth].mean():.0%}",
        ]


def tables() -> Iterator[Table]:
    header = ["Recordings", "Detector", "Faults found", "Median delay, rows", "False alarms"]
    yield Table(
        "drift-faults", header, [drift_row(name, detector) for name in SETS for detector in DETECTORS]
    )
    header = ["Method", "F1", "Faulty rows flagged", "Healthy rows flagged"]
    yield Table("baseline-faults", header, list(baseline_rows()))
