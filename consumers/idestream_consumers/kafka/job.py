"""What a user asks of a worker."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from idestream_core.pipeline.pipeline import Pipeline
from idestream_core.pipeline.saving import load
from idestream_core.settings import Settings

if TYPE_CHECKING:
    from idestream_consumers.sinks.webhook import Webhook
    from idestream_core.transport.decoding import Decoder


@dataclass(frozen=True)
class Job:
    settings: Settings
    decoder: Decoder
    learn: bool = True
    saved: bytes | None = None  # the models with which a partition begins, as --save writes them
    until_idle: float | None = None  # seconds
    keep_going: bool = False  # commit even if nearly all messages are rejects
    reject_payloads: bool = False
    webhook: Webhook | None = None

    def new_pipeline(self) -> Pipeline:
        pipeline = Pipeline(self.settings)
        if self.saved is not None:
            load(pipeline, self.saved)
            if not self.learn:
                pipeline.rewind()  # nothing is continued, so rows are those of this partition
        return pipeline
