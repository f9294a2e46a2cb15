"""The terms that decoding, encoding and sending share."""

from typing import Literal, NamedTuple

Format = Literal["json", "arrow", "avro", "json-schema"]
Headers = list[tuple[str, bytes]]


class Outgoing(NamedTuple):
    key: bytes | None
    value: bytes
    headers: Headers
