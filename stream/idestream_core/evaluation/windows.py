"""The protocol that all figures of a clusterer share: skip the start, then average over windows."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from idestream_core.arrays import Ints

SKIPPED = 2_000  # no model is judged before it has had a fair look at the stream
WINDOW = 1_000  # long enough to hold every common cluster, short enough for few to straddle a change


class WindowedFigures(ABC):
    """Averages the figures of each whole window. A stream too short for one is scored as a single window."""

    def __init__(self) -> None:
        self.seen = 0
        self.windows = 0
        self._held: list[tuple[NDArray[Any], Ints]] = []
        self._sums: defaultdict[str, float] = defaultdict(float)
        self._terms: Counter[str] = Counter()

    def add(self, values: NDArray[Any], clusters: Ints) -> None:
        """Take the next records' labels or features, and the clusters that they were given."""
        start = 0
        while start < len(clusters):
            window_end = SKIPPED + (self.windows + 1) * WINDOW
            stop = min(len(clusters), start + window_end - self.seen)
            self._held.append((values[start:stop], clusters[start:stop]))
            self.seen += stop - start
            start = stop
            if self.seen == window_end:
                self._score(*(part[-WINDOW:] for part in self._release()))
                self.windows += 1

    def finish(self) -> dict[str, float]:
        """End the stream. A figure that no window could give is left out."""
        if self._held:
            values, clusters = self._release()
            if self.windows:
                self._count_rest(values, clusters)
            elif (assigned := clusters >= 0).any():
                self._score(values[assigned], clusters[assigned])
        return {name: total / self._terms[name] for name, total in self._sums.items()}

    @abstractmethod
    def _measure(self, values: NDArray[Any], clusters: Ints) -> Mapping[str, float]: ...

    def _count_rest(self, values: NDArray[Any], clusters: Ints) -> None:  # noqa: B027
        """Take the records after the last whole window."""

    def _release(self) -> tuple[NDArray[Any], Ints]:
        values, clusters = zip(*self._held, strict=True)
        self._held = []
        return np.concatenate(values), np.concatenate(clusters)

    def _score(self, values: NDArray[Any], clusters: Ints) -> None:
        for name, figure in self._measure(values, clusters).items():
            self._sums[name] += figure
            self._terms[name] += 1
