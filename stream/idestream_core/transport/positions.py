"""Where in a topic to begin."""

from __future__ import annotations

from collections.abc import Collection
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Literal

from idestream_core.errors import SettingError

if TYPE_CHECKING:
    from idestream_core.transport.clients.interface import Admin

Start = Literal["earliest", "latest"] | int  # a time is in milliseconds since the epoch


def parse_start(text: str) -> Start:
    """
    >>> parse_start("1970-01-01T00:01"), parse_start("1970-01-01 02:00+01:00"), parse_start("latest")
    (60000, 3600000, 'latest')
    """
    if text == "earliest" or text == "latest":
        return text  # type: ignore[return-value]
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise SettingError(
            f"--from takes earliest, latest or a time such as 2026-05-01T08:00 (UTC), not {text!r}"
        ) from None
    return max(0, int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000))


def find_offsets(admin: Admin, topic: str, partitions: Collection[int], start: Start) -> dict[int, int]:
    """A time after the last message stands for the end."""
    if not isinstance(start, int):
        return admin.offsets(topic, partitions, start)
    ends = admin.offsets(topic, partitions, "latest")
    return ends | {number: at for number, at in admin.offsets(topic, partitions, start).items() if at >= 0}
