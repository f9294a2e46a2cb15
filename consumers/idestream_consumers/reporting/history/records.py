"""Accepted records with every model's answers, as arrays."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    from idestream_core.arrays import Flags, Floats, Ints

GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio


class Records(NamedTuple):
    rows: Ints
    times: Ints  # microseconds, or NO_TIME
    devices: Ints  # slots among the partition's devices; 0 without --by
    ordinals: Ints  # how many records of the same device came before
    values: Floats  # by record and feature; there may be no features
    # By record and model.
    ids: Ints  # the cluster, or the predicted class's code; negative where the model gave no answer
    outliers: Flags
    scores: Floats  # of a classifier: 1 for a mistake, 0 for a right answer, NaN without a label

    def take(self, index: Ints) -> Records:
        return Records._make(column.take(index, axis=0) for column in self)


def priorities(ordinals: Ints) -> Floats:
    """From 0 to 1. The records below any limit lie evenly, and fall in step with no cycle."""
    bits = (ordinals.view(np.uint64) * GOLDEN) >> np.uint64(11)
    return np.multiply(bits.view(np.int64), 2.0**-53, dtype=np.float64)


def evenly(ordinals: Ints, count: int) -> Ints:
    """The index, in order, of the `count` records of the lowest priorities, or of all if there are fewer."""
    if len(ordinals) <= count:
        return np.arange(len(ordinals))
    return np.sort(np.argpartition(priorities(ordinals), count)[:count])


def joined(pieces: Iterable[Records]) -> Records:
    return Records._make(np.concatenate(columns) for columns in zip(*pieces, strict=True))


def shared(old: Sequence[str], new: Sequence[str]) -> tuple[list[int], list[int]]:
    """Where the names that both have stand in each.

    >>> shared(["a", "b"], ["c", "a"])
    ([0], [1])
    """
    places = {name: at for at, name in enumerate(new)}
    kept = [at for at, name in enumerate(old) if name in places]
    return kept, [places[old[at]] for at in kept]
