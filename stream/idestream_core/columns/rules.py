"""What one column is: a number, a vector, a category, or left out for some reason."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

import msgspec
import numpy as np

from idestream_core.arrays import Floats
from idestream_core.columns import roles
from idestream_core.columns.time_columns import calendar_columns
from idestream_core.data.envelopes import bookkeeping
from idestream_core.data.names import fold
from idestream_core.data.records import MAX_FIELDS
from idestream_core.settings import Settings

NUMBER, VECTOR, CATEGORY = FEATURES = ("number", "vector", "category")
TEXT, LIST, ENVELOPE = "text", "list of no one length", "envelope"
OTHER_KIND, RARE, NOT_NAMED = "other kind of message", "rare", "not in --features"
EVER_NEW = "ever new values"
LARGEST = 1e150  # sampled numbers are cut off here, so that no rule overflows

Cell = float | str | list[float | None]
Cells = dict[str, Cell]  # a record's filled cells by field


class Rules(msgspec.Struct):
    """The options that bear on the choice. A name in them also stands for the fields nested under it."""

    named: tuple[str, ...] = ()  # folded, as are the next two
    ignored: tuple[str, ...] = ()
    reserved: dict[str, str] = {}  # what the column is instead: the label, the time or the device
    categories: bool = True
    missing: tuple[str, ...] = ()
    by_device: bool = False
    declared: list[str] = []  # columns that their file or data frame types as categories

    @classmethod
    def of(cls, settings: Settings) -> Rules:
        reserved = dict.fromkeys(map(fold, settings.time), "time")
        reserved |= {fold(settings.by or "@key"): "device", fold(settings.label or "label"): "label"}
        return cls(
            tuple(map(fold, settings.features)),
            tuple(sorted(map(fold, settings.ignore))),
            reserved,
            settings.categories is not False,
            settings.missing,
            settings.by is not None,
        )

    @property
    def takes_all_kinds(self) -> bool:
        """Whether the fields of every kind of message count, and not just those of the richest."""
        return self.by_device or bool(self.named)

    def withheld(self, name: str) -> str | None:
        """Why the column is not even looked at."""
        folded = fold(name)
        if folded in self.named:
            return None
        return self.reserved.get(folded) or (None if place_among(name, self.ignored) is None else "--ignore")

    def allows(self, name: str) -> bool:
        return not self.named or place_among(name, self.named) is not None

    def measurements(self, cells: Cells) -> set[str]:
        """The fields of one record that could be numbers or vectors."""
        return {
            name
            for name, cell in cells.items()
            if not isinstance(cell, str)
            and self.allows(name)
            and (isinstance(cell, list) or fold(name) in self.named or roles.is_measurement(name, cell))
        }

    def role(self, name: str, cells: Sequence[Cell]) -> str:
        """From a sample of the column's filled cells, in their order."""
        if not self.allows(name):
            return NOT_NAMED
        is_named = fold(name) in self.named
        if not is_named and (role := roles.role_by_name(name)):
            return role
        kinds = Counter(map(type, cells))
        if 2 * kinds[list] > len(cells):
            role = None if is_named else roles.role_of_text(name, ())
            return role or (VECTOR if vector_length(cells) else LIST)
        if 2 * kinds[float] < len(cells) or (self.categories and name in self.declared):
            return CATEGORY if is_named else self._role_of_text(name, list(map(str, cells)))
        values = numbers_among(cells)
        is_code = self.categories and roles.names_a_code(name) and roles.is_whole(values)
        if is_code and (len(values) == 1 or roles.has_few_values(values.tolist())):
            return CATEGORY
        if is_named:
            return NUMBER
        return roles.role_by_name_and_values(name, values) or roles.role_by_values(name, values) or NUMBER

    def _role_of_text(self, name: str, texts: list[str]) -> str:
        if role := roles.role_of_text(name, texts[:: 1 + len(texts) // 8]):
            return role
        return CATEGORY if self.categories and roles.has_few_values(texts) else TEXT

    def may_be_category(self, name: str, cell: Cell) -> bool:
        """As far as one value can tell."""
        return self.role(name, [cell, cell]) == CATEGORY

    def roles_by_neighbours(self, names: Collection[str]) -> dict[str, str]:
        """The columns that are known by those beside them: an envelope's notes, and a time in parts."""
        found = dict.fromkeys(bookkeeping(names), ENVELOPE) | dict.fromkeys(
            calendar_columns(names), roles.TIME
        )
        return {name: found[name] for name in sorted(found) if place_among(name, self.named) is None}


def place_among(name: str, given: Sequence[str]) -> int | None:
    """Which of these folded names is this column's, or that of a branch that holds it.

    >>> place_among("Motor.Temp", ["flow", "motor"]), place_among("motors", ["motor"])
    (1, None)
    """
    branch = f"{fold(name)}."
    return next((place for place, each in enumerate(given) if branch.startswith(f"{each}.")), None)


def numbers_among(cells: Iterable[Cell]) -> Floats:
    return np.array([cell for cell in cells if isinstance(cell, float)]).clip(-LARGEST, LARGEST)


def vector_length(cells: Sequence[Cell]) -> int:
    """The length that three in four of the cells have, or 0."""
    lengths = Counter(len(cell) if isinstance(cell, list) else 0 for cell in cells)
    [(length, count)] = lengths.most_common(1)
    return length if 4 * count >= 3 * len(cells) and length <= MAX_FIELDS else 0
