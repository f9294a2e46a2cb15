"""Events and rejects as messages."""

from collections.abc import Iterable, Mapping

import msgspec

from idestream_core.models.events import Event
from idestream_core.pipeline.result import Reject
from idestream_core.transport.wire import Message

PAYLOAD_BYTES = 100_000  # escaped, a longer one might not fit in a message


def event_messages(events: Iterable[Event], stamp: Mapping[str, int]) -> list[Message]:
    """Keyed by device, if there is one. `stamp` holds the partition, and whatever else each is to carry."""
    return [
        (
            event.device.encode() if event.device else None,
            msgspec.json.encode({**event.to_dict(), **stamp}),
            [],
        )
        for event in events
    ]


def reject_messages(rejects: Iterable[Reject], stamp: Mapping[str, int], payloads: bool) -> list[Message]:
    messages: list[Message] = []
    for reject in rejects:
        reason, detail, payload = reject.fault
        notice = {"row": reject.row, **stamp, "offset": reject.position, "reason": reason, "detail": detail}
        if payloads and payload is not None:
            notice["payload"] = payload[:PAYLOAD_BYTES].decode(errors="backslashreplace")
        messages.append((None, msgspec.json.encode(notice), []))
    return messages
