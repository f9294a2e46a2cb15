"""Choose the features from a sample of records."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

import msgspec
import numpy as np

from idestream_core.arrays import Flags, Floats
from idestream_core.columns import roles
from idestream_core.columns.review import LEAST_SHARE, ColumnReview, next_review
from idestream_core.columns.rules import (
    CATEGORY,
    FEATURES,
    NUMBER,
    OTHER_KIND,
    VECTOR,
    Cell,
    Cells,
    Rules,
    numbers_among,
    place_among,
    vector_length,
)
from idestream_core.columns.vocabulary import Vocabulary
from idestream_core.models.base import Setup, Vector


class Choice(msgspec.Struct):
    """The columns that models learn from. A model's features are the numbers, the vectors' parts and the
    categories, in that order.
    """

    numbers: tuple[str, ...] = ()
    vectors: dict[str, int] = {}  # by column, its length
    categories: dict[str, Vocabulary] = {}
    left_out: dict[str, str] = {}  # by column, why
    missing: tuple[str, ...] = ()  # placeholders
    reviews: dict[str, ColumnReview] = {}

    @property
    def measured(self) -> tuple[str, ...]:
        return (*self.numbers, *self.vectors)

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.numbers, *self.vectors, *self.categories)

    @property
    def features(self) -> tuple[str, ...]:
        parts = (f"{name}[{at}]" for name, length in self.vectors.items() for at in range(length))
        return (*self.numbers, *parts, *self.categories)

    @property
    def values(self) -> dict[str, list[str]]:
        """By category, the value of each code."""
        return {name: list(vocabulary.values) for name, vocabulary in self.categories.items()}

    def setup(self, base: Setup) -> Setup:
        vectors, stop = [], len(self.numbers)
        for name, length in self.vectors.items():
            vectors.append(Vector(name, stop, stop := stop + length))
        return base._replace(features=self.features, categories=len(self.categories), vectors=tuple(vectors))

    def role(self, name: str) -> str | None:
        groups: tuple[Collection[str], ...] = (self.numbers, self.vectors, self.categories)
        for role, names in zip(FEATURES, groups, strict=True):
            if name in names:
                return role
        return self.left_out.get(name)

    def only(self, names: Collection[str]) -> Choice:
        """These columns alone. The two choices share their vocabularies, and all else."""
        return msgspec.structs.replace(
            self,
            numbers=tuple(name for name in self.numbers if name in names),
            vectors={name: length for name, length in self.vectors.items() if name in names},
            categories={name: values for name, values in self.categories.items() if name in names},
        )

    def with_role(self, name: str, role: str, length: int = 0) -> Choice:
        """The choice after one column has changed its role. The last feature is never given up."""
        if role == self.role(name) or (role not in FEATURES and self.columns == (name,)):
            return self
        choice = self.only(set(self.columns) - {name})
        choice.left_out = {other: why for other, why in self.left_out.items() if other != name}
        choice.add(name, role, length)
        return choice

    def add(self, name: str, role: str, length: int) -> None:
        """Vectors and categories are in the order of their names, which saved JSON keeps."""
        if role == NUMBER:
            self.numbers += (name,)
        elif role == VECTOR:
            self.vectors = dict(sorted({**self.vectors, name: length}.items()))
        elif role == CATEGORY:
            self.categories = dict(sorted({**self.categories, name: Vocabulary()}.items()))
        else:
            self.left_out[name] = role

    def matrix(self, records: Sequence[Cells]) -> Floats:
        """A row of features for each record of a sample."""
        rows = []
        for cells in records:
            row: list[object] = [
                cell if isinstance(cell := cells.get(name), float) else None for name in self.numbers
            ]
            for name, length in self.vectors.items():
                vector = cells.get(name)
                row += vector if isinstance(vector, list) and len(vector) == length else [None] * length
            rows.append(row + [values.code(cells.get(name)) for name, values in self.categories.items()])
        return np.array(rows, np.float64).reshape(len(records), len(self.features))


def answerable(values: Floats, categories: int) -> Flags:
    """The rows that have a number, or else most of their features. Of categories alone, any one will do."""
    filled, numbers = ~np.isnan(values), values.shape[1] - categories
    found = np.asarray(filled[:, : numbers or None].any(axis=1))
    return found | (2 * filled.sum(axis=1) > values.shape[1]) if categories > numbers else found


def by_column(records: Iterable[Cells]) -> dict[str, list[Cell]]:
    columns: dict[str, list[Cell]] = {}
    for cells in records:
        for name, cell in cells.items():
            columns.setdefault(name, []).append(cell)
    return columns


def choose(records: Sequence[Cells], order: Sequence[str], rules: Rules) -> Choice:
    """The columns that say something about the richest kind of message, in the given order."""
    columns, place = by_column(records), {name: index for index, name in enumerate(order)}
    names = sorted(
        columns, key=lambda name: (place_among(name, rules.named) or 0, place.get(name, len(place)), name)
    )
    found = {name: rules.role(name, columns[name]) for name in names}
    found |= rules.roles_by_neighbours([*order, *names])
    for name in names:
        if name.lower() == "y" and found[name] == NUMBER and "y" not in rules.named:
            found[name] = roles.LABEL if roles.is_label_y(names, numbers_among(columns[name])) else NUMBER
    rising = _rising_if_nothing_else(found, columns)
    found |= dict.fromkeys(rising, NUMBER)
    if not rules.takes_all_kinds:
        found |= dict.fromkeys(_of_other_kinds(records, found), OTHER_KIND)

    choice = Choice(missing=rules.missing)
    for name, role in found.items():
        choice.add(name, role, vector_length(columns[name]) if role == VECTOR else 0)
        review = ColumnReview(due=next_review(len(records)))
        review.begin(name, role, columns.get(name, ()), rules)
        if not review.is_settled and name not in rising:
            choice.reviews[name] = review
    return choice


def varies(cells: Sequence[Cell]) -> bool:
    return any(cell != cells[0] for cell in cells)


def _rising_if_nothing_else(found: Mapping[str, str], columns: Mapping[str, list[Cell]]) -> list[str]:
    """Columns that only their rising speaks against, if they are all that there is to cluster."""
    for name, role in found.items():
        if role in (NUMBER, VECTOR) or (role == CATEGORY and varies(columns[name])):
            return []
    return [
        name
        for name, role in found.items()
        if role in (roles.COUNTER, roles.TIME)
        and len(values := numbers_among(columns.get(name, ())))
        and not (roles.role_by_name(name) or roles.role_by_name_and_values(name, values))
        and roles.role_by_values(name, values)
    ]


def _of_other_kinds(records: Sequence[Cells], found: Mapping[str, str]) -> list[str]:
    measured = {name for name, role in found.items() if role in (NUMBER, VECTOR)}
    chosen = richest_kind(Counter(frozenset(measured.intersection(cells)) for cells in records))
    beside = {name for cells in records if not measured or not chosen.isdisjoint(cells) for name in cells}
    return [
        name
        for name, role in found.items()
        if role in FEATURES and name not in (chosen if name in measured else beside)
    ]


def richest_kind(patterns: Mapping[frozenset[str], int]) -> set[str]:
    """Fields that share records make a kind. Width decides, not frequency, so that partitions agree.

    `patterns` counts the records that have each set of fields.
    """
    kinds: list[tuple[frozenset[str], int]] = []
    for fields, count in patterns.items():
        if fields:
            joined = [kind for kind in kinds if not fields.isdisjoint(kind[0])]
            kinds = [kind for kind in kinds if kind not in joined]
            kinds.append(
                (fields.union(*(kind[0] for kind in joined)), count + sum(kind[1] for kind in joined))
            )
    common = [fields for fields, count in kinds if count >= LEAST_SHARE * sum(patterns.values())]
    common = common or [fields for fields, _ in kinds]
    width = max(map(len, common), default=0)
    return {name for fields in common if len(fields) == width for name in fields}
