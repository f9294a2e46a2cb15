"""The live clusters as an observer sees them."""

from typing import NamedTuple

import numpy as np

from idestream_core.arrays import Floats, Singles, indices
from idestream_core.models.base import Setup
from idestream_core.models.clustering.ide.mixture import CENTRE, LIVE, SCATTER, Mixture, Records
from idestream_core.models.snapshot import ClusterView, Snapshot


class Summaries(NamedTuple):
    """A copy of what the views are made from. It costs far less than they do."""

    table: Records
    moments: Floats  # component x (CENTRE, SCATTER) x number
    surprises: Singles
    variances: Floats  # of the whole stream

    @classmethod
    def of(cls, mixture: Mixture, variances: Floats) -> "Summaries":
        live = indices(mixture.table["status"] == LIVE)
        return cls(
            mixture.table.take(live), mixture.vectors[live, : SCATTER + 1], mixture.surprises[live], variances
        )

    def snapshot(self, setup: Setup) -> Snapshot:
        variances = np.where(np.isinf(self.variances), 0.0, self.variances)
        if not setup.scale:
            variances[:] = variances.sum() / max(len(variances), 1)
        units = np.sqrt(variances)
        return Snapshot(setup.features, np.append(units, np.ones(setup.categories)), _views(self, units))


def _views(summaries: Summaries, units: Floats) -> tuple[ClusterView, ...]:
    """Each pools its components by their weights."""
    table, moments, surprises, _ = summaries
    live = np.argsort(table["cluster"], kind="stable")
    ids, starts, own = np.unique(table["cluster"][live], return_index=True, return_inverse=True)
    parts = table["weight"][live] + 1e-300
    weights = np.add.reduceat(parts, starts)

    def pooled(values: Floats) -> Floats:
        mean: Floats = np.add.reduceat((values.T * (parts / weights[own])).T, starts)
        return mean

    first, scatters = moments[live[starts], CENTRE], moments[live, SCATTER]
    offsets = moments[live, CENTRE] - first[own]  # so that a lone component's centre stays exact
    shifts = pooled(offsets)
    spreads = np.sqrt(pooled(np.where(np.isinf(scatters), 0.0, scatters) + np.square(offsets - shifts[own])))
    radii = np.sqrt(np.square(spreads / np.where(units > 0, units, np.inf)).sum(axis=1))
    figures = (column.tolist() for column in (ids, weights, weights / weights.sum(), radii))
    if not surprises.shape[1]:
        return tuple(map(ClusterView, *figures, first + shifts, spreads))
    values = pooled(np.exp(-0.5 * surprises[live].astype(float)))
    centres = np.hstack([first + shifts, values.argmax(axis=2)])
    return tuple(
        map(ClusterView, *figures, centres, np.hstack([spreads, np.zeros(values.shape[:2])]), values)
    )
