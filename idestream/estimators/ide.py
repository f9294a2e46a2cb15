from idestream.estimators.base import Names, StreamClusterer
from idestream_core.models.clustering.ide.model import IDEModel, IDEParameters
from idestream_core.settings import FALSE_ALARMS

_DEFAULT = IDEParameters()


class IDEStream(StreamClusterer):
    """IDE-Stream (Adepu, Gyani and Narsimha, 2019): finds the number of clusters, and reports drift.

    Each record updates the faded summary of its nearest cluster. When the entropy of the memberships
    rises, recent records are clustered again by differential evolution. A cluster keeps its id for life.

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
    window : int
        Recent records that a search can see.
    max_clusters : int
        The most clusters, live and dormant together.
    generations : int
        Rounds of differential evolution in each search.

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
    window: int
    max_clusters: int
    generations: int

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
        window: int = _DEFAULT.window,
        max_clusters: int = _DEFAULT.max_clusters,
        generations: int = _DEFAULT.generations,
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
        )
