"""What a user asks of a worker."""

from dataclasses import dataclass

from idestream_core.settings import Settings
from idestream_core.transport.decoding import Decoder


@dataclass(frozen=True)
class Job:
    settings: Settings
    decoder: Decoder
    until_idle: float | None = None  # seconds
    keep_going: bool = False  # commit even if nearly all messages are rejects
    reject_payloads: bool = False
