"""Small groups of a search's points, on which the members vote."""

from typing import NamedTuple

import numpy as np

from idestream_core.arrays import Floats

LEAST_SIZE = 10  # records in a cluster


class Cells(NamedTuple):
    weights: Floats
    means: Floats
    scatters: Floats  # mean squared distances from the means


def squared_distances(first: Floats, second: Floats) -> Floats:
    squares: Floats = np.square(first[:, None] - second).sum(axis=2)
    return squares
