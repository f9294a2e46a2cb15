"""A model as an observer sees it: copies only, so that looking changes nothing."""

from dataclasses import dataclass, field
from typing import Any

from idestream_core.arrays import Floats


@dataclass(frozen=True)
class ClusterView:
    """A live cluster. `centre` and `spread` are per feature, in the user's units."""

    id: int
    weight: float  # faded count of its records
    share: float
    radius: float  # root mean square distance to the centre, in scaled units
    centre: Floats
    spread: Floats  # standard deviations
    # [category, code]: each value's share. For a category, `centre` is its commonest code and `spread` is 0.
    values: Floats | None = None


@dataclass(frozen=True)
class Snapshot:
    features: tuple[str, ...] = ()
    units: Floats | None = None  # per feature, the length that the model counts as 1
    clusters: tuple[ClusterView, ...] = ()
    gauges: dict[str, float] = field(default_factory=dict)  # such as "entropy"; each becomes a metric
    counters: dict[str, float] = field(default_factory=dict)  # such as "searches"; they only rise
    grids: dict[str, Floats] = field(default_factory=dict)  # maps: "u_matrix", "hits", "sentiment", ...
    regions: list[dict[str, Any]] = field(default_factory=list)  # what parts of a map stand for, as JSON
    trace: tuple[tuple[float, float, float, float], ...] = ()  # latest (row, entropy, warning, alarm level)
