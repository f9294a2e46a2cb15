"""The worker's main loop: gather messages, learn, commit; follow rebalances; outlast the broker."""

from __future__ import annotations

import logging
import time
from bisect import bisect_left
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import closing
from operator import attrgetter
from typing import TYPE_CHECKING

from idestream_consumers.kafka.garbage import paced_collector
from idestream_consumers.kafka.partition import Failing, Partition, Work
from idestream_consumers.kafka.precompile import precompile
from idestream_core.errors import UserError
from idestream_core.transport.client import HOPELESS, OFFSETS_GONE, KafkaError, Unreachable
from idestream_core.transport.member import Member
from idestream_core.transport.registry import RegistryUnavailable

if TYPE_CHECKING:
    from kafka.consumer.fetcher import ConsumerRecord

    from idestream_consumers.kafka.job import Job
    from idestream_consumers.reporting.monitor import Monitor
    from idestream_core.transport.group import Group

log = logging.getLogger(__name__)

MOST_MESSAGES = 20_000  # in one turn; by then a commit's cost has vanished
FIRST_MESSAGES = 256  # until it is known how long a message takes
TURN_SECONDS = 1  # of learning, so that a slow model still commits and polls in time
TURN_BYTES = 8 << 20  # of decoded records; learning from them takes several times as much memory
PROBE_SECONDS = 2  # an idle poll does not tell whether the broker is there, so it is asked this often
SLOW_COMMIT_SECONDS = 5  # after this, the worker is not ready, and a stop no longer waits
LOST_COMMIT_SECONDS = 20  # longer than a request may take; taking the partition again settles the outcome
RETRY_SECONDS = 1
OTHERS_SECONDS = 20  # a worker that has not moved for this long, and is still a member, is alive but idle
CHECK_SECONDS = 60  # topics can be deleted, replaced or reconfigured under a running worker

# These pass: the worker drops what is in doubt, waits, and takes the partition again.
SETBACKS = (KafkaError, Unreachable, RegistryUnavailable)


class Worker:
    def __init__(self, group: Group, job: Job, monitor: Monitor, stop_asked: Callable[[], bool]) -> None:
        self._group, self._job, self._monitor, self._stop_asked = group, job, monitor, stop_asked
        self._finished = False
        precompile(job.settings)
        self._member = Member(group.connection, group.layout)
        self._owned: dict[int, Partition] = {}
        self._most = FIRST_MESSAGES
        self._heard = self._busy = time.monotonic()  # when the broker last answered, and work was last seen
        self._setback: str | None = None  # the last one, until the worker is ready again
        self._check_at = time.monotonic() + CHECK_SECONDS
        self._left, self._left_since = dict[int, int](), 0.0  # unfinished partitions, for --until-idle

    def run(self) -> None:
        """Work until stopped or idle. Then save, so that the next start replays nothing."""
        with closing(self._member), paced_collector() as self._collect:
            try:
                while not self._stopping:
                    self._breathe()
                    try:
                        self._turn()
                    except SETBACKS as error:
                        self._back_off(error)
            finally:
                self._monitor.ready = False
                self._save_and_close()

    @property
    def _stopping(self) -> bool:
        return self._finished or self._stop_asked()

    def _breathe(self) -> None:
        """Between turns, and now and then in a replay."""
        self._monitor.tick()
        self._collect()

    def _open(self, number: int) -> Partition:
        return Partition(self._group, self._job, self._monitor, number, self._breathe)

    def _turn(self) -> None:
        if time.monotonic() >= self._check_at:
            self._group.prepare_once()  # names a topic or an ACL that has gone
            self._probe()
            self._check_at = time.monotonic() + CHECK_SECONDS
        gathered = self._member.gather(self._most)
        if gathered is None:
            self._monitor.ready = False
            self._follow_assignment()
            return
        self._work_on(gathered)
        if missing := self._member.partitions - self._owned.keys():
            self._take(missing)
            return
        if time.monotonic() - self._heard > PROBE_SECONDS:
            self._probe()
        if self._setback:
            if not gathered and any(map(self._lag, self._owned.values())):
                return  # the messages that failed have yet to be tried again
            log.info("working again")
        self._monitor.ready, self._setback = True, None
        if self._job.until_idle is not None and time.monotonic() - self._busy > self._job.until_idle:
            self._finished = self._drained()

    def _work_on(self, gathered: dict[int, list[ConsumerRecord]]) -> None:
        """The partitions' transactions run side by side, and all have ended before the next poll."""
        commits: dict[Future[int], tuple[Partition, Work]] = {}
        count, learning = 0, 0.0
        try:
            for number, partition in self._owned.items():
                messages = gathered.get(number, [])
                end = partition.offset
                if messages or (not gathered and self._lag(partition)):
                    end = self._member.position(number) or end
                if end == partition.offset and not (partition.unsaved and partition.checkpoint_due):
                    continue
                started = time.monotonic()
                work = self._process(partition, messages, end)
                learning += time.monotonic() - started
                count += bisect_left(messages, work.end, key=attrgetter("offset"))
                if work.end < end:
                    self._member.read_from({number: work.end})
                commits[partition.commit(work, self._member.identity)] = partition, work
        finally:
            self._await(commits)
        for number, partition in self._owned.items():
            self._monitor.set_lag(number, self._lag(partition))
        if count:
            self._busy = time.monotonic()
            size = sum(work.size for _, work in commits.values())
            self._pace(count, max(learning / TURN_SECONDS, size / TURN_BYTES))

    def _process(self, partition: Partition, messages: list[ConsumerRecord], end: int) -> Work:
        try:
            return partition.process(messages, end, self._job.keep_going)
        except Failing as failing:
            # The model has seen the rejects, so the sound messages before them need a fresh one.
            if sound := [message for message in messages if message.offset < failing.offset]:
                with closing(self._open(partition.number)) as fresh:
                    if fresh.offset == partition.offset:
                        work = fresh.process(sound, failing.offset, keep_going=True)
                        self._await(
                            {fresh.commit(work, self._member.identity, checkpoint=True): (fresh, work)}
                        )
            raise

    def _await(self, commits: dict[Future[int], tuple[Partition, Work]]) -> None:
        while pending := wait(commits, timeout=0.25).not_done:
            self._monitor.tick()
            if (silence := min(commits[outcome][0].silence for outcome in pending)) > SLOW_COMMIT_SECONDS:
                self._monitor.ready = False
                if self._stopping or silence > LOST_COMMIT_SECONDS:
                    break
        failure: BaseException | None = None
        for outcome, (partition, work) in commits.items():
            error = outcome.exception() if outcome.done() else Unreachable("Kafka did not answer a commit")
            if error is None:
                partition.settle(work, outcome.result())
                self._heard = time.monotonic()
            else:
                failure = error
        if failure:
            raise failure

    def _pace(self, count: int, load: float) -> None:
        """`count` messages took this share of a turn's time or memory."""
        if load > 1 or count == self._most:
            self._most = max(1, min(int(count / max(load, 1e-6)), 8 * count, MOST_MESSAGES))

    def _take(self, numbers: set[int]) -> None:
        self._monitor.ready = False
        if max(numbers) >= self._group.input.partitions:
            self._group.prepare()
        started = time.monotonic()
        for number in sorted(numbers):
            self._owned[number] = partition = self._open(number)
            self._member.read_from({number: partition.offset})
            self._busy = time.monotonic()
            if self._stopping or self._busy - started > TURN_SECONDS:
                return  # the others' turn comes after the next poll

    def _follow_assignment(self) -> None:
        """A partition that stays ours keeps its model: had another taken it meanwhile, we are fenced."""
        if self._member.was_rebalanced():
            self._monitor.count("rebalances")
            log.info(
                "assigned partitions: %s", ", ".join(map(str, sorted(self._member.partitions))) or "none"
            )
        elif not self._member.joined and time.monotonic() - self._heard > PROBE_SECONDS:
            self._probe()
        self._realign()

    def _realign(self) -> None:
        assigned = self._member.partitions
        for number, partition in list(self._owned.items()):
            if partition.unsettled or number not in assigned:
                self._owned.pop(number).close()
                self._monitor.forget(number)
        self._member.read_from({n: self._owned[n].offset if n in self._owned else None for n in assigned})
        self._busy = time.monotonic()

    def _back_off(self, error: Exception) -> None:
        self._monitor.ready = False
        if isinstance(error, HOPELESS):
            self._group.prepare()  # names the missing ACL, if it is one
            raise error
        if any(partition.unsettled for partition in self._owned.values()):
            self._monitor.count("aborts")
        if isinstance(error, OFFSETS_GONE):
            for partition in self._owned.values():
                partition.unsettled = True  # taking it again says what is missing
        reason = str(self._group.connection.explain(error))
        if reason != self._setback:
            log.warning("waiting to try again: %s", reason)
        self._realign()
        if self._setback:
            time.sleep(RETRY_SECONDS)
        self._setback, self._check_at = reason, 0

    def _probe(self) -> None:
        self._group.ends(list(self._owned) or [0])
        self._heard = time.monotonic()

    def _lag(self, partition: Partition) -> int:
        return max(0, (self._member.high_watermark(partition.number) or 0) - partition.offset)

    def _drained(self) -> bool:
        """Stay while another worker has work left, since it may die and leave that to us."""
        offsets = self._group.positions() | {number: one.offset for number, one in self._owned.items()}
        ends = self._group.ends(list(offsets))
        left = {number: offset for number, offset in offsets.items() if offset < ends[number]}
        if left != self._left or left.keys() & self._owned.keys():
            self._left, self._left_since = left, time.monotonic()
        return not left or time.monotonic() - self._left_since > OTHERS_SECONDS

    def _save_and_close(self) -> None:
        self._finished = True
        commits = {}
        try:
            for partition in self._owned.values():
                if partition.unsaved and not partition.unsettled:
                    work = partition.process([], partition.offset)
                    commits[partition.commit(work, self._member.identity, checkpoint=True)] = partition, work
            self._await(commits)
        except (*SETBACKS, UserError) as error:
            log.warning(
                "no last checkpoint (%s); the next start replays a little, and nothing is lost", error
            )
        finally:
            for partition in self._owned.values():
                partition.close()
