"""Format 1 of `ide`, `birch` and `consensus`. Each keeps its clusters' ids, places and weights.

A cluster becomes one component without factors. The window starts empty, so no search changes a cluster
before enough new records have come.
"""

import math
from typing import Any, NamedTuple, cast

import numpy as np

from idestream_core.arrays import Flags, Floats, Ints
from idestream_core.data.state import State
from idestream_core.migration.old_model import OldModel
from idestream_core.models.clustering.base import WARM_UP
from idestream_core.models.clustering.birch import loop as birch_loop
from idestream_core.models.clustering.birch.tree import LEAF
from idestream_core.models.clustering.frame import UNIT, to_raw
from idestream_core.models.clustering.ide.fitting import LEAST_DEVIATION
from idestream_core.models.clustering.ide.lifecycle import Naming
from idestream_core.models.clustering.ide.mixture import CENTRE, DORMANT, LIVE, SCATTER, Mixture
from idestream_core.models.clustering.ide.model import IDEModel
from idestream_core.models.clustering.ide.revision import NEVER
from idestream_core.models.clustering.ide.window import Window
from idestream_core.models.registry import model_class

NAMES = ("ide", "birch", "consensus")
_OLD_DEFAULTS = {"window": 1024, "max_clusters": 100}  # of `ide`
_OLD_LIVE, _OLD_CENTRE, _OLD_VARIANCE = 1, 0, 2


class _Clusters(NamedTuple):
    ids: Ints
    is_live: Flags
    weights: Floats
    centres: Floats
    variances: Floats


def upgrade_parameters(name: str, parameters: dict[str, Any]) -> dict[str, Any]:
    """A parameter that was at its default gets today's."""
    return {key: value for key, value in parameters.items() if _OLD_DEFAULTS.get(key, ...) != value}


def upgrade_state(old: OldModel) -> State:
    """What today's model takes in `set_state`."""
    cls = model_class(old.name)
    parameters = cls.check_parameters(upgrade_parameters(old.name, old.parameters))
    model = cast(IDEModel, cls(parameters, old.setup))
    return (_upgrade_ide if old.name == "ide" else _upgrade_birch)(old.state, model)


def _upgrade_ide(state: State, model: IDEModel) -> State:
    memory = state["memory"]
    clock, table, vectors = memory["clock"][0], memory["clusters"], memory["vectors"]
    model.skip_ids(state["next_id"])
    if state["opening"] is not None:
        return _warming_up(model, state["opening"][: clock["seen"]], memory["rows"])
    used = table["status"] > 0
    table, vectors = table[used], vectors[used]
    centres, variances = vectors[:, _OLD_CENTRE], vectors[:, _OLD_VARIANCE].copy()
    variances[:, np.isnan(memory["origin"])] = np.inf
    clusters = _Clusters(table["id"], table["status"] == _OLD_LIVE, table["weight"], centres, variances)
    _restore(model, clusters, int(clock["seen"]), table["patience"])
    assert model.memory is not None
    for name in ("searches", "alarms", "silhouette"):
        model.memory.clock[name] = clock[name]
    return model.get_state()


def _upgrade_birch(state: State, model: IDEModel) -> State:
    roster, frame, width = state["roster"], state["frame"], len(model.setup.features)
    model.skip_ids(roster["next_id"])
    if state["held"] is not None:
        return _warming_up(model, state["held"], np.arange(1 - len(state["held"]), 1) + state["counts"][0])
    live, dormant = roster["table"], roster["dormant"]
    clusters = _Clusters(
        np.append(live["id"], np.array(dormant["ids"], np.int64)),
        np.arange(len(live) + len(dormant["ids"])) < len(live),
        np.append(live["weight"], np.zeros(len(dormant["ids"]))),
        np.vstack([to_raw(frame, roster["moments"][:, 0]), dormant["shapes"][:, 0]]),
        np.vstack([roster["moments"][:, 1, :width] * frame[UNIT] ** 2, dormant["shapes"][:, 1] ** 2]),
    )
    _restore(model, clusters, int(state["head"]["seen"][0]), np.ones(len(clusters.ids)))
    head, leaves = np.zeros(1, birch_loop.HEAD), np.zeros(len(state["tree"]["leaves"]), LEAF)
    for name in ("separately", "fading", "max_leaves", "seen"):
        head[name] = state["head"][name]
    for name in ("weight", "visited"):
        leaves[name] = state["tree"]["leaves"][name]
    tree = {"head": head, "scale": state["scale"], "frame": frame, "tree": state["tree"] | {"leaves": leaves}}
    return model.get_state() | tree


def _warming_up(model: IDEModel, records: Floats, rows: Ints) -> State:
    return model.get_state() | {"opening": records, "opening_rows": rows[: len(records)]}


def _restore(model: IDEModel, clusters: _Clusters, seen: int, patience: Floats) -> None:
    width = len(model.setup.features)
    mixture = Mixture.empty(width, 0).resized(len(clusters.ids))
    table = mixture.table
    table["cluster"], table["status"] = clusters.ids, np.where(clusters.is_live, LIVE, DORMANT)
    table["weight"] = table["total"] = clusters.weights
    table["fitted"] = table["count"] = np.maximum(clusters.weights, WARM_UP)
    table["usual"], table["deviation"] = math.sqrt(width - 0.4), LEAST_DEVIATION  # as of a Gaussian
    table["due"], table["last"], table["moved"], table["patience"] = np.inf, seen, NEVER, patience
    mixture.vectors[:, CENTRE], mixture.vectors[:, SCATTER] = (
        np.nan_to_num(clusters.centres),
        clusters.variances,
    )
    memory = model.begin(mixture, Window.empty(model.window_size, np.full((WARM_UP, width), np.nan)), seen, 0)
    memory.clock["review_at"] = seen + model.window_size
    model.conclude(memory, Naming(mixture), {}, 0)
