from idestream.estimators.base import StreamClusterer
from idestream_core.models.clustering.ide import IDEModel


class IDEStream(StreamClusterer):
    """IDE-Stream (Adepu, Gyani and Narsimha, 2019): finds the number of clusters, and reports drift.

    Each record updates the faded summary of its nearest cluster. When the entropy of the memberships
    rises, recent records are clustered again by differential evolution. A cluster keeps its id for life.

    `seed` fixes the search. `scale="none"` uses the features as they are. The other parameters are
    described in `model_type.parameter_type`; none needs setting.

    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(3000, 2)) + rng.choice([0, 20], size=(3000, 1))
    >>> model = IDEStream()
    >>> ids = model.predict_then_learn(X)
    >>> sorted(round(centre[0], -1) + 0 for centre in model.centers.values())
    [0.0, 20.0]
    """

    model_type = IDEModel
