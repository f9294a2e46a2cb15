"""Endless labelled streams of Gaussian clusters that change in known ways."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from idestream_core.arrays import Floats, Ints

PHASE = 5_000  # records between two changes
NOISE = -1  # the label of records that belong to no cluster
_REMEMBERED = 32  # a new centre avoids this many earlier ones, so that it is not taken for a return

Centres = dict[int, Floats]  # by label; every cluster has a standard deviation of 1


class Labelled(NamedTuple):
    x: Floats
    labels: Ints
    changes: list[int]  # the rows at which clusters come or go


def _places(rng: np.random.Generator, dims: int) -> Iterator[tuple[int, Floats]]:
    """Centres far enough apart for their clusters not to overlap."""
    apart = 7 + 2 * dims**0.5
    taken: deque[Floats] = deque(maxlen=_REMEMBERED)
    for label in itertools.count():
        for attempt in itertools.count():
            place = rng.normal(size=dims) * apart / dims**0.5 * (0.7 + attempt / 50)
            if all(np.linalg.norm(place - other) > apart for other in taken):
                break
        taken.append(place)
        yield label, place


def _steady(places: Iterator[tuple[int, Floats]]) -> Iterator[Centres]:
    return itertools.repeat(dict(itertools.islice(places, 4)))


def _births(places: Iterator[tuple[int, Floats]]) -> Iterator[Centres]:
    live = dict(itertools.islice(places, 3))
    for growing in itertools.cycle([True] * 3 + [False] * 3):
        yield live
        live = dict([*live.items(), next(places)] if growing else list(live.items())[1:])


def _jumps(places: Iterator[tuple[int, Floats]]) -> Iterator[Centres]:
    return (dict(itertools.islice(places, k)) for k in itertools.cycle([3, 6, 2, 5, 4]))


def _returns(places: Iterator[tuple[int, Floats]]) -> Iterator[Centres]:
    return itertools.cycle([dict(itertools.islice(places, k)) for k in (3, 4)])


KINDS: dict[str, Callable[[Iterator[tuple[int, Floats]]], Iterator[Centres]]] = {
    "steady": _steady,  # four clusters for ever
    "births": _births,  # one cluster is born or dies at each change; k goes from 3 to 6 and back
    "jumps": _jumps,  # all clusters are replaced at each change
    "returns": _returns,  # two sets of clusters take turns
}


def phases(
    kind: str = "births", dims: int = 10, seed: int = 0, phase: int = PHASE, noise: float = 0.0
) -> Iterator[tuple[Floats, Ints]]:
    """Yield the records and labels of one phase after another. The share `noise` is scattered evenly."""
    rng = np.random.default_rng(seed)
    for live in KINDS[kind](_places(rng, dims)):
        centres = np.array(list(live.values()))
        picks = rng.integers(len(live), size=phase)
        x, labels = centres[picks] + rng.normal(size=(phase, dims)), np.array(list(live))[picks]
        stray = np.flatnonzero(rng.random(phase) < noise)
        x[stray] = rng.uniform(centres.min(axis=0) - 4, centres.max(axis=0) + 4, (len(stray), dims))
        labels[stray] = NOISE
        yield x, labels


def generate(
    kind: str, size: int, dims: int = 10, seed: int = 0, phase: int = PHASE, noise: float = 0.0
) -> Labelled:
    """The first `size` records of `phases`.

    >>> stream = generate("births", 12_000, dims=2)
    >>> stream.x.shape, stream.changes, len(set(stream.labels))
    ((12000, 2), [5000, 10000], 5)
    """
    x, labels = np.empty((size, dims)), np.empty(size, np.int64)
    for start, part in zip(range(0, size, phase), phases(kind, dims, seed, phase, noise), strict=False):
        x[start : start + phase], labels[start : start + phase] = (array[: size - start] for array in part)
    return Labelled(x, labels, [] if kind == "steady" else list(range(phase, size, phase)))
