"""Whether an event is news, or is only met while catching up on old records."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from idestream_consumers.reporting.words import MICROS, read_time
from idestream_core.columns.times import ELAPSED, LOCAL

if TYPE_CHECKING:
    from idestream_core.models.events import Event

NEWS_SECONDS = 600  # as in the alert StreamDrifted
WESTMOST_ZONE = 12 * 3600  # a time without a zone may be this far behind UTC, and still be now


def age(event: Event, written: float | None = None) -> float:
    """Seconds since the event's record was made, by its own time or by `written`, whichever is earlier.

    `written` is its message's time in seconds since 1970. A record with neither counts as new.
    """
    made = now = time.time()
    if event.time:
        micros, style = read_time(event.time)
        if style != ELAPSED:
            made = micros / MICROS + (WESTMOST_ZONE if style == LOCAL else 0)
    return now - min(made, written or now, now)
