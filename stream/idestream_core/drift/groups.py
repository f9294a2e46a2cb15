"""Whether the records of a cluster have truly become more or less common, or only its id has.

The cluster is replaced by the region around its records, which means the same on both sides.
"""

from __future__ import annotations

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from idestream_core.arrays import Floats, Ints
from idestream_core.drift.figures import share_size
from idestream_core.drift.robust import POLLED, REACH, centred, means, moments
from idestream_core.drift.sample import Sample

SMALL = 0.2  # of a cluster's records: those that may follow one another
COVERED = 0.75  # of a cluster's records, that its region takes in
LIKELY, SIGNIFICANT = 2.0, 3.0  # standard errors by which the region's share must move: held, and counted


class Group(NamedTuple):
    cluster: int  # its id, or -1 for the outliers
    sign: float  # of the change in its share
    size: float
    is_certain: bool  # or else more records must tell
    centre: Floats  # by number, in its own units, as is `deviation`
    deviation: Floats
    offsets: Floats  # by number: its centre less that of the other side, in standard deviations
    rows: Ints  # of its records, on the side where it is common


def is_a_stay(side: Sample, series: int) -> bool:
    """Whether the records of a cluster's series follow one another, as those of a large one or of runs do.

    In a stream that wanders, such a cluster is only where the stream has been, which its levels tell.
    """
    ages = side.ages[side.cluster_series == series]
    return bool(np.count_nonzero(ages[1:] == ages[:-1] + 1) > SMALL * len(ages))


def moved_group(before: Sample, after: Sample, series: int, change: float, dispersion: float) -> Group | None:
    """`series` counts from the first of the clusters', and `change` is that in its share of all the records.

    `dispersion` is how many records count as one.
    """
    rich, poor = (after, before) if change > 0 else (before, after)
    own, others = (
        Counter(rich.clusters[rich.cluster_series == series].tolist()),
        Counter(poor.clusters.tolist()),
    )
    gains = {cluster: own[cluster] / rich.size - others[cluster] / poor.size for cluster in sorted(own)}
    cluster, n = max(gains, key=gains.__getitem__, default=0), rich.size
    if own[cluster] < 2 or gains[cluster] <= 0:
        return None
    members = (rich.clusters == cluster).nonzero()[0]
    points = centred(np.hstack([rich.numbers, poor.numbers]), 2 * REACH, gap=0.0)
    points /= np.maximum(moments(points)[1, :, None], 1e-200)
    polled = members[:: -(-len(members) // POLLED)]
    nearest = squares_to_nearest(points, polled)
    inside = nearest <= np.sort(nearest[members])[int(COVERED * len(members))] + 1e-9
    common, rare = np.count_nonzero(inside[:n]) / n, np.count_nonzero(inside[n:]) / poor.size
    size, error = share_size(rare, common), math.sqrt(dispersion * (1 / n + 1 / poor.size))
    if common - rare < gains[cluster] / 2 or size < LIKELY * error:
        return None
    score = size / error
    if rare == 0:  # few of a small new cluster's records may be held, but the windows have counted them all
        counted = share_size(0.0, min(abs(change), 3 * common, 1.0))
        score = max(score, counted / math.sqrt(dispersion * (1 / rich.span + 1 / poor.size)))
    centre, deviation = moments(rich.numbers[:, members])[:2]
    offsets = means(points[:, members]) - means(points[:, n:])
    sign = math.copysign(1.0, change)
    return Group(cluster, sign, size, score > SIGNIFICANT, centre, deviation, offsets, rich.rows[members])


def squares_to_nearest(points: Floats, chosen: Ints) -> Floats:
    """Each of the columns' squared distance to the nearest of the `chosen` columns, other than itself."""
    lengths = (points * points).sum(axis=0)
    squares = lengths[chosen, None] - 2 * points[:, chosen].T @ points
    squares[np.arange(len(chosen)), chosen] = np.inf
    nearest: Floats = squares.min(axis=0) + lengths
    return nearest
