"""What a drift event says: the features that moved, in the user's units, and how many clusters are left."""

import numpy as np

from stream.arrays import Floats, Ints, indices
from stream.clustering.ide.memory import CENTRE, FREE, LIVE, NEVER, Memory, divisors, latest_places
from stream.events import Event, FeatureChange

MOST_FEATURES, MINOR = 8, 0.1  # features named, down to this share of the largest change
UPHEAVAL = 0.6  # share of the records that new clusters take when the whole stream has moved
LEAST_BEFORE = 32  # records that give a mean worth reporting
OVERDUE = 5.0  # records that a cluster has missed when it no longer counts


def explain(event: Event, memory: Memory, names: tuple[str, ...], before: Floats, after: Floats) -> Event:
    size = or_zero(np.abs(after - before) / divisors(memory))
    largest = np.argsort(-size, kind="stable")[:MOST_FEATURES]
    named = largest[(size[largest] >= MINOR * size.max()) & np.isfinite(after - before)[largest]]
    event.features = [FeatureChange(names[j], float(before[j]), float(after[j])) for j in named.tolist()]
    event.size = float(size.max())
    # Clusters that died in this drift retire only later.
    clusters = memory.clusters
    silence = memory.clock[0]["seen"] - clusters["last"]
    gone = (silence > (event.row - (event.start_row or 0)) / 2) & (silence * clusters["share"] > OVERDUE)
    event.k_after = event.k_after or max(int(np.count_nonzero((clusters["status"] == LIVE) & ~gone)), 1)
    return event


def around_arrival(memory: Memory, slots: Ints, age: int) -> tuple[Floats, Floats]:
    """Before and after: the whole stream's means if it all moved, else a new cluster and its neighbour."""
    places = latest_places(memory, NEVER)
    owners, start = memory.owners[places], max(len(places) - age, 0)
    taken = (owners[start:, None] == slots).sum() / ((owners[start:] >= 0).sum() or 1)
    known = memory.clusters["status"] != FREE
    known[slots] = False
    old = indices(known)
    if len(old) and (taken < UPHEAVAL or start < LEAST_BEFORE):
        new = memory.vectors[slots[memory.clusters["count"][slots].argmax()], CENTRE]
        gaps = (memory.vectors[old, CENTRE] - new) / divisors(memory)
        return memory.vectors[old[(gaps**2).sum(axis=1).argmin()], CENTRE], new
    return mean_at(memory, places[:start]), mean_at(memory, places[start:])


def mean_at(memory: Memory, places: Ints) -> Floats:
    """Of the window's records at `places`, without the misfits; NaN for a feature that has no value."""
    values = memory.window[places[memory.owners[places] >= 0]]
    with np.errstate(invalid="ignore"):
        offset: Floats = or_zero(values).sum(axis=0, dtype=np.float64) / np.isfinite(values).sum(axis=0)
    return memory.origin + offset


def or_zero(values: np.ndarray) -> Floats:
    return np.where(np.isfinite(values), values, 0.0)
