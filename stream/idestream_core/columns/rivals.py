"""The first records of a stream may be heartbeats. A richer kind of message can then take their place."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

import msgspec
import numpy as np

from idestream_core.arrays import Flags
from idestream_core.columns.choice import Choice, by_column, varies
from idestream_core.columns.fields import Fields
from idestream_core.columns.roles import role_by_name
from idestream_core.columns.rules import OTHER_KIND, Cells
from idestream_core.columns.schema import NUMBER
from idestream_core.data.records import MAX_FIELDS

OPEN_RECORDS = 1000  # a rival that comes within these restarts the models; later, too much would be forgotten
_MAX_TRIALS = 100  # fruitless samples, after which no rival is heard: sampling is slow


class Opening(msgspec.Struct):
    """The kind of message that the columns were chosen from. Reviews do not change it."""

    anchors: list[str] = []  # a record with any of these is of this kind
    columns: list[str] = []  # all that it has
    is_constant: bool = False  # no measurement varied in the sample
    is_weak: bool = False  # it may well be a heartbeat, and yields at any time
    is_mixed: bool = False  # the stream also has other kinds
    records: int = 0  # of this kind, up to OPEN_RECORDS
    trials: int = 0
    passed_over: list[str] = []  # fields of kinds that had the better claim, but were too rare

    @classmethod
    def of(cls, choice: Choice, records: Sequence[Cells], has_heartbeats: bool) -> Opening:
        columns = by_column(records)
        measured = sum(not cells.keys().isdisjoint(choice.measured) for cells in records)
        worded = sum(not cells.keys().isdisjoint(choice.categories) for cells in records)
        is_constant = not any(varies(columns[name]) for name in choice.measured)
        return cls(
            list(choice.measured if 2 * measured > worded else choice.columns),
            [name for name in (*choice.columns, *choice.left_out) if choice.role(name) != OTHER_KIND],
            is_constant,
            is_constant or len(choice.features) - len(choice.categories) == 1,
            has_heartbeats or OTHER_KIND in choice.left_out.values(),
            measured,
        )

    @classmethod
    def settled(cls, choice: Choice) -> Opening:
        return cls(
            list(choice.measured or choice.columns), [*choice.columns, *choice.left_out], records=OPEN_RECORDS
        )

    def anchored(self, fields: Fields) -> Flags:
        return fields.filled(map(fields.kinds, self.anchors))

    def records_before_rival(self, fields: Fields) -> int:
        """Count off the records up to the first that has none of this kind's fields, but other numbers."""
        if self.trials >= _MAX_TRIALS or (self.records >= OPEN_RECORDS and not self.is_weak):
            return fields.size
        anchored, stop = self.anchored(fields), fields.size
        if not anchored.all():
            heard = self.columns if self.is_weak else self.columns + self.passed_over
            others = [name for name in fields.places.keys() - heard if not role_by_name(name)]
            is_open = self.is_weak | (self.records + np.cumsum(anchored) < OPEN_RECORDS)
            rivals = (
                fields.filled(map(fields.kinds, others), None if self.is_weak else NUMBER)
                & is_open
                & ~anchored
            )
            stop = int(rivals.argmax()) if rivals.any() else stop
        self.records = min(OPEN_RECORDS, self.records + int(anchored[:stop].sum()))
        return stop

    def yields(self, choice: Choice, fields: Collection[str]) -> bool:
        """Whether a kind of message with these measurements has the better claim."""
        is_other = bool(fields) and set(choice.measured).isdisjoint(fields)
        return is_other and (self.is_constant or len(fields) > len(choice.features) - len(choice.categories))

    def yields_to_sample(self, old: Choice, new: Choice, records: Sequence[Cells]) -> bool:
        """The new choice has the better claim, and one of its fields is in most of its records."""
        own = [cells for cells in records if not cells.keys().isdisjoint(new.measured)]
        is_lasting = any(2 * sum(name in cells for cells in own) > len(own) for name in new.measured)
        return is_lasting and self.yields(old, new.features[: -len(new.categories) or None])

    def pass_over(self, fields: Iterable[str]) -> None:
        self.passed_over = sorted({*fields, *self.passed_over})[:MAX_FIELDS]
        self.trials += 1
