"""What every clusterer has in common."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from idestream_core.arrays import Flags, Floats, Ints
from idestream_core.models.base import Inputs, Model

WARM_UP = 64  # records that a clusterer answers with -1; columns are chosen within as many
REASONS = 3  # features that are named for an outlier, at most


class Assignments(NamedTuple):
    cluster: Ints
    score: Floats  # rises with unusualness; 0 during the warm-up
    outlier: Flags
    # [record, rank]: a feature's index, or -1, and its expected value. Written for outliers only.
    evidence: Floats

    @classmethod
    def empty(cls, size: int) -> Assignments:
        evidence = np.empty((size, REASONS, 2))
        return cls(np.empty(size, np.int64), np.empty(size), np.empty(size, np.bool_), evidence)

    def part(self, span: slice) -> Assignments:
        return Assignments(self.cluster[span], self.score[span], self.outlier[span], self.evidence[span])


class Clusterer(Model):
    kind = "numbers"
    outputs: ClassVar[Mapping[str, str]] = {"cluster": "int64", "score": "float64", "outlier": "bool"}

    @abstractmethod
    def assign_span(
        self, x: Floats, rows: Ints, start: int, learnt: int, stop: int, out: Assignments
    ) -> None:
        """Fill `out` for each row of `x` from `start` to `stop`. Learn each before `learnt` once answered.

        `x` is C-ordered and writable. A value that is not finite is missing; no row lacks them all.
        `start <= learnt <= stop`. Slices in their place would cost more than a record does.
        """

    def assign(self, x: Floats, rows: Ints, learn: bool, out: Assignments) -> None:
        """`assign_span` on all rows, of which all or none are learnt."""
        self.assign_span(x, rows, 0, len(x) if learn else 0, len(x), out)

    @abstractmethod
    def settle(self) -> None:
        """Form clusters from what has been seen, however little. For the end of a short file."""

    @property
    @abstractmethod
    def next_id(self) -> int:
        """The least id never issued."""

    @abstractmethod
    def skip_ids(self, next_id: int) -> None:
        """Issue no new id below `next_id`, because another model has used them."""

    def continue_from(self, earlier: Self) -> None:
        """Take over from a model with other features or parameters. Features are matched by name."""
        self.skip_ids(earlier.next_id)

    def step(self, inputs: Inputs, learn: bool = True) -> Mapping[str, NDArray[Any]]:
        out = Assignments.empty(len(inputs.rows))
        values, rows = (
            np.ascontiguousarray(inputs.values, np.float64),
            np.ascontiguousarray(inputs.rows, np.int64),
        )
        self.assign(values, rows, learn, out)
        return out._asdict()
