"""What a model reports about the stream. Events are output, never state."""

from typing import Any, Literal

import msgspec
from msgspec import UNSET, UnsetType

EventType = Literal[
    "warning",
    "drift",
    "recovered",
    "born",
    "split",
    "merged",
    "retired",
    "revived",
    "schema",
    "device",
    "reset",
    "settings",
]
Aspect = Literal["level", "spread", "stuck", "gaps", "link", "share", "distance"]


class FeatureChange(msgspec.Struct):
    """What a feature was before a drift and after it. `what` says what the two figures measure."""

    name: str
    before: float
    after: float
    what: Aspect = "level"
    value: str | None = None  # of a category, whose share moved
    code: int | UnsetType = UNSET  # that value as the models know it; the pipeline puts `value` in its place
    partner: str | None = None  # of a link: the feature with which this one is correlated


class Event(msgspec.Struct, omit_defaults=True):
    """Something that happened at record `row`. Fields that do not apply to its type are None."""

    type: EventType
    row: int
    model: str
    # Life events. `related` holds the parent of a split, or the cluster that a merged one went into.
    cluster: int | None = None
    related: list[int] | None = None
    # Drift. `cause` is "clusters" (new ones) or "levels" (shares or feature levels moved).
    cause: str | None = None
    start_row: int | None = None
    k_before: int | None = None
    k_after: int | None = None
    clusters: list[int] | None = None
    features: list[FeatureChange] | None = None  # largest change first
    size: float | None = None  # how far the change went; 1 is a shift by one standard deviation
    examples: list[int] | None = None  # rows that show the drift, or the newborn cluster
    description: str | None = None  # of a newborn cluster
    typical: dict[str, float | str] | None = None  # its centre, and each category's commonest value
    snapshot: Any = (
        None  # gives the model at a `born` or `split`; the pipeline puts `description` in its place
    )
    drift_row: int | None = None  # of `recovered`: the row of the drift that has ended
    # Schema, device and reset.
    field: str | None = None
    change: str | None = None
    # Set by the pipeline.
    device: str | None = None
    time: str | None = None
    start_time: str | None = None

    def to_dict(self) -> dict[str, Any]:
        fields: dict[str, Any] = msgspec.to_builtins(self)
        return fields
