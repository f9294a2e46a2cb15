from idestream.estimators.base import Names, StreamClusterer
from idestream_core.models.clustering.ide.model import IDEModel, IDEParameters
from idestream_core.settings import FALSE_ALARMS

_DEFAULT = IDEParameters()


class IDEStream(StreamClusterer):
    """IDE-Stream (Adepu, Gyani and Narsimha, 2019): finds the number of clusters, and reports drift.

    A cluster is one or more Gaussians with no valley of density between them. When the entropy of the
    records' memberships rises, the recent ones are searched for new clusters. An id lasts for life.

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
    alarm : float
        How far the entropy must pile up above its usual level before a search. Less searches sooner.
    fade : float
        Records after which a record's weight has faded to 1/e: the paper's v.
    window : int, optional
        Records that a search can see. By default 4,096, and up to 16,384 with few features.
    max_clusters : int
        The most clusters, live and dormant together.
    generations : int
        Rounds of differential evolution in each search.
    n_clusters : int, optional
        The number of clusters, if you know it or the data has no gaps. By default it is found.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(3000, 2)) + rng.choice([0, 20], size=(3000, 1))
    >>> model = IDEStream()
    >>> ids = model.predict_then_learn(X)
    >>> sorted(round(centre[0], -1) + 0 for centre in model.centers.values())
    [0.0, 20.0]
    """

    __module__ = "idestream"  # the name under which it is pickled
    model_type = IDEModel
    alarm: float
    fade: float
    window: int | None
    max_clusters: int
    generations: int
    n_clusters: int | None

    def __init__(
        self,
        *,
        seed: int | None = 0,
        scale: str | bool = "auto",
        false_alarms: float = FALSE_ALARMS,
        columns: Names = None,
        ignore: Names = None,
        alarm: float = _DEFAULT.alarm,
        fade: float = _DEFAULT.fade,
        window: int | None = _DEFAULT.window,
        max_clusters: int = _DEFAULT.max_clusters,
        generations: int = _DEFAULT.generations,
        n_clusters: int | None = _DEFAULT.n_clusters,
    ) -> None:
        super().__init__(
            seed=seed,
            scale=scale,
            false_alarms=false_alarms,
            columns=columns,
            ignore=ignore,
            alarm=alarm,
            fade=fade,
            window=window,
            max_clusters=max_clusters,
            generations=generations,
            n_clusters=n_clusters,
        )
