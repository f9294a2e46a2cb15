"""The worker's main loop: gather messages, learn, commit; follow rebalances; outlast the brokers."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Collection
from concurrent.futures import Future, wait
from contextlib import closing
from typing import TYPE_CHECKING, TypeVar

from idestream_consumers.kafka.garbage import paced_collector
from idestream_consumers.kafka.partition import Partition, TooManyRejects, Work
from idestream_consumers.kafka.session import Session
from idestream_consumers.precompile import precompile
from idestream_core.errors import UserError
from idestream_core.transport.clients.failures import (
    CHECK_ADDRESS,
    Denied,
    OffsetsGone,
    Retriable,
    Unreachable,
)
from idestream_core.transport.registry import RegistryUnavailable
from idestream_core.transport.transaction import Writer, writer_name
from idestream_core.transport.wire import Messages

if TYPE_CHECKING:
    from idestream_consumers.kafka.job import Job
    from idestream_consumers.reporting.monitor import Monitor
    from idestream_core.transport.clients.interface import Assignment
    from idestream_core.transport.group import Group, PartitionOffsets

log = logging.getLogger(__name__)
T = TypeVar("T")

MOST_MESSAGES = 100_000  # in one turn; under --by, each of thousands of devices costs a call a turn
FIRST_MESSAGES = 256  # until it is known how long a message takes
TURN_SECONDS = 1  # of learning, so that a slow model still commits and polls in time
TURN_BYTES = 8 << 20  # of decoded records; learning from them takes several times as much memory
PROBE_SECONDS = 1  # an idle poll does not tell whether the broker is there, so it is asked this often
SLOW_COMMIT_SECONDS = 5  # after this, the worker is not ready, and a stop no longer waits
LOST_COMMIT_SECONDS = 15  # longer than an election takes; fencing the writer then settles the outcome
RETRY_SECONDS = 0.5
OTHERS_SECONDS = 20  # a worker that has not moved for this long, and is still a member, is alive but idle
CHECK_SECONDS = 60  # topics and ACLs can be changed under a running worker


class Worker:
    """After a retriable failure it keeps the models whose work is committed, and none of its clients."""

    def __init__(self, group: Group, job: Job, monitor: Monitor, stop_asked: Callable[[], bool]) -> None:
        self._group, self._job, self._monitor, self._stop_asked = group, job, monitor, stop_asked
        self._finished = False
        precompile(job.settings)
        self._session: Session | None = None
        self._owned: dict[int, Partition] = {}
        self._writers = group.with_retries(self._members)  # those that may leave a transaction open
        self._fenced: set[str] = set()
        self._most = FIRST_MESSAGES
        self._busy = time.monotonic()  # when work was last seen
        self._last_failure: str | None = None  # kept until the worker is ready again
        self._ends: dict[int, int] = {}  # of the input, at the last probe
        self._probe_at, self._check_at = 0.0, time.monotonic() + CHECK_SECONDS
        self._left, self._left_since = dict[int, int](), 0.0  # unfinished partitions, for --until-idle

    def run(self) -> None:
        """Work until stopped or idle. Then save, so that the next start replays nothing."""
        with paced_collector() as self._collect:
            try:
                while not self._stopping:
                    self._housekeeping()
                    try:
                        self._turn()
                    except (Retriable, RegistryUnavailable) as failure:
                        self._back_off(failure)
            except Denied:
                self._group.prepare()  # these name the missing ACL
                self._group.members()
                raise
            finally:
                self._monitor.ready = False
                self._save_and_close()

    @property
    def _stopping(self) -> bool:
        return self._finished or self._stop_asked()

    def _housekeeping(self) -> None:
        """Between turns, and now and then in a replay."""
        self._monitor.tick()
        self._collect()

    def _turn(self) -> None:
        if time.monotonic() >= self._check_at:
            self._group.prepare()  # names a topic or an ACL that has gone
            self._check_at = time.monotonic() + CHECK_SECONDS
        session = self._session = self._session or Session(self._group)
        if (assignment := session.poll()) is None:
            self._monitor.ready = False
            self._probe(session)
            return
        if assignment is not session.assignment:
            self._follow(session, assignment)
        if missing := assignment.partitions - self._owned.keys():
            self._take(missing)
        gathered = session.gather({number: one.offset for number, one in self._owned.items()}, self._most)
        self._work_on(gathered)
        self._probe(session)
        if assignment.partitions - self._owned.keys():
            return
        if self._last_failure:
            if not gathered and any(map(self._lag, self._owned.values())):
                return  # the messages that failed have yet to be tried again
            log.info("working again")
        self._monitor.ready, self._last_failure = True, None
        if self._job.until_idle is not None and time.monotonic() - self._busy > self._job.until_idle:
            self._finished = self._drained()

    def _work_on(self, gathered: dict[int, Messages]) -> None:
        works: dict[Partition, Work] = {}
        started = time.monotonic()
        try:
            for number, partition in self._owned.items():
                if number in gathered or (partition.unsaved and partition.checkpoint_due):
                    self._process(partition, gathered.get(number, Messages(partition.offset)), works)
        finally:
            learning = time.monotonic() - started
            self._commit(works)
        if count := sum(len(work.messages) for work in works.values()):
            self._busy = time.monotonic()
            size = sum(work.size for work in works.values())
            self._pace(count, max(learning / TURN_SECONDS, size / TURN_BYTES))

    def _process(self, partition: Partition, messages: Messages, works: dict[Partition, Work]) -> None:
        try:
            works[partition] = partition.process(messages, self._job.keep_going)
        except TooManyRejects as failing:
            # The model has seen the rejects, so the usable messages before them need a fresh one.
            if usable := messages.before(failing.offset):
                [offsets] = self._group.partition_offsets([partition.number])
                fresh = self._owned[partition.number] = self._open(offsets)
                if fresh.offset == partition.offset:
                    works[fresh] = fresh.process(usable, keep_going=True)
            raise

    def _commit(self, works: dict[Partition, Work], checkpoint: bool = False) -> None:
        """One transaction holds the work of all partitions, and ends before the group is polled again."""
        if not works:
            return
        if not (
            self._session and (writer := self._session.writer) and (assignment := self._session.assignment)
        ):
            raise Retriable("the worker is not in its group")
        started = time.monotonic()
        self._group.check_topics()
        writes = {partition.number: partition.writes(work, checkpoint) for partition, work in works.items()}
        written = self._await(writer, writer.commit(writes, assignment.group_metadata))
        self._monitor.time("commit", time.monotonic() - started)
        for partition, work in works.items():
            partition.on_commit(work, written[partition.number])

    def _await(self, writer: Writer, outcome: Future[T]) -> T:
        while wait([outcome], timeout=0.25).not_done:
            self._monitor.tick()
            if (silence := time.monotonic() - writer.last_progress) > SLOW_COMMIT_SECONDS:
                self._monitor.ready = False
                if self._stopping or silence > LOST_COMMIT_SECONDS:
                    raise Unreachable("Kafka did not answer a transaction")
        return outcome.result()

    def _pace(self, count: int, load: float) -> None:
        """`count` messages took this share of a turn's time or memory."""
        if load > 1 or count == self._most:
            self._most = max(1, min(int(count / max(load, 1e-6)), 8 * count, MOST_MESSAGES))

    def _follow(self, session: Session, assignment: Assignment) -> None:
        """A partition that stays ours keeps its model, unless another worker has written to it meanwhile."""
        self._monitor.count("rebalances")
        log.info("assigned partitions: %s", ", ".join(map(str, sorted(assignment.partitions))) or "none")
        if max(assignment.partitions, default=0) >= self._group.input.partitions:
            self._group.prepare()
        self._fence_departed(())
        kept = assignment.partitions & self._owned.keys()
        ends = self._group.checkpoint_ends(kept) if kept else {}
        self._release([n for n, one in self._owned.items() if n not in kept or ends[n] > one.checkpoints_end])
        session.adopt(assignment)
        self._writers.add(writer_name(assignment.member_id))
        self._busy = time.monotonic()

    def _take(self, numbers: Collection[int]) -> None:
        self._monitor.ready = False
        partition_offsets = self._group.partition_offsets(numbers)
        if writers := {one.writer for one in partition_offsets if one.writer} - self._writers - self._fenced:
            self._fence_departed(writers)
        started = time.monotonic()
        for offsets in partition_offsets:
            self._owned[offsets.partition] = self._open(offsets)
            self._busy = time.monotonic()
            if self._stopping or self._busy - started > TURN_SECONDS:
                return  # the others' turn comes after the next poll

    def _open(self, offsets: PartitionOffsets) -> Partition:
        return Partition(self._group, self._job, self._monitor, offsets, self._housekeeping)

    def _members(self) -> set[str]:
        return {writer_name(member.id) for member in self._group.members()}

    def _fence_departed(self, writers: Collection[str]) -> None:
        """Else what a dead worker left open would hold up every reader until its transaction timed out."""
        members = self._members()
        self._writers |= members.union(writers) - self._fenced
        for name in sorted(self._writers - members):
            with closing(self._group.writer(name)) as writer:
                self._await(writer, writer.fence())
            self._writers.discard(name)
            self._fenced.add(name)
            self._housekeeping()

    def _release(self, numbers: Collection[int]) -> None:
        for number in numbers:
            del self._owned[number]
            self._monitor.forget(number)

    def _back_off(self, failure: Exception) -> None:
        self._monitor.ready = False
        if uncommitted := [number for number, partition in self._owned.items() if partition.uncommitted]:
            self._monitor.count("aborts")
        # Taking a partition again says which of its offsets are missing.
        self._release(list(self._owned) if isinstance(failure, OffsetsGone) else uncommitted)
        if str(failure) != self._last_failure:
            log.warning("waiting to try again: %s", str(failure).removesuffix(CHECK_ADDRESS))  # it has worked
        if self._session and isinstance(failure, RegistryUnavailable):
            self._session.rewind()
        else:
            self._disconnect()
        if self._last_failure:
            time.sleep(RETRY_SECONDS)
        self._last_failure, self._check_at = str(failure), 0

    def _disconnect(self) -> None:
        if self._session:
            self._session.close()
        self._session = None
        self._group.disconnect()

    def _probe(self, session: Session) -> None:
        if time.monotonic() >= self._probe_at:
            self._ends = self._group.offsets_at("latest", list(self._owned) or [0])
            self._probe_at = time.monotonic() + PROBE_SECONDS
            if session.assignment:
                session.check_progress(self._ends)
        for number, partition in self._owned.items():
            self._monitor.set_lag(number, self._lag(partition))

    def _lag(self, partition: Partition) -> int:
        return max(0, self._ends.get(partition.number, 0) - partition.offset)

    def _drained(self) -> bool:
        """Stay while another worker has work left, since it may die and leave that to us."""
        offsets = self._group.positions() | {number: one.offset for number, one in self._owned.items()}
        ends = self._group.offsets_at("latest", offsets)
        left = {number: offset for number, offset in offsets.items() if offset < ends[number]}
        if left != self._left or left.keys() & self._owned.keys():
            self._left, self._left_since = left, time.monotonic()
        return not left or time.monotonic() - self._left_since > OTHERS_SECONDS

    def _save_and_close(self) -> None:
        self._finished = True
        unsaved = [one for one in self._owned.values() if one.unsaved and not one.uncommitted]
        try:
            self._commit({one: one.process(Messages(one.offset)) for one in unsaved}, checkpoint=True)
        except UserError as error:
            log.warning(
                "no last checkpoint (%s); the next start replays a little, and nothing is lost", error
            )
        finally:
            self._disconnect()
