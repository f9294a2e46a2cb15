"""Events and rejects as messages."""

from collections.abc import Sequence

import msgspec

from idestream_core.pipeline.result import Result
from idestream_core.transport.sending import Message

PAYLOAD_BYTES = 100_000  # escaped, a longer one might not fit in a message


def event_messages(results: Sequence[Result], partition: int) -> list[Message]:
    """Keyed by device, if there is one."""
    return [
        (event.device.encode() if event.device else None, msgspec.json.encode(fields), [])
        for result in results
        for event in result.events
        for fields in [event.to_dict() | {"partition": partition}]
    ]


def reject_messages(results: Sequence[Result], partition: int, payloads: bool) -> list[Message]:
    messages: list[Message] = []
    for result in results:
        for reject in result.rejects:
            reason, detail, payload = reject.fault
            fields = {"row": reject.row, "partition": partition, "offset": reject.position}
            notice = fields | {"reason": reason, "detail": detail}
            if payloads and payload is not None:
                notice["payload"] = payload[:PAYLOAD_BYTES].decode(errors="backslashreplace")
            messages.append((None, msgspec.json.encode(notice), []))
    return messages
