"""The live clusters as an observer sees them."""

import numpy as np

from idestream_core.arrays import Floats, indices
from idestream_core.models.clustering.ide.mixture import CENTRE, LIVE, SCATTER, Mixture
from idestream_core.models.snapshot import ClusterView


def cluster_views(mixture: Mixture, units: Floats) -> tuple[ClusterView, ...]:
    """Each pools its live components by their weights. `units` has one for each number."""
    live = indices(mixture.table["status"] == LIVE)
    live = live[np.argsort(mixture.table["cluster"][live], kind="stable")]
    ids, starts, own = np.unique(mixture.table["cluster"][live], return_index=True, return_inverse=True)
    parts = mixture.table["weight"][live] + 1e-300
    weights = np.add.reduceat(parts, starts)

    def pooled(values: Floats) -> Floats:
        mean: Floats = np.add.reduceat((values.T * (parts / weights[own])).T, starts)
        return mean

    first, scatters = mixture.vectors[live[starts], CENTRE], mixture.vectors[live, SCATTER]
    offsets = mixture.vectors[live, CENTRE] - first[own]  # so that a lone component's centre stays exact
    shifts = pooled(offsets)
    spreads = np.sqrt(pooled(np.where(np.isinf(scatters), 0.0, scatters) + np.square(offsets - shifts[own])))
    radii = np.sqrt(np.square(spreads / np.where(units > 0, units, np.inf)).sum(axis=1))
    figures = (column.tolist() for column in (ids, weights, weights / weights.sum(), radii))
    if not mixture.surprises.shape[1]:
        return tuple(map(ClusterView, *figures, first + shifts, spreads))
    values = pooled(np.exp(-0.5 * mixture.surprises[live].astype(float)))
    centres = np.hstack([first + shifts, values.argmax(axis=2)])
    return tuple(
        map(ClusterView, *figures, centres, np.hstack([spreads, np.zeros(values.shape[:2])]), values)
    )
