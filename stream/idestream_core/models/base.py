"""What the pipeline asks of a model.

Every model keeps three invariants. Its results depend on the records and the seed alone, never on
batching, the clock or observers. Its state is arrays and JSON. Its memory and work per record are bounded.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Protocol

import msgspec

from idestream_core.errors import SettingError
from idestream_core.settings import FALSE_ALARMS

if TYPE_CHECKING:
    import pyarrow as pa
    from numpy.typing import NDArray

    from idestream_core.arrays import Ints
    from idestream_core.data.batch import Fault
    from idestream_core.data.state import State
    from idestream_core.models.events import Event
    from idestream_core.models.snapshot import Snapshot

InputKind = Literal["numbers", "mail", "text", "image"]
KEPT_EVENTS = 10_000  # a caller who never collects events must not run out of memory
CODES = 64  # values that a category can have; the last stands for all that found no room


class Parameters(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Base of a model's `--set` parameters. Give each a default, and its range with `msgspec.Meta`."""


class Vector(NamedTuple):
    """A field such as an embedding, which is the features from `start` to before `stop`."""

    name: str
    start: int
    stop: int


class Setup(NamedTuple):
    """What a run decides for all its models."""

    features: tuple[str, ...] = ()
    seed: int = 0
    scale: bool = True
    categories: int = 0  # the last so many features are categories, whose values are codes below CODES
    vectors: tuple[Vector, ...] = ()
    false_alarms: float = FALSE_ALARMS

    @property
    def numbers(self) -> int:
        """How many features come before the categories."""
        return len(self.features) - self.categories


class Inputs(NamedTuple):
    """Usable records only, in order."""

    values: NDArray[Any]  # numbers: C-ordered float64 rows, NaN where missing; else from the encoder
    rows: Ints  # each record's `row`, with which events are dated
    labels: list[str | None] | None = None  # never given to a clusterer


class Encoded(NamedTuple):
    values: NDArray[Any]  # one entry per row of the table; those at fault are ignored
    faults: Mapping[int, Fault]


class Encoder(Protocol):
    """The stateless step from a table to a classifier's values, such as parsing mail or embedding images."""

    passed: tuple[str, ...]  # columns that name a record; those present are copied to its output

    def encode(self, table: pa.Table) -> Encoded: ...


class Model(ABC):
    name: ClassVar[str]
    kind: ClassVar[InputKind]
    parameter_type: ClassVar[type[Parameters]]
    outputs: ClassVar[Mapping[str, str]]  # column -> Arrow type name, such as "int64" or "string"

    def __init__(self, parameters: Parameters, setup: Setup) -> None:
        self.setup = setup
        self.events: deque[Event] = deque(maxlen=KEPT_EVENTS)

    @classmethod
    def check_parameters(cls, values: Mapping[str, object]) -> Parameters:
        """Convert values, typed or as text, to this model's parameters."""
        try:
            return msgspec.convert(values, cls.parameter_type, strict=False)
        except msgspec.ValidationError as error:
            known = ", ".join(cls.parameter_type.__struct_fields__)
            raise SettingError(f"{cls.name}: {error}. Its parameters are {known}") from None

    @classmethod
    def encoder(cls, parameters: Parameters, setup: Setup) -> Encoder:
        """Models of numbers have none: the pipeline's column stage serves them all."""
        raise NotImplementedError(f"{cls.name} takes numbers")

    @abstractmethod
    def step(self, inputs: Inputs, learn: bool = True) -> Mapping[str, NDArray[Any]]:
        """For each record in turn, make its outputs and then learn from it."""

    @abstractmethod
    def snapshot(self) -> Snapshot: ...

    @abstractmethod
    def get_state(self) -> State:
        """All that was learnt. It may share arrays with the model, so serialise it before the next step."""

    @abstractmethod
    def set_state(self, state: State) -> None:
        """Continue from `get_state` of a model with the same parameters and setup."""

    def pop_events(self) -> list[Event]:
        events = list(self.events)
        self.events.clear()
        return events
