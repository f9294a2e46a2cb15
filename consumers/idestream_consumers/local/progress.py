"""Progress on stderr: a bar on a terminal, and otherwise a line now and then."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

log = logging.getLogger(__name__)

FIRST_WAIT, LONGEST_WAIT = 5.0, 600.0  # seconds between lines; a short run needs none
WAIT_GROWTH = 1.2  # so that a long run does not flood its log


@contextmanager
def progress(total: int | None) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with each number of records done."""
    done, wait, last_line = 0, FIRST_WAIT, None

    def advance(records: int) -> None:
        nonlocal done, wait, last_line
        bar.update(records)
        done += records
        now = time.monotonic()
        last_line = last_line or now
        if bar.disable and now - last_line > wait:
            log.info(f"{done:,} of {total:,} records" if total else f"{done:,} records")
            last_line, wait = now, min(wait * WAIT_GROWTH, LONGEST_WAIT)

    with tqdm(
        total=total, unit=" records", unit_scale=True, leave=False, disable=None, dynamic_ncols=True
    ) as bar:
        yield advance
