"""What a source of records is, and what a user can ask of one."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec

if TYPE_CHECKING:
    from idestream_core.data.batch import Batch
    from idestream_core.settings import Settings


class SourceOptions(NamedTuple):
    limit: int | None = None
    rate: float | None = None  # records a second
    speed: float | None = None  # times the pace at which they were recorded
    loop: bool = False
    shuffle: int | None = None  # a seed
    sort: bool = False
    time: tuple[str, ...] = ()
    time_format: str | None = None
    # How a table is written. None leaves it to the reader.
    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    skip_lines: int | None = None
    encoding: str | None = None
    sheet: str | None = None
    verbatim: tuple[str, ...] = ("label",)  # columns that stay text, so that an id 1.10 is not 1.1


@dataclass(frozen=True)
class Source:
    name: str
    batches: Callable[[], Iterator[Batch]]  # each call reads from the start; no batch is empty
    total: int | None = None  # records, if known beforehand
    paths: tuple[Path, ...] = ()  # the files or folders that are read, which no output may touch
    time: tuple[str, ...] = ()  # the time column of a named data set
    repeatable: bool = True  # a pipe is not
    endless: bool = False

    def complete(self, settings: Settings) -> Settings:
        """The user's settings, with what this source implies where they are silent."""
        return msgspec.structs.replace(settings, time=settings.time or self.time)
