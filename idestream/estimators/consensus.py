from idestream.estimators.birch import Birch
from idestream_core.models.clustering.consensus.model import ConsensusModel


class Consensus(Birch):
    """The vote between BIRCH and mean shift (Lakshmi and others, 2024), on the leaves of one CF-tree.

    Leaves that both put together form the clusters, and the others join the nearest. `criterion` picks k:
    "silhouette", "calinski_harabasz" or "elbow".

    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(3000, 2)) + rng.choice([0, 20, 40], size=(3000, 1))
    >>> model = Consensus()
    >>> model.learn_many(X)
    >>> sorted(round(centre[0], -1) + 0 for centre in model.centers.values())
    [0.0, 20.0, 40.0]
    """

    model_type = ConsensusModel
