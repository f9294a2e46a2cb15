"""What a drift event says: the features that moved, in the user's units, and how many clusters are left."""

import numpy as np

from idestream_core.arrays import Floats, Ints, indices
from idestream_core.jit.direct import direct
from idestream_core.jit.kernels import hot_kernel
from idestream_core.models.clustering.ide.memory import (
    CENTRE,
    FREE,
    LIVE,
    Memory,
    add_fitted,
    divisors,
    latest,
)
from idestream_core.models.events import Event, FeatureChange

MOST_FEATURES, MINOR = 8, 0.1  # features named, down to this share of the largest change
UPHEAVAL = 0.6  # share of the records that new clusters take when the whole stream has moved
SWEEPING = 1.0  # stream units that its mean moves then, however few they take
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
    numbers = latest(memory)
    start = max(len(numbers) - age, 0)
    owners = memory.owners[numbers[start:] % len(memory.owners)]
    taken = np.count_nonzero(owners[:, None] == slots) / (np.count_nonzero(owners >= 0) or 1)
    known = memory.clusters["status"] != FREE
    known[slots] = False
    old = indices(known)
    whole = mean_of(memory, numbers[:start]), mean_of(memory, numbers[start:])
    if not len(old) or (taken >= UPHEAVAL and start >= LEAST_BEFORE):
        return whole
    new = memory.vectors[slots[memory.clusters["count"][slots].argmax()], CENTRE]
    squares = ((memory.vectors[old, CENTRE] - new) / divisors(memory)) ** 2
    nearest, moved = squares.sum(axis=1).argmin(), or_zero(np.abs(whole[1] - whole[0]) / divisors(memory))
    # A stream may also move onto clusters that it had before, with only a few new ones at its edge.
    if start >= LEAST_BEFORE and moved.max() >= SWEEPING and moved.argmax() != squares[nearest].argmax():
        return whole
    return memory.vectors[old[nearest], CENTRE], new


def mean_of(memory: Memory, numbers: Ints) -> Floats:
    """Of these records in the window, without the misfits; NaN for a feature that has no value."""
    mean = np.zeros(len(memory.origin))
    _average(memory, numbers, mean, mean.copy())
    return mean


@direct
@hot_kernel
def _average(memory: Memory, numbers: Ints, mean: Floats, counts: Floats) -> None:
    for number in numbers:
        add_fitted(memory, number % len(memory.owners), mean, counts)
    for j in range(len(mean)):
        mean[j] = memory.origin[j] + mean[j] / counts[j]


def or_zero(values: np.ndarray) -> Floats:
    return np.where(np.isfinite(values), values, 0.0)
