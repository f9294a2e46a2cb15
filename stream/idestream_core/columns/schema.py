"""Notice fields that lastingly appear, disappear or change type.

Records are counted off in blocks. A change is lasting when several blocks in a row show it.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

EMPTY, NUMBER, TEXT = 0, 1, 2
Kinds = int | NDArray[np.int8]  # of a field's cells; one int if they are all alike

BLOCK = 50
_RETYPED_BLOCKS = 2  # most of each must be of the new type, so a burst of 50 odd records is no change
_NEW_BLOCKS = 3  # nor is a field that comes for as long
_GONE_BLOCKS = 4  # a field in one record of ten is absent from 200 in a row once in a billion times
_PRESENT = BLOCK // 5  # cells that make a field a regular one; between this and none, nothing changes
_MAX_WATCHED = 8192  # twice the fields of a record, so that ever new names cannot fill memory


class Change(NamedTuple):
    at: int  # index of the record that completed the evidence
    field: str
    before: int
    after: int
    is_news: bool  # a rare field's becoming regular is not

    def describe(self) -> str:
        if EMPTY in (self.before, self.after):
            return "appeared" if self.before == EMPTY else "disappeared"
        return f"changed type to {'text' if self.after == TEXT else 'number'}"


class Field(msgspec.Struct, array_like=True):
    kind: int = EMPTY
    rare: bool = False  # known, but not regular: neither its coming nor its absence is news
    odd: list[int] = msgspec.field(default_factory=lambda: [0, 0, 0])  # this block's cells of other kinds
    suspect: int = EMPTY  # the other kind that the last `streak` blocks showed
    streak: int = 0

    @property
    def calm(self) -> bool:
        return not self.streak and not any(self.odd)

    def close_block(self, counts: list[int]) -> bool:
        """Whether the field's kind has now changed."""
        filled = counts[NUMBER] + counts[TEXT]
        shown = self.kind if 0 < filled < _PRESENT else EMPTY
        if filled >= _PRESENT:
            shown = TEXT if counts[TEXT] > counts[NUMBER] else NUMBER
        self.streak = 0 if shown == self.kind else self.streak + 1 if shown == self.suspect else 1
        needed = _GONE_BLOCKS if shown == EMPTY else _NEW_BLOCKS if self.kind == EMPTY else _RETYPED_BLOCKS
        if self.streak >= needed:
            self.kind, self.streak, self.suspect = shown, 0, EMPTY
            return True
        self.suspect = shown if self.streak else EMPTY
        return False


class SchemaWatch(msgspec.Struct):
    fields: dict[str, Field] = {}
    filled: int = 0  # records in the current block

    def kind(self, name: str) -> int:
        return self.fields[name].kind if name in self.fields else EMPTY

    def observe(self, kinds: Mapping[str, Kinds], size: int) -> list[Change]:
        """Count `size` more records. A field that `kinds` lacks is empty in all of them."""
        changes = []
        for name in self.fields.keys() | kinds.keys():
            field, cells = self.fields.get(name) or Field(), kinds.get(name, EMPTY)
            if isinstance(cells, int) and cells == field.kind and field.calm:
                continue
            changes += self._follow(name, field, np.broadcast_to(cells, size))
            if field == Field():
                self.fields.pop(name, None)
            elif len(self.fields) < _MAX_WATCHED:
                self.fields[name] = field
        self.filled = (self.filled + size) % BLOCK
        return sorted(changes)

    def _follow(self, name: str, field: Field, cells: NDArray[np.int8]) -> list[Change]:
        closed = (self.filled + len(cells)) // BLOCK
        odd = np.flatnonzero(cells != field.kind)
        counts = np.bincount((self.filled + odd) // BLOCK * 3 + cells[odd], minlength=3 * closed + 3)
        counts = counts.reshape(-1, 3)  # by block and kind
        counts[0] += field.odd
        counts[:, field.kind] = BLOCK - counts.sum(axis=1)
        counts[-1, field.kind] -= (closed + 1) * BLOCK - self.filled - len(cells)
        changes = []
        # More of its own kind shows no change.
        enough = BLOCK - _PRESENT if field.kind == EMPTY else BLOCK // 2
        eventful = field.streak or (counts[:-1, field.kind] <= enough).any()
        for index, tally in enumerate(counts[:-1].tolist() if eventful else ()):
            before = field.kind
            if field.close_block(tally):
                at = (index + 1) * BLOCK - self.filled - 1
                changes.append(Change(at, name, before, field.kind, not field.rare))
                field.rare = False
        field.odd = counts[-1].tolist()
        field.odd[field.kind] = 0
        return changes
