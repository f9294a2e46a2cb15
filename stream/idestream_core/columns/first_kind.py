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

OPEN_RECORDS = 1000  # within these, a richer kind restarts the models; later, too much would be forgotten
_MAX_FAILED_SAMPLES = 100  # after these, no other kind is sampled, since sampling is slow


class FirstKind(msgspec.Struct):
    """The kind of message that the columns were chosen from. Reviews do not change it."""

    own_columns: list[str] = []  # a record with any of these is of this kind
    columns: list[str] = []  # all that it has
    is_constant: bool = False  # no measurement varied in the sample
    may_be_heartbeat: bool = False  # then it can be replaced at any time
    is_mixed: bool = False  # the stream also has other kinds
    records: int = 0  # of this kind, up to OPEN_RECORDS
    failed_samples: int = 0
    rare_fields: list[str] = []  # fields of kinds that were richer, but too rare

    @classmethod
    def of(cls, choice: Choice, records: Sequence[Cells], has_heartbeats: bool) -> FirstKind:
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
    def settled(cls, choice: Choice) -> FirstKind:
        return cls(
            list(choice.measured or choice.columns), [*choice.columns, *choice.left_out], records=OPEN_RECORDS
        )

    def matches(self, fields: Fields) -> Flags:
        return fields.filled(map(fields.kinds, self.own_columns))

    def records_before_other_kind(self, fields: Fields) -> int:
        """Count off the records up to the first that has none of this kind's fields, but other numbers."""
        if self.failed_samples >= _MAX_FAILED_SAMPLES or (
            self.records >= OPEN_RECORDS and not self.may_be_heartbeat
        ):
            return fields.size
        own, stop = self.matches(fields), fields.size
        if not own.all():
            known = self.columns if self.may_be_heartbeat else self.columns + self.rare_fields
            others = [name for name in fields.places.keys() - known if not role_by_name(name)]
            is_open = self.may_be_heartbeat | (self.records + np.cumsum(own) < OPEN_RECORDS)
            has_others = fields.filled(map(fields.kinds, others), None if self.may_be_heartbeat else NUMBER)
            candidates = has_others & is_open & ~own
            stop = int(candidates.argmax()) if candidates.any() else stop
        self.records = min(OPEN_RECORDS, self.records + int(own[:stop].sum()))
        return stop

    def gives_way_to(self, choice: Choice, fields: Collection[str]) -> bool:
        """Whether a kind of message with these measurements should take this one's place."""
        is_other = bool(fields) and set(choice.measured).isdisjoint(fields)
        return is_other and (self.is_constant or len(fields) > len(choice.features) - len(choice.categories))

    def gives_way_to_sample(self, old: Choice, new: Choice, records: Sequence[Cells]) -> bool:
        """The new choice is of such a kind, and one of its fields is in most of its records."""
        own = [cells for cells in records if not cells.keys().isdisjoint(new.measured)]
        is_lasting = any(2 * sum(name in cells for cells in own) > len(own) for name in new.measured)
        return is_lasting and self.gives_way_to(old, new.features[: -len(new.categories) or None])

    def note_rare(self, fields: Iterable[str]) -> None:
        self.rare_fields = sorted({*fields, *self.rare_fields})[:MAX_FIELDS]
        self.failed_samples += 1
