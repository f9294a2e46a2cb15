"""Whether the records of a cluster have truly become more or less common, or only its id has.

The cluster is replaced by the region that is nearest to its centre, which means the same on both sides.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from idestream_core.arrays import Floats, Ints
from idestream_core.drift.figures import compare_shares
from idestream_core.drift.robust import REACH, centred, filled, moments
from idestream_core.drift.sample import Sample

SIGNIFICANT = 3.5  # standard errors by which the region's share must move


class Group(NamedTuple):
    cluster: int  # its id, or -1 for the outliers
    sign: float  # of the change in its share
    size: float
    centre: Floats  # by number, in its own units, as is `deviation`
    deviation: Floats
    offsets: Floats  # by number: its centre less that of the other records, in their standard deviations
    rows: Ints  # of its records, on the side where it is common


def moved_group(before: Sample, after: Sample, series: int, sign: float, dispersion: float) -> Group | None:
    """`series` counts from the first of the clusters'. `dispersion` is how many records count as one."""
    (rich, poor), n = (after, before) if sign > 0 else (before, after), before.size
    ids, members = np.unique(rich.clusters, return_inverse=True)
    gains = np.bincount(members, rich.cluster_series == series) / rich.size
    gains -= (poor.clusters == ids[:, None]).mean(axis=1)
    chosen = int(gains.argmax())
    points = filled(centred(np.hstack([before.numbers, after.numbers]), 2 * REACH))
    points /= np.maximum(moments(points)[1, :, None], 1e-200)
    own, others = (points[:, n:], points[:, :n]) if sign > 0 else (points[:, :n], points[:, n:])
    membership = members == np.arange(len(ids))[:, None]
    centres = membership @ own.T / membership.sum(axis=1, keepdims=True)
    inside = ((centres * centres).sum(axis=1, keepdims=True) - 2 * centres @ points).argmin(axis=0) == chosen
    old, new = float(inside[:n].mean()), float(inside[n:].mean())
    size, score = compare_shares(old, new, n, after.size)
    if sign * (new - old) < gains[chosen] / 2 or score * score <= SIGNIFICANT**2 * dispersion:
        return None
    centre, deviation = moments(rich.numbers[:, membership[chosen]])[:2]
    return Group(
        int(ids[chosen]),
        sign,
        size,
        centre,
        deviation,
        centres[chosen] - others.mean(axis=1),
        rich.rows[membership[chosen]],
    )
