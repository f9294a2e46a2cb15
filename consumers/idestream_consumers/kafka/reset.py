"""The way forward after a refusal: drop a group's models, or move it past offsets that are gone."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing
from typing import TYPE_CHECKING, TypeVar

from msgspec.structs import replace

from idestream_consumers.kafka.notices import event_messages
from idestream_core.errors import SettingError, StateError, UserError
from idestream_core.models.events import Event
from idestream_core.transport.checkpoints import CommitMetadata, Progress
from idestream_core.transport.clients.interface import SESSION_MS, TRANSACTION_SECONDS
from idestream_core.transport.transaction import PartitionWrites

if TYPE_CHECKING:
    from idestream_core.transport.group import Group, PartitionOffsets
    from idestream_core.transport.positions import Start

T = TypeVar("T")
WRITER = "reset"


def reset_group(
    group: Group, partitions: Sequence[int], keep_model: bool, start: Start | None
) -> Iterator[str]:
    """Reset each partition, or all, in a transaction of its own, and say what was done."""
    layout = group.layout
    if not group.with_retries(group.exists):
        raise UserError(f"the group {layout.group} has neither offsets nor checkpoints; check its name")
    group.with_retries(group.prepare)
    if unknown := [number for number in partitions if number >= group.input.partitions]:
        raise SettingError(f"{layout.topic} has no partition {unknown[0]}")
    deadline = time.monotonic() + 2 * SESSION_MS / 1000  # a killed worker stays a member for a while
    while group.members() and time.monotonic() < deadline:
        time.sleep(0.5)

    def refuse_workers() -> None:
        if group.members():
            raise UserError(f"the group {layout.group} has running workers; stop them first")

    refuse_workers()
    numbers = partitions or group.partitions
    for name in sorted({WRITER}.union(one.writer or WRITER for one in group.partition_offsets(numbers))):
        with closing(group.writer(name)) as departed:
            _confirmed(departed.fence())
    with closing(group.writer(WRITER)) as writer:
        for offsets in group.partition_offsets(numbers):
            writes, line = _reset_partition(group, offsets, keep_model, start)
            if writes:
                _confirmed(writer.commit({offsets.partition: writes}, None, refuse_workers))
            yield f"partition {offsets.partition}: {line}"


def _confirmed(outcome: Future[T]) -> T:
    try:
        return outcome.result(TRANSACTION_SECONDS)
    except TimeoutError:
        raise UserError("Kafka did not confirm the reset; run it again") from None


def _reset_partition(
    group: Group, offsets: PartitionOffsets, keep_model: bool, start: Start | None
) -> tuple[PartitionWrites | None, str]:
    number, first = offsets.partition, offsets.input.start
    checkpoints = group.read_checkpoints(offsets)
    try:
        last = checkpoints.progress()
        if last and keep_model:
            checkpoints.take_parts(last)
    except StateError as error:
        if keep_model:
            raise StateError(f"cannot keep the model of partition {number}: {error}") from error
        last = checkpoints.last_valid_progress
    if last:
        group.refuse_other_owner(last)
    known = _furthest(group, offsets, last)

    replaced = known.topic_id != group.input.id or known.offset > offsets.input.stop
    if start is not None:
        offset = group.offsets_at(start, [number])[number]
    elif keep_model and known == last and not replaced and known.checkpoint_offset >= first:
        return None, "nothing is lost, so nothing was changed"
    else:
        offset = first if replaced else max(first, known.offset)

    answered = 0 if replaced else max(known.answered, known.offset)
    is_back = not replaced and offset < known.offset
    progress = replace(
        known,
        topic_id=group.input.id,
        offset=offset,
        checkpoint_offset=offset,
        fingerprint=None,
        answered=answered,
        repeat=known.repeat + is_back,
    )
    entries = [] if keep_model else checkpoints.save({}, whole=True)
    entries.append(checkpoints.progress_entry(progress))
    is_kept = keep_model and last is not None
    event = Event(
        "reset", progress.rows, next(iter(progress.next_ids), ""), change="kept" if is_kept else "afresh"
    )
    stamp = {"partition": number, "offset": offset}
    line = f"{'keeps its model' if is_kept else 'starts afresh'} at offset {offset}"
    if offset < answered:
        stamp |= {"repeat": progress.repeat, "repeat_until": answered}
        line += f"; answers before offset {answered} come again, with repeat={progress.repeat}"
    elif offset > known.offset and not replaced:
        line += f", skipping {offset - known.offset:,} offsets"
    metadata = CommitMetadata(checkpoints.first_offset, progress.rows, progress.next_ids)
    messages = {group.layout.events: event_messages([event], stamp)}
    return PartitionWrites(messages, entries, offset, metadata), line


def _furthest(group: Group, offsets: PartitionOffsets, last: Progress | None) -> Progress:
    """The offset, rows and ids that are used up, by the checkpoint topic or else by the group."""
    known, committed = last or group.progress_at(offsets.input.start), offsets.committed
    if committed and (metadata := committed.metadata) and (last is None or metadata.rows > last.rows):
        return replace(known, offset=committed.offset, rows=metadata.rows, next_ids=metadata.next_ids)
    return known
