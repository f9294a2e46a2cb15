"""The drift monitor alone, beside river's ADWIN and Page-Hinkley on each feature."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from statistics import median

import numpy as np
from river import drift

from benchmarks._matrices import data_set
from benchmarks.frame import Table, cpu_seconds, rate, ratio
from tests.changes import BACKGROUNDS, CHANGES, changed
from tests.stream.drift.watching import events, new_monitor, noise

SEEDS = range(100, 103)  # used for nothing else
IN_TIME = 2_000
CALM = 1_000_000  # records of each background, on which false alarms are counted
PEER_SIZE = 20_000  # a peer's cost per record does not change with time

Alarms = list[tuple[int, int]]  # the row of each, and the feature that it names first


def ours(x: np.ndarray) -> Alarms:
    drifts = (event for event in events(x) if event.type == "drift")
    return [(event.row, int(event.features[0].name)) for event in drifts]


def peer(new: Callable[[], drift.ADWIN], x: np.ndarray) -> Alarms:
    """A detector for each feature, in the standard deviations of its first 1,000 values, which skips gaps."""
    alarms, opening = {}, x[:1_000]
    scaled = (x - opening.mean(axis=0)) / np.where(opening.std(axis=0) > 0, opening.std(axis=0), 1.0)
    for feature, values in enumerate(scaled.T.tolist()):
        detector = new()
        for row, value in enumerate(values):
            if value == value:
                detector.update(value)
                if detector.drift_detected:
                    alarms.setdefault(row, feature)
    return sorted(alarms.items())


DETECTORS = {
    "idestream": ours,
    "ADWIN": partial(peer, drift.ADWIN),
    "Page-Hinkley": partial(peer, drift.PageHinkley),
}


def outcome(detect: Callable[[np.ndarray], Alarms], *stream: object) -> tuple[int | None, int]:
    """The delay, if the first alarm after the change is in time and names its feature; and false alarms."""
    x, start, features = changed(*stream)
    alarms = detect(x)
    later = [(row - start, feature) for row, feature in alarms if row >= start]
    is_found = later and later[0][0] < IN_TIME and later[0][1] in features
    return later[0][0] if is_found else None, len(alarms) - len(later)


def found(outcomes: list[tuple[int | None, int]]) -> str:
    delays = [delay for delay, _ in outcomes if delay is not None]
    return f"{len(delays) / len(outcomes):.0%}" + (f" after {median(delays):,.0f}" if delays else "")


def quality() -> Iterator[Table]:
    streams = [
        (background, change, seed) for background in BACKGROUNDS for change in CHANGES for seed in SEEDS
    ]
    results = [{stream: outcome(detect, *stream) for stream in streams} for detect in DETECTORS.values()]

    def outcomes(kind: str) -> Iterator[list[tuple[int | None, int]]]:
        return ([one for stream, one in result.items() if kind in (*stream, "all")] for result in results)

    yield Table(
        "drift-found",
        ["Change", *DETECTORS],
        [[kind, *map(found, outcomes(kind))] for kind in (*CHANGES, "all")],
    )
    rows = [
        [
            kind,
            *(sum(false for _, false in each) for each in outcomes(kind)),
            len(ours(changed(kind, None, SEEDS[0], CALM).x)),
        ]
        for kind in BACKGROUNDS
    ]
    yield Table("drift-false", ["Background", *DETECTORS, "idestream, in a million records"], rows)


def speed_row(name: str, x: np.ndarray) -> list[object]:
    inputs = (
        np.ascontiguousarray(x),
        np.arange(len(x)),
        np.zeros(len(x), np.int64),
        np.zeros(len(x), np.bool_),
    )
    own = len(x) / cpu_seconds(lambda: new_monitor(x.shape[1]).observe(*inputs))
    theirs = PEER_SIZE / cpu_seconds(lambda: DETECTORS["ADWIN"](x[:PEER_SIZE]), repeats=1)
    return [name, len(x), x.shape[1], rate(own), rate(theirs), ratio(own, theirs)]


def tables() -> Iterator[Table]:
    streams = [("noise", noise(4_000_000 // dims, dims)) for dims in (2, 34, 200)]
    streams.append(("clusters", changed("clusters", size=200_000, dims=34).x))
    streams += [(name, data_set(name)) for name in ("kdd99", "covertype", "power")]
    header = ["Stream", "Records", "Features", "idestream", "ADWIN", "Ratio"]
    yield Table("drift-speed", header, [speed_row(*stream) for stream in streams])
    yield from quality()
