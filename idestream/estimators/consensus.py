from idestream.estimators.base import Names, StreamClusterer
from idestream.estimators.birch import Birch
from idestream_core.models.clustering.consensus.model import ConsensusModel, ConsensusParameters
from idestream_core.settings import FALSE_ALARMS

_DEFAULT = ConsensusParameters()


class Consensus(Birch):
    """The vote between BIRCH and mean shift (Lakshmi and others, 2024), on the leaves of one CF-tree.

    Leaves that both put together form the clusters, and the others join the nearest.

    Parameters
    ----------
    seed : int
        Fixes the model's random choices.
    scale : "auto" or "none"
        Whether features are brought to one scale, or used as they are.
    false_alarms : float
        `drift` events to expect in a million records of a stream that does not change.
    columns : list of names, optional
        Use just these fields, as `--features` does. By default ids, times and labels are left out.
    ignore : list of names, optional
        Leave these fields out too.
    max_leaves : int
        The most leaves in the tree, which bounds its memory.
    n_clusters : int, optional
        The number of clusters. By default it is found.
    half_life : float
        Records after which a record's weight has halved: at least 500, or 0 for no fading.
    trim : bool
        Whether records that are far from every cluster are kept from shaping one.
    criterion : "silhouette", "calinski_harabasz" or "elbow"
        What picks the number of clusters, unless `n_clusters` fixes it.
    quantile : float
        Mean shift's bandwidth is the distance within which a record finds this share of all records.
    members : "both", "birch" or "mean_shift"
        Who votes. One member alone shows what it would make of the leaves.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(3000, 2)) + rng.choice([0, 20, 40], size=(3000, 1))
    >>> model = Consensus()
    >>> model.learn_many(X)
    >>> sorted(round(centre[0], -1) + 0 for centre in model.centers.values())
    [0.0, 20.0, 40.0]
    """

    __module__ = "idestream"  # the name under which it is pickled
    model_type = ConsensusModel
    criterion: str
    quantile: float
    members: str

    def __init__(
        self,
        *,
        seed: int | None = 0,
        scale: str | bool = "auto",
        false_alarms: float = FALSE_ALARMS,
        columns: Names = None,
        ignore: Names = None,
        max_leaves: int = _DEFAULT.max_leaves,
        n_clusters: int | None = _DEFAULT.n_clusters,
        half_life: float = _DEFAULT.half_life,
        trim: bool = _DEFAULT.trim,
        criterion: str = _DEFAULT.criterion,
        quantile: float = _DEFAULT.quantile,
        members: str = _DEFAULT.members,
    ) -> None:
        StreamClusterer.__init__(
            self,
            seed=seed,
            scale=scale,
            false_alarms=false_alarms,
            columns=columns,
            ignore=ignore,
            max_leaves=max_leaves,
            n_clusters=n_clusters,
            half_life=half_life,
            trim=trim,
            criterion=criterion,
            quantile=quantile,
            members=members,
        )
