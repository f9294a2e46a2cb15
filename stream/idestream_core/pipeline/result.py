"""What a pipeline makes of one batch."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pyarrow as pa

    from idestream_core.arrays import Floats, Ints
    from idestream_core.data.batch import Fault
    from idestream_core.models.base import Vector
    from idestream_core.models.events import Event


@dataclass(frozen=True, slots=True)
class Reject:
    row: int
    index: int  # in the batch
    position: int | None  # line or offset
    fault: Fault


@dataclass(frozen=True)
class Result:
    """`outputs` has a line per accepted record and model, by `row` and then in the order of the models.

    Its columns are `row`, `model`, the models' own, and then those of `label`, `time`, `device`
    and the kept columns that apply. A clusterer's end with `reason`.
    """

    size: int  # records in the batch, rejected ones included
    outputs: pa.Table
    accepted: Ints  # index in the batch of each accepted record
    events: list[Event]
    rejects: list[Reject]
    features: tuple[str, ...] = ()
    values: Floats | None = None  # the accepted records' features, where they are numbers and chosen
    missing: int = 0  # gaps among those values
    unknown: int = 0  # values in fields that the choice of columns has not seen
    times: Ints | None = None  # if they have any: the accepted records' microseconds since 1970, or NO_TIME
    categories: dict[str, list[str]] = field(default_factory=dict)  # by feature, the value of each code
    vectors: tuple[Vector, ...] = ()
