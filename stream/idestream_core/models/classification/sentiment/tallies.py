"""The commonest names at each node, in bounded memory, by Metwally's space-saving counts."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from idestream_core.arrays import Floats
from idestream_core.jit.kernels import helper
from idestream_core.models.classification.features.stems import Text

PLACES = 8  # names that a node keeps
NAME_BYTES = 48


class Tallies(NamedTuple):
    names: Text  # node x place x byte, padded with zeros
    counts: Floats
    inherited: Floats  # the part of each count that came from the name it replaced

    @classmethod
    def empty(cls, nodes: int) -> "Tallies":
        return cls(np.zeros((nodes, PLACES, NAME_BYTES), np.uint8), *np.zeros((2, nodes, PLACES)))

    def leading(self, nodes: NDArray[np.intp], most: int) -> list[str]:
        names = self.names[nodes].view(f"S{NAME_BYTES}").ravel().tolist()
        totals: dict[bytes, float] = defaultdict(float)
        for name, count in zip(names, (self.counts - self.inherited)[nodes].ravel().tolist(), strict=True):
            totals[name] += count
        ranked = sorted(totals, key=lambda name: -totals[name])[:most]
        return [name.decode(errors="ignore") for name in ranked if totals[name] > 0]


@helper
def tally(tallies: Tallies, node: int, name: Text) -> None:
    """Count a name that is padded to `NAME_BYTES`."""
    names, counts = tallies.names[node], tallies.counts[node]
    rarest = 0
    for place in range(PLACES):
        differences = 0
        for i in range(NAME_BYTES):
            differences += names[place, i] != name[i]
        if not differences:
            counts[place] += 1
            return
        rarest = place if counts[place] < counts[rarest] else rarest
    for i in range(NAME_BYTES):
        names[rarest, i] = name[i]
    tallies.inherited[node, rarest] = counts[rarest]
    counts[rarest] += 1


@helper
def fade(tallies: Tallies, factor: float) -> None:
    for node in range(len(tallies.counts)):
        for place in range(PLACES):
            tallies.counts[node, place] *= factor
            tallies.inherited[node, place] *= factor
