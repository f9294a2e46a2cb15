"""One input partition on a worker: its pipeline, and what it writes in each transaction."""

from __future__ import annotations

import logging
import time
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace

from idestream_consumers.kafka.notices import event_messages, reject_messages
from idestream_consumers.kafka.restore import restore
from idestream_consumers.kafka.schedule import CheckpointSchedule
from idestream_consumers.reporting.words import TOLD_EVENTS, describe_event
from idestream_core.errors import UserError
from idestream_core.models.events import Event
from idestream_core.transport.checkpoints import CommitMetadata
from idestream_core.transport.encoding import encode_outputs
from idestream_core.transport.summaries import Summariser
from idestream_core.transport.transaction import PartitionWrites

if TYPE_CHECKING:
    from idestream_consumers.kafka.job import Job
    from idestream_consumers.reporting.monitor import Monitor
    from idestream_core.arrays import Ints
    from idestream_core.pipeline.result import Result
    from idestream_core.transport.checkpoints import Entry
    from idestream_core.transport.group import Group, PartitionOffsets
    from idestream_core.transport.wire import Message, Messages

log = logging.getLogger(__name__)

TRANSACTION_BYTES = 16 << 20  # of decoded records, since compressed frames can be far larger than they look


class TooManyRejects(UserError):
    """Nearly all recent records are rejects. The messages before `offset` were still usable."""

    def __init__(self, message: str, offset: int) -> None:
        super().__init__(message)
        self.offset = offset


@dataclass
class Work:
    """What `messages` gave, until it is committed."""

    messages: Messages
    stamp: dict[str, int]  # what each of its outputs, events and rejects carries
    size: int = 0  # bytes of the decoded records
    results: list[Result] = field(default_factory=list)
    first_rows: list[int] = field(default_factory=list)  # of each result
    offsets: list[Ints] = field(default_factory=list)  # of each result's records
    outputs: list[Message] = field(default_factory=list)
    summaries: list[Entry] = field(default_factory=list)

    def written(self, row: int) -> float:
        """When the message that held a row was written, in seconds since 1970."""
        index = max(0, bisect_right(self.first_rows, row) - 1)
        offset = int(self.offsets[index][max(0, row - self.first_rows[index])])
        timestamp = self.messages.timestamp(bisect_left(self.messages.offsets, offset))
        return timestamp / 1000 if timestamp >= 0 else time.time()


class Partition:
    """Creating one restores the partition. If a failure leaves it `uncommitted`, drop it and start anew."""

    def __init__(
        self,
        group: Group,
        job: Job,
        monitor: Monitor,
        offsets: PartitionOffsets,
        housekeeping: Callable[[], None],
    ) -> None:
        self.number = number = offsets.partition
        self.uncommitted = False  # the pipeline is ahead of what is known to be committed
        self.checkpoints_end = offsets.checkpoints.stop  # if that topic goes further, another has been here
        self._group, self._job, self._monitor = group, job, monitor
        self._summariser = Summariser()
        started = time.monotonic()
        restored = restore(group, job, offsets, housekeeping)
        self._pipeline, self._progress, self._log = restored.pipeline, restored.progress, restored.checkpoints
        self._is_saved, self._open_drifts = restored.is_saved, restored.open_drifts
        if restored.replay_differed:
            monitor.count("replay_mismatches")
            log.warning("partition %d: the replay ended in another state; going on with unused ids", number)
        monitor.watch(self._pipeline, number, self._open_drifts.events)
        monitor.time("restore", time.monotonic() - started)
        log.info("partition %d: going on at offset %d, row %d", number, self.offset, self._pipeline.rows)
        self._notices = self._announce(restored.changes)
        self._schedule = CheckpointSchedule(restored.size, group.retention_seconds)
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
        return self._schedule.due

    def process(self, messages: Messages, keep_going: bool = False) -> Work:
        """Learn from the messages, or from as many as one transaction should hold."""
        started, pipeline, stamp = time.thread_time(), self._pipeline, {"partition": self.number}
        if self.offset < self._progress.answered:
            messages, stamp["repeat"] = messages.before(self._progress.answered), self._progress.repeat
        batches = self._job.decoder.decode(messages)  # it raises if the registry is away: the model is kept
        self.uncommitted = True
        work = Work(messages, stamp)
        for decoded in batches:
            assert decoded.batch.positions is not None
            work.first_rows.append(pipeline.rows)
            work.offsets.append(decoded.batch.positions)
            work.results.append(result := pipeline.process(decoded.batch, self._job.learn))
            if not keep_going and (reason := pipeline.failing):
                raise self._failing(reason, work.results)
            work.outputs += encode_outputs(decoded, result, stamp)
            work.summaries += self._summariser.observe(pipeline, result)
            work.size += decoded.batch.table.nbytes
            if work.size > TRANSACTION_BYTES:
                work.messages = messages.before(int(decoded.batch.positions[-1]) + 1)
                break
        self._schedule.worked(work.messages.size, time.thread_time() - started)
        return work

    def writes(self, work: Work, checkpoint: bool = False) -> PartitionWrites:
        """All of `work` for a transaction. When that is committed, call `on_commit`."""
        layout, pipeline = self._group.layout, self._pipeline
        events = [event for result in work.results for event in result.events]
        self._open_drifts.observe(events)
        state = list(work.summaries)
        progress = replace(self._progress, offset=work.messages.end, rows=pipeline.rows)
        if checkpoint or self.checkpoint_due or not self._is_saved:
            state += self._checkpoint()
            progress = replace(progress, checkpoint_offset=progress.offset, learn=self._job.learn)
        else:
            state += self._log.save(self._open_drifts.parts(changed_only=True), whole=False)
        self._progress = replace(progress, next_ids=pipeline.next_ids, fingerprint=pipeline.fingerprint())
        state.append(self._log.progress_entry(self._progress))
        rejects = (reject for result in work.results for reject in result.rejects)
        messages = {
            layout.assignments: work.outputs,
            layout.events: self._notices + event_messages(events, work.stamp),
            layout.rejects: reject_messages(rejects, work.stamp, self._job.reject_payloads),
        }
        return PartitionWrites(
            messages,
            state,
            progress.offset,
            CommitMetadata(self._log.first_offset, pipeline.rows, pipeline.next_ids),
        )

    def on_commit(self, work: Work, last_written: int) -> None:
        """Count and tell what is now committed."""
        self.uncommitted, self._notices = False, []
        self._log.end = last_written + 1
        self.checkpoints_end = self._log.end + 1  # the transaction's marker
        if work.results:
            self._monitor.time("latency", time.time() - work.written(0))
        for result in work.results:
            self._monitor.observe(self._pipeline, result, self.number, work.written)
            if result.features != self._announced and (columns := self._pipeline.describe_columns()):
                self._announced = result.features
                log.info("partition %d: %s", self.number, columns)
            for event in result.events:
                if event.type in TOLD_EVENTS:
                    log.info("partition %d: %s", self.number, describe_event(event))
            if self._job.webhook and "repeat" not in work.stamp:
                self._job.webhook.notify(result.events, self.number, work.written)

    def _announce(self, changes: list[str]) -> list[Message]:
        """The event that records where new settings took effect."""
        if not changes:
            return []
        log.info(
            "partition %d: new settings from offset %d: %s", self.number, self.offset, "; ".join(changes)
        )
        model = self._pipeline.settings.models[0]
        event = Event("settings", self._pipeline.rows, model, change="; ".join(changes))
        return event_messages([event], {"partition": self.number, "offset": self.offset})

    def _checkpoint(self) -> list[Entry]:
        started = time.monotonic()
        parts = self._pipeline.checkpoint(changed_only=self._is_saved)
        # A restore reads from the oldest part on, so a single stream's are all written again.
        parts |= self._open_drifts.parts(changed_only=self._is_saved and bool(self._job.settings.by))
        entries = self._log.save(parts, whole=not self._is_saved)
        self._is_saved = True
        seconds = time.monotonic() - started
        self._schedule.saved(sum(len(value or b"") for _, value in entries), seconds)
        self._monitor.time("checkpoint", seconds)
        return entries

    def _failing(self, reason: str, results: Sequence[Result]) -> TooManyRejects:
        """The trouble began where the lead of accepted records over rejected ones starts its deepest fall."""
        rejects = [reject for result in results for reject in result.rejects]
        lead = np.array([reject.row for reject in rejects]) - 2 * np.arange(len(rejects))
        deepest = np.argmax(np.maximum.accumulate(lead) - lead)
        offset = rejects[np.argmax(lead[: deepest + 1])].position or self.offset
        return TooManyRejects(
            f"stopped at offset {offset} of {self._group.layout.topic} partition {self.number}: {reason}. "
            "Nothing from there on was committed. Mend the producer or the options, and pass "
            "--keep-going to send such messages to the rejects",
            offset,
        )
