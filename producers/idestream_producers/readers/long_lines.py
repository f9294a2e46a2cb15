"""A line too long to hold is one reject. A short stand-in keeps its place among the lines that are parsed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from idestream_core.data.batch import Batch
from idestream_core.data.records import MAX_RECORD_BYTES, TOO_LARGE
from idestream_core.errors import UserError

_STAND_IN = b"\xfftoo-long\xff"  # it is not UTF-8, so every parser rejects it


def without_long_lines(blocks: Iterable[bytes], table: str | None = None) -> Iterator[bytes]:
    """Blocks of whole lines. A `table` that begins with such a line has no header, and is refused."""
    is_first, in_pieces = True, False
    for block in blocks:
        if block and not block.endswith(b"\n"):
            if table and is_first:
                raise UserError(
                    f"{table} begins with a line of over {MAX_RECORD_BYTES >> 20} MB: write one record a line"
                )
            in_pieces = True
        elif block and in_pieces:
            in_pieces = False
            yield _STAND_IN + block[block.index(b"\n") :]
        else:
            yield block
        is_first &= not block


def rejecting_long_lines(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Give the rejected stand-ins their true reason."""
    for batch in batches:
        long = {index: TOO_LARGE for index, fault in batch.faults.items() if fault.payload == _STAND_IN}
        yield replace(batch, faults={**batch.faults, **long}) if long else batch
