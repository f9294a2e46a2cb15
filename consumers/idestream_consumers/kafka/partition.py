"""One input partition in the hands of a worker: its pipeline, its producer and its transactions."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace

from idestream_consumers.kafka.notices import event_messages, reject_messages
from idestream_consumers.kafka.restore import restore
from idestream_core.errors import UserError
from idestream_core.transport.checkpoints import Note
from idestream_core.transport.encoding import encode_outputs
from idestream_core.transport.summaries import Summariser

if TYPE_CHECKING:
    from kafka import ConsumerGroupMetadata
    from kafka.consumer.fetcher import ConsumerRecord

    from idestream_consumers.kafka.job import Job
    from idestream_consumers.reporting.monitor import Monitor
    from idestream_core.pipeline.result import Result
    from idestream_core.transport.checkpoints import Entry
    from idestream_core.transport.group import Group
    from idestream_core.transport.sending import Message

log = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 5  # the most work that a replay has to repeat
CHECKPOINT_SHARE = 0.05  # of a worker's time, at most: a large state is saved less often
TRANSACTION_BYTES = 16 << 20  # of decoded records, since compressed frames can be far larger than they look


class Failing(UserError):
    """Nearly all recent records are rejects. The messages before `offset` were still sound."""

    def __init__(self, message: str, offset: int) -> None:
        super().__init__(message)
        self.offset = offset


@dataclass
class Work:
    """What the messages before `end` gave, until it is committed."""

    end: int
    oldest_ms: int | None = None  # the timestamp of the first message
    size: int = 0  # bytes of the decoded records
    results: list[Result] = field(default_factory=list)
    outputs: list[Message] = field(default_factory=list)
    summaries: list[Entry] = field(default_factory=list)


class Partition:
    """Creating one takes the partition over. If an error leaves it `unsettled`, close it and start anew."""

    def __init__(
        self, group: Group, job: Job, monitor: Monitor, number: int, breathe: Callable[[], None]
    ) -> None:
        self.number = number
        self.unsettled = False  # the pipeline is ahead of what is known to be committed
        self._group, self._job, self._monitor = group, job, monitor
        self._summariser = Summariser()
        started = time.monotonic()
        self._writer = group.writer(number)
        try:
            self._pipeline, self._progress, self._log, self._exact = restore(group, job, number, breathe)
        except BaseException:
            self._writer.close()
            raise
        if not self._exact and self._progress.fingerprint is not None:
            monitor.count("replay_mismatches")
            log.warning("partition %d: the replay ended in another state; going on with unused ids", number)
        monitor.watch(self._pipeline, number)
        monitor.time("restore", time.monotonic() - started)
        log.info("partition %d: going on at offset %d, row %d", number, self.offset, self._pipeline.rows)
        self._checkpoint_at = time.monotonic() + CHECKPOINT_SECONDS
        self._announced: tuple[str, ...] | None = None  # the features

    @property
    def offset(self) -> int:
        """Of the next message."""
        return self._progress.offset

    @property
    def unsaved(self) -> bool:
        """A restore would have to replay messages."""
        return self._progress.checkpoint_offset < self.offset

    @property
    def checkpoint_due(self) -> bool:
        return time.monotonic() >= self._checkpoint_at

    @property
    def silence(self) -> float:
        """Seconds since a commit last got ahead."""
        return time.monotonic() - self._writer.heard

    def process(self, messages: Sequence[ConsumerRecord], end: int, keep_going: bool = False) -> Work:
        """Learn from the messages before offset `end`, or from as many as one transaction should hold."""
        # If the registry is away, this raises and costs no model.
        batches = self._job.decoder.decode(messages)
        self.unsettled = True
        work = Work(end, messages[0].timestamp if messages else None)
        for decoded in batches:
            result = self._pipeline.process(decoded.batch)
            work.results.append(result)
            if not keep_going and (reason := self._pipeline.failing):
                raise self._failing(reason, work.results)
            work.outputs += encode_outputs(decoded, result, self.number)
            work.summaries += self._summariser.observe(self._pipeline, result)
            work.size += decoded.batch.table.nbytes
            if work.size > TRANSACTION_BYTES and decoded.batch.positions is not None:
                work.end = int(decoded.batch.positions[-1]) + 1
                break
        return work

    def commit(self, work: Work, member: ConsumerGroupMetadata, checkpoint: bool = False) -> Future[int]:
        """Start the transaction that holds all of `work` or none of it. When it is done, call `settle`."""
        layout, pipeline, writer, number = self._group.layout, self._pipeline, self._writer, self.number
        state = list(work.summaries)
        progress = replace(self._progress, offset=work.end, rows=pipeline.rows)
        if checkpoint or self.checkpoint_due or not self._exact:
            state += self._checkpoint()
            progress = replace(progress, checkpoint_offset=work.end)
        self._progress = replace(progress, next_ids=pipeline.next_ids, fingerprint=pipeline.fingerprint())
        state.append(self._log.seal(self._progress))
        note = Note(self._log.first_offset, pipeline.rows, pipeline.next_ids)

        self._began = time.monotonic()
        writer.begin()
        writer.send(layout.assignments, number, work.outputs)
        writer.send(layout.events, number, event_messages(work.results, number))
        writer.send(layout.rejects, number, reject_messages(work.results, number, self._job.reject_payloads))
        return writer.commit(
            layout.checkpoints, state, self._group.source(number), work.end, note.encode(), member
        )

    def settle(self, work: Work, last_written: int) -> None:
        """Count what is now committed."""
        self.unsettled = False
        self._log.end = last_written + 1
        self._monitor.time("commit", time.monotonic() - self._began)
        if work.oldest_ms is not None:
            self._monitor.time("latency", max(0, time.time() - work.oldest_ms / 1000))
        for result in work.results:
            self._monitor.observe(self._pipeline, result, self.number)
        features = work.results[-1].features if work.results else self._announced
        if features != self._announced and (columns := self._pipeline.describe_columns()):
            self._announced = features
            log.info("partition %d: %s", self.number, columns)

    def close(self) -> None:
        self._writer.close()

    def _checkpoint(self) -> list[Entry]:
        started = time.monotonic()
        entries = self._log.save(self._pipeline.checkpoint(changed_only=self._exact), whole=not self._exact)
        self._exact = True
        seconds = time.monotonic() - started
        self._checkpoint_at = time.monotonic() + max(CHECKPOINT_SECONDS, seconds / CHECKPOINT_SHARE)
        self._monitor.time("checkpoint", seconds)
        return entries

    def _failing(self, reason: str, results: Sequence[Result]) -> Failing:
        """The trouble began where the lead of accepted records over rejected ones starts its deepest fall."""
        rejects = [reject for result in results for reject in result.rejects]
        lead = np.array([reject.row for reject in rejects]) - 2 * np.arange(len(rejects))
        deepest = np.argmax(np.maximum.accumulate(lead) - lead)
        offset = rejects[np.argmax(lead[: deepest + 1])].position or self.offset
        return Failing(
            f"stopped at offset {offset} of {self._group.layout.topic} partition {self.number}: {reason}. "
            "Nothing from there on was committed. Mend the producer or the options, and pass "
            "--keep-going to send such messages to the rejects",
            offset,
        )
