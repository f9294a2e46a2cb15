"""The consensus of BIRCH and mean shift (Lakshmi and others, 2024), made to stream."""

from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from idestream_core.jit.kernels import kernel
from idestream_core.models.base import Setup
from idestream_core.models.clustering.birch.model import BirchModel, BirchParameters
from idestream_core.models.clustering.consensus.cells import LEAST_SIZE, Cells
from idestream_core.models.clustering.consensus.mean_shift import mean_shift
from idestream_core.models.clustering.consensus.vote import Criterion, vote
from idestream_core.models.clustering.ide.window import Sample
from idestream_core.models.clustering.search import Finding, Search
from idestream_core.models.clustering.search.cells import k_means
from idestream_core.models.clustering.search.gaussians import summarise

FEW_DIMENSIONS = 3

_k_means, _summarise = kernel(k_means), kernel(summarise)


class ConsensusParameters(BirchParameters, frozen=True):
    """`criterion` picks k unless `n_clusters` fixes it.

    Mean shift's bandwidth is the distance within which a record finds the share `quantile` of all records.
    `members` other than "both" shows what one member would make of the leaves alone.
    """

    criterion: Criterion = "silhouette"
    quantile: Annotated[float, Meta(gt=0, lt=1)] = 0.3
    members: Literal["both", "birch", "mean_shift"] = "both"


class ConsensusModel(BirchModel):
    """BIRCH's tree, ids and schedule, with a vote at the end of each search."""

    name = "consensus"
    parameter_type = ConsensusParameters
    parameters: ConsensusParameters

    def __init__(self, parameters: ConsensusParameters, setup: Setup) -> None:
        super().__init__(parameters, setup)
        self.is_whole = True

    def _find(self, search: Search, sample: Sample) -> Finding:
        parameters, by_birch, count = self.parameters, super()._find(search, sample), 2**16
        # No criterion can score one cluster. In few dimensions a valley would have shown, and mean shift's
        # further peaks are chance.
        if by_birch.k == 1 and len(search.points.columns) <= FEW_DIMENSIONS and parameters.members == "both":
            return by_birch
        blur = self.tuning.grain + self.tuning.sparseness / len(sample.values)
        if search.points.rows.std(axis=0).max() < 2 * blur:  # identical records, and the blur
            return by_birch
        groups = by_birch.point_groups()
        pairs, labels = np.unique(
            count * groups + _k_means(search.points, self.tuning, self.rng), return_inverse=True
        )
        sizes, means, scatters, *_ = _summarise(search.points, labels.astype(np.int32), search.clusters)
        centres = means[:, : len(search.points.columns)].astype(np.float64)
        cells, votes = Cells(sizes, centres, scatters.trace(axis1=1, axis2=2) / sizes), pairs // count
        if parameters.members == "mean_shift":
            votes = mean_shift(cells, parameters.quantile)
        elif parameters.members == "both":
            by_mean_shift = mean_shift(cells, parameters.quantile)
            votes = vote(cells, votes, by_mean_shift, parameters.n_clusters, parameters.criterion)
        # A cluster keeps BIRCH's components, as far as they are in it, so that its border keeps its shape.
        pairs, labels, members = np.unique(
            count * votes[labels] + by_birch.labels + 1, return_inverse=True, return_counts=True
        )
        is_large = members >= min(LEAST_SIZE, members.max())
        voted = Finding(labels.astype(np.int32), np.where(is_large, pairs // count, -1), by_birch.silhouette)
        return voted if voted.k >= (parameters.n_clusters or 1) else by_birch
