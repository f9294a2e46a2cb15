"""Collect the records from which columns are chosen, answering each at once."""

from __future__ import annotations

import msgspec

from idestream_core.columns.rules import Cells, Rules
from idestream_core.data.batch import Fault
from idestream_core.data.names import fold

_HEARTBEAT_FIELDS = 100  # remembered at most, so that ever new names cannot fill memory
_HEARTBEATS = frozenset({"heartbeat", "keepalive", "keep-alive", "keep_alive"})
_PINGS = frozenset({"ping", "pong", "alive"})  # beside a measurement, these may be what is measured
NO_FEATURES = Fault("no_features", "the record has a number in none of the features")


def not_a_number(field: str, length: int | None = None) -> Fault:
    holds = f"is not a list of {length} numbers" if length else "holds text"
    return Fault("not_a_number", f"the feature {field[:100]!r} {holds}")


class Sampled(msgspec.Struct, array_like=True):
    row: int
    device: str | None
    cells: Cells
    accepted: bool  # it was answered, so the models must learn it


class Sampler(msgspec.Struct):
    """As many records as a clusterer answers with -1 anyway, so that choosing costs no answer."""

    records: list[Sampled] = []
    numbers: dict[str, int] = {}  # by field: its numbers less its texts
    leading: list[str] = []  # the measurements of the widest kind of message so far
    skipped: int = 0  # records with nothing to measure, such as heartbeats
    skipped_fields: list[str] = []
    left_out: dict[str, str] = {}  # why each field of an earlier sample, which gave no feature, was left out

    def offer(self, row: int, device: str | None, cells: Cells, rules: Rules) -> Fault | None:
        """Take a record, and say why it is of no use if the choice made so far would reject it."""
        cells = self._respell(cells)
        measured = rules.measurements(cells)
        words = {cell.lower() for cell in cells.values() if isinstance(cell, str)}
        is_heartbeat = not rules.named and bool(
            words & _HEARTBEATS or (words & _PINGS and len(words) == 1 and not measured)
        )
        if is_heartbeat or not (measured or self._has_categories(cells, rules)):
            self.skipped += 1
            if len(self.skipped_fields) < _HEARTBEAT_FIELDS:
                self.skipped_fields = sorted({*self.skipped_fields, *cells})
            return NO_FEATURES
        fault = self._fault(cells, measured, rules) if measured else None
        for name, cell in cells.items():
            self.numbers[name] = self.numbers.get(name, 0) + (-1 if isinstance(cell, str) else 1)
        self.records.append(Sampled(row, device, cells, accepted=fault is None))
        return fault

    def _has_categories(self, cells: Cells, rules: Rules) -> bool:
        """Whether a record without a measurement can be answered all the same."""
        names = {name for name, cell in cells.items() if rules.may_be_category(name, cell)}
        names -= {*self.left_out, *self.leading}
        if self.leading and not rules.by_device:
            return len(names.intersection(self.numbers)) > len(self.leading)
        return bool(names)

    def _fault(self, cells: Cells, measured: set[str], rules: Rules) -> Fault | None:
        if (
            rules.takes_all_kinds
            or not measured.isdisjoint(self.leading)
            or len(measured) == len(self.leading)
        ):
            self.leading = sorted(measured.union(self.leading))
        elif len(measured) > len(self.leading):
            self.leading = sorted(measured)
        else:
            return NO_FEATURES
        for name in self.leading:
            if isinstance(cells.get(name), str) and self.numbers.get(name, 0) > 1:
                return not_a_number(name)
        return None

    def _respell(self, cells: Cells) -> Cells:
        """Give a field the spelling under which it is already known."""
        if self.numbers.keys() >= cells.keys():
            return cells
        absent = {fold(name): name for name in sorted(self.numbers.keys() - cells.keys())}
        return {
            name if name in self.numbers else absent.get(fold(name), name): cell
            for name, cell in cells.items()
        }
