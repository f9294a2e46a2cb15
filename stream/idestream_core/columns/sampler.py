"""Collect the records from which columns are chosen, answering each at once."""

from __future__ import annotations

import msgspec

from idestream_core.columns.choice import Cells, Sampled, measurements
from idestream_core.data.batch import Fault
from idestream_core.data.names import fold
from idestream_core.models.clustering.base import WARM_UP

_HEARTBEAT_FIELDS = 100  # remembered at most, so that ever new names cannot fill memory
NO_FEATURES = Fault("no_features", "the record has a number in none of the features")


def not_a_number(field: str) -> Fault:
    return Fault("not_a_number", f"the feature {field[:100]!r} holds text")


class Sampler(msgspec.Struct):
    """As many records as a clusterer answers with -1 anyway, so that choosing costs no answer."""

    records: list[Sampled] = []
    numbers: dict[str, int] = {}  # by field: its numbers less its texts
    leading: list[str] = []  # the measurements of the widest kind of message so far
    skipped: int = 0  # records with nothing to measure, such as heartbeats
    skipped_fields: list[str] = []

    @property
    def full(self) -> bool:
        return len(self.records) >= WARM_UP

    def offer(self, row: int, device: str | None, cells: Cells, wanted: tuple[str, ...]) -> Fault | None:
        """Take a record, and say why it is of no use if the choice made so far would reject it."""
        cells = self._respell(cells, wanted)
        measured = {name for name in wanted if cells.get(name) is not None} or measurements(cells)
        if not measured or (measured.isdisjoint(wanted) and len(measured) < len(wanted)):
            return self.skip(cells)
        fault = self._fault(cells, measured, wanted)
        for name, value in cells.items():
            self.numbers[name] = self.numbers.get(name, 0) + (-1 if value is None else 1)
        self.records.append(Sampled(row, device, cells, accepted=fault is None))
        return fault

    def skip(self, cells: Cells) -> Fault:
        self.skipped += 1
        if len(self.skipped_fields) < _HEARTBEAT_FIELDS:
            self.skipped_fields = sorted({*self.skipped_fields, *cells})
        return NO_FEATURES

    def _fault(self, cells: Cells, measured: set[str], wanted: tuple[str, ...]) -> Fault | None:
        if wanted and measured.isdisjoint(wanted):
            return NO_FEATURES
        if not measured.isdisjoint(self.leading) or len(measured) == len(self.leading):
            self.leading = sorted(measured.union(self.leading))
        elif len(measured) > len(self.leading):
            self.leading = sorted(measured)
        elif not wanted:
            return NO_FEATURES
        for name in wanted or self.leading:
            if cells.get(name, 0) is None and (wanted or self.numbers.get(name, 0) > 1):
                return not_a_number(name)
        return None

    def _respell(self, cells: Cells, wanted: tuple[str, ...]) -> Cells:
        """Give a field the spelling under which it is already known."""
        known = {*wanted, *self.numbers}
        if known.issuperset(cells):
            return cells
        absent = {fold(name): name for name in sorted(known.difference(cells))}
        return {
            name if name in known else absent.get(fold(name), name): value for name, value in cells.items()
        }
