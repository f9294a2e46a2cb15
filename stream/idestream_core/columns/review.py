"""A column's role can be put right: an uncertain one is judged again, on a new sample of its own."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from idestream_core.arrays import Ints
from idestream_core.columns import roles
from idestream_core.columns.rules import (
    CATEGORY,
    EVER_NEW,
    FEATURES,
    LIST,
    NUMBER,
    OTHER_KIND,
    RARE,
    TEXT,
    Cell,
    Rules,
    numbers_among,
    vector_length,
)
from idestream_core.data.names import fold
from idestream_core.models.clustering.base import WARM_UP

NEW = "new"
UNJUDGED = (NEW, RARE, OTHER_KIND)
LEAST_SHARE = 1 / 8  # of the records; a rarer field or kind of message is not what a stream is about
_WAITS = (128, 32_768)  # records between two samples, at least and at most; within that, the stream's age
_TURNOVERS = 3  # samples in a row, each of values never seen before, that make a category an id
_REMEMBERED, _REMEMBERED_CHARACTERS = 128, 200  # a column's values, and of each

CellsAt = Callable[[Ints], list[Cell | None]]


def next_review(age: int) -> int:
    return age + min(max(age, _WAITS[0]), _WAITS[1])


class Verdict(NamedTuple):
    at: int  # index of the record from which it holds
    column: str
    role: str
    length: int  # of a vector


class ColumnReview(msgspec.Struct, omit_defaults=True):
    """What is remembered of a column between its samples."""

    role: str = NEW
    is_settled: bool = False
    peak: float | None = None  # of a counter, or a number that has never fallen
    values: list[str] = []  # that a category or a text has had
    turnovers: int = 0
    due: int = 0  # the stream's age at which the next sample begins
    began: int = 0  # ... and at which this one had its first cell
    cells: list[Cell] = []

    def judge(self, name: str, cells: Sequence[Cell], rules: Rules) -> None:
        """Give the column the role that it has after this sample."""
        if self.role == CATEGORY:
            self._judge_category(name, cells, rules)
        elif self.role == TEXT:
            self._judge_text(name, cells, rules)
        elif self.role in (NUMBER, roles.COUNTER):
            if cells.count(self.peak or 0.0) < len(cells):  # most such columns have not moved
                self._judge_number(name, rules.role(name, cells), cells)
        else:
            self.begin(name, rules.role(name, cells), cells, rules)

    def begin(self, name: str, role: str, cells: Sequence[Cell], rules: Rules) -> None:
        self.role, values = role, numbers_among(cells)
        if role in (CATEGORY, TEXT):
            self._remember(cells)
        self.peak = float(values.max()) if role in (NUMBER, roles.COUNTER) else None
        never_fell = role == NUMBER and not rules.by_device and not (np.diff(values) < 0).any()
        is_open = never_fell or role in (CATEGORY, TEXT, LIST, roles.COUNTER, *UNJUDGED)
        self.is_settled = not is_open or fold(name) in rules.named or bool(roles.role_by_name(name))

    def _remember(self, cells: Sequence[Cell]) -> bool:
        """Whether most of the cells have values that earlier samples had."""
        texts, known = [str(cell)[:_REMEMBERED_CHARACTERS] for cell in cells], set(self.values)
        self.values = list(dict.fromkeys([*texts, *self.values]))[:_REMEMBERED]
        return 2 * sum(text in known for text in texts) >= len(texts)

    def _judge_text(self, name: str, cells: Sequence[Cell], rules: Rules) -> None:
        """A category whose values come in long runs shows only over several samples that they come back."""
        came_back = self._remember(cells)
        fresh = rules.role(name, [*cells, cells[0]] if came_back else cells)
        if came_back or fresh != CATEGORY:
            self.begin(name, fresh, cells, rules)

    def _judge_category(self, name: str, cells: Sequence[Cell], rules: Rules) -> None:
        self.turnovers = 0 if self._remember(cells) else self.turnovers + 1
        if (
            self.turnovers
            and not roles.has_few_values(list(map(str, cells)))
            and rules.role(name, cells) == NUMBER
        ):
            self.role, self.is_settled, self.values = NUMBER, True, []  # it began with a word for a gap
        elif self.turnovers == _TURNOVERS:
            self.role, self.is_settled, self.values = EVER_NEW, True, []

    def _judge_number(self, name: str, fresh: str, cells: Sequence[Cell]) -> None:
        values = numbers_among(cells)
        if len(values) == 0:
            return
        earlier = values[0] if self.peak is None else self.peak
        is_lower, self.peak = values[0] < earlier, float(max(earlier, values.max()))
        if self.role == roles.COUNTER:
            # A setting rests at a lower level than before; a counter that restarted would be rising.
            rests_lower = is_lower and 0 < values.min() == values.max() and not roles.names_a_total(name)
            if fresh == NUMBER and (rests_lower or roles.fluctuates(values)):
                self.role, self.is_settled = NUMBER, True
        elif is_lower or (np.diff(values) < 0).any():
            self.is_settled = True
        elif fresh == roles.COUNTER:
            self.role = fresh

    def follow(self, name: str, cells_at: CellsAt, filled: Ints, age: int, rules: Rules) -> Iterator[Verdict]:
        """Take the samples that are due among the `filled` records of a batch, whose first is `age`."""
        while not self.is_settled:
            start = int(np.searchsorted(filled, self.due - age))
            index = filled[start : start + WARM_UP - len(self.cells)]
            if len(index) == 0:
                return
            cells = [cell for cell in cells_at(index) if cell is not None]
            if not self.cells:
                self.began = age + int(index[0])
                if self.role == NEW and (role := _at_first_sight(name, cells[0], rules)):
                    yield Verdict(int(index[0]), name, role, vector_length(cells[:1]))
            self.cells += cells
            if len(self.cells) < WARM_UP:
                return
            cells, self.cells, before, at = self.cells, [], self.role, int(index[-1])
            self.due = next_review(age + at)
            is_rare = LEAST_SHARE * (age + at - self.began) > WARM_UP and not rules.takes_all_kinds
            if before in UNJUDGED and is_rare:
                self.role = RARE
            else:
                self.judge(name, cells, rules)
            if self.role != before:
                yield Verdict(at, name, self.role, vector_length(cells))


def _at_first_sight(name: str, cell: Cell, rules: Rules) -> str | None:
    """A named column, or one of a new kind of device, is used at once: its record may have no other."""
    if rules.by_device or fold(name) in rules.named:
        role = rules.role(name, [cell, cell])
        return role if role in FEATURES else None
    return None
