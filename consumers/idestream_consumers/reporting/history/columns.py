"""The features of a stream, as its results describe them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from idestream_core.columns.vocabulary import value_name

if TYPE_CHECKING:
    from idestream_core.models.base import Vector
    from idestream_core.pipeline.result import Result


@dataclass(frozen=True)
class Columns:
    features: tuple[str, ...] = ()
    categories: dict[str, list[str]] = field(default_factory=dict)  # by feature, the value of each code
    vectors: tuple[Vector, ...] = ()

    @classmethod
    def of(cls, result: Result) -> Columns:
        """Its categories are in the order of the features."""
        categories = {name: result.categories[name] for name in result.features if name in result.categories}
        return cls(result.features, categories, result.vectors)

    def singles(self) -> list[int]:
        """The features that mean something alone, as the parts of a vector do not."""
        parts = {at for vector in self.vectors for at in range(vector.start, vector.stop)}
        return [at for at in range(len(self.features)) if at not in parts]

    def value(self, feature: str, code: float) -> str:
        return value_name(self.categories[feature], int(code))
