"""Reads the pickles of release 0.1.0, which name modules that no longer exist."""

from __future__ import annotations

import pickle
from collections.abc import Hashable
from types import SimpleNamespace
from typing import IO, Any, NamedTuple

from idestream_core.data.state import State, loads
from idestream_core.migration.model_set import upgrade_parameters, upgrade_set
from idestream_core.migration.old_model import OldModel
from idestream_core.models.base import Setup
from idestream_core.models.events import Event, FeatureChange

# An event was pickled as a tuple, in this order.
_EVENT_FIELDS = (
    *("type", "row", "model", "cluster", "related", "cause", "start_row", "k_before", "k_after", "clusters"),
    *("features", "size", "field", "change", "device", "time", "start_time"),
)
_BIRCH = ("max_leaves", "n_clusters", "half_life", "trim")
_PARAMETERS = {
    "ide": ("alarm", "fade", "window", "max_clusters", "generations"),
    "birch": _BIRCH,
    "consensus": (*_BIRCH, "criterion", "quantile", "members"),
    "som": ("height", "width", "radius", "settling", "memory"),
}
_COMMON = ("seed", "scale", "features", "rows", "missing", "unknown", "_parameters", "_opening", "_model")


def unpickle(file: IO[bytes]) -> Any:
    """`pickle.load` for a file that holds estimators of release 0.1.0, alone or inside other objects.

    Like any pickle, the file can run code: open only those that you trust.
    """
    return _Unpickler(file).load()


class _OldParameters:
    def __init__(self, *values: Any) -> None:
        self.values = values


def _event(*values: Any) -> Event:
    return Event(**dict(zip(_EVENT_FIELDS, values, strict=True)))


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.startswith("stream.clustering.") and name.endswith("Parameters"):
            return _OldParameters
        moved = {
            ("stream.events", "Event"): _event,
            ("stream.events", "FeatureChange"): FeatureChange,
            ("idestream.estimators.fields", "Opening"): SimpleNamespace,
        }
        return moved.get((module, name)) or super().find_class(module, name)


class OldEstimator(NamedTuple):
    arguments: dict[str, Any]  # of today's __init__
    rows: int
    missing: int
    unknown: int
    held: list[tuple[int, dict[Hashable, float]]]  # in the warm-up: rows and records, with NaN for text
    text: frozenset[Hashable]  # fields that are known, but are no features
    features: tuple[Hashable, ...]  # as first seen
    state: State | None  # for `ModelSet.set_state`; None in the warm-up
    events: list[Event]  # that were not yet popped
    attributes: dict[str, Any]  # any others, such as the map's `labelled`


def read_old(model: str, saved: dict[str, Any], order: tuple[Hashable, ...]) -> OldEstimator:
    """`order` is that in which the model holds the features."""
    parameters = dict(zip(_PARAMETERS[model], saved["_parameters"].values, strict=True))
    opening, state, events = saved["_opening"], None, []
    text = frozenset(name for name, votes in opening._votes.items() if votes < 0)
    if saved["_model"] is not None:
        data, events, fields = saved["_model"]
        text = fields.difference(order)
        setup = Setup(tuple(map(str, order)), saved["seed"], saved["scale"] in ("auto", True))
        state = upgrade_set([OldModel(model, loads(data), parameters, setup)])
    return OldEstimator(
        {"seed": saved["seed"], "scale": saved["scale"], **upgrade_parameters(model, parameters)},
        saved["rows"],
        saved["missing"],
        saved["unknown"],
        list(zip(opening.rows, opening.records, strict=True)),
        text,
        saved["features"],
        state,
        events,
        {name: value for name, value in saved.items() if name not in (*_COMMON, *parameters)},
    )
