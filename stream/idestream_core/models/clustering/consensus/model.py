"""The consensus of BIRCH and mean shift (Lakshmi and others, 2024), made to stream."""

from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from idestream_core.arrays import Flags, Ints
from idestream_core.models.clustering.birch.grouping import Leaves, partition
from idestream_core.models.clustering.birch.model import BirchModel, BirchParameters
from idestream_core.models.clustering.consensus.mean_shift import mean_shift
from idestream_core.models.clustering.consensus.vote import Criterion, vote


class ConsensusParameters(BirchParameters, frozen=True):
    """`criterion` picks k unless `n_clusters` fixes it.

    Mean shift's bandwidth is the distance within which a record finds the share `quantile` of all records.
    `members` other than "both" shows what one member would make of the leaves alone.
    """

    criterion: Criterion = "silhouette"
    quantile: Annotated[float, Meta(gt=0, lt=1)] = 0.3
    members: Literal["both", "birch", "mean_shift"] = "both"


class ConsensusModel(BirchModel):
    """BIRCH's tree, ids and timing, with a vote in the place of each search."""

    name = "consensus"
    parameter_type = ConsensusParameters
    parameters: ConsensusParameters

    def _group(self, leaves: Leaves, suspects: Flags) -> tuple[Ints, Flags]:
        return self._vote(leaves), np.ones_like(suspects)

    def _vote(self, leaves: Leaves) -> Ints:
        parameters = self.parameters
        if parameters.members == "mean_shift":
            return mean_shift(leaves, parameters.quantile)
        by_birch = partition(leaves, parameters.n_clusters, self._rng, eager=True)
        if parameters.members == "birch":
            return by_birch
        by_mean_shift = mean_shift(leaves, parameters.quantile)
        return vote(leaves, by_birch, by_mean_shift, parameters.n_clusters, parameters.criterion)
