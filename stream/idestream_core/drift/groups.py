"""Whether the records of a cluster have truly become more or less common, or only its id has.

The cluster is replaced by the region that is nearest to its centre, which means the same on both sides.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from idestream_core.arrays import Floats, Ints
from idestream_core.drift.figures import share_size
from idestream_core.drift.robust import REACH, centred, filled, moments
from idestream_core.drift.sample import Sample

SIGNIFICANT = 3.0  # standard errors by which the region's share must move


class Group(NamedTuple):
    cluster: int  # its id, or -1 for the outliers
    sign: float  # of the change in its share
    size: float
    is_certain: bool  # or else more records must tell
    centre: Floats  # by number, in its own units, as is `deviation`
    deviation: Floats
    offsets: Floats  # by number: its centre less that of the other side, in standard deviations
    rows: Ints  # of its records, on the side where it is common


def moved_group(before: Sample, after: Sample, series: int, sign: float, dispersion: float) -> Group | None:
    """`series` counts from the first of the clusters'. `dispersion` is how many records count as one."""
    rich, poor = (after, before) if sign > 0 else (before, after)
    both = rich._replace(columns=np.hstack([rich.columns, poor.columns]))
    (ids, members), n = np.unique(both.clusters, return_inverse=True), rich.size
    membership = members == np.arange(len(ids))[:, None]
    gains = (membership[:, :n] & (rich.cluster_series == series)).mean(axis=1) - membership[:, n:].mean(
        axis=1
    )
    chosen = int(gains.argmax())
    if gains[chosen] <= 0:
        return None
    membership[chosen, n:] = False
    points = filled(centred(both.numbers, 2 * REACH))
    points /= np.maximum(moments(points)[1, :, None], 1e-200)
    centres = membership @ points.T / membership.sum(axis=1, keepdims=True)
    inside = ((centres * centres).sum(axis=1, keepdims=True) - 2 * centres @ points).argmin(axis=0) == chosen
    common, rare = float(inside[:n].mean()), float(inside[n:].mean())
    size, error = share_size(rare, common), math.sqrt(dispersion * (1 / n + 1 / poor.size))
    if common - rare < gains[chosen] / 2 or size < error:
        return None
    centre, deviation = moments(both.numbers[:, membership[chosen]])[:2]
    offsets, rows = centres[chosen] - points[:, n:].mean(axis=1), both.rows[membership[chosen]]
    return Group(int(ids[chosen]), sign, size, size > SIGNIFICANT * error, centre, deviation, offsets, rows)
