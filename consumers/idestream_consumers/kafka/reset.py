"""The way forward after a refusal: drop a group's models, or move it past offsets that are gone."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import TYPE_CHECKING

from msgspec.structs import replace

from idestream_core.errors import SettingError, StateError, UserError
from idestream_core.transport.checkpoints import Note, Progress
from idestream_core.transport.member import SESSION_MS
from idestream_core.transport.transaction import TRANSACTION_SECONDS

if TYPE_CHECKING:
    from idestream_core.transport.group import Group
    from idestream_core.transport.positions import Start


def reset_group(
    group: Group, partitions: Sequence[int], keep_model: bool, start: Start | None
) -> Iterator[str]:
    """Reset each partition, or all, in a transaction of its own, and say what was done."""
    layout = group.layout
    if not group.exists():
        raise UserError(f"the group {layout.group} has neither offsets nor checkpoints; check its name")
    group.prepare()
    if unknown := [number for number in partitions if number >= group.input.partitions]:
        raise SettingError(f"{layout.topic} has no partition {unknown[0]}")
    deadline = time.monotonic() + 2 * SESSION_MS / 1000  # a killed worker stays a member for a while
    while group.members():
        if time.monotonic() > deadline:
            raise UserError(f"the group {layout.group} has running workers; stop them first")
        time.sleep(0.5)
    for number in partitions or range(group.input.partitions):
        yield f"partition {number}: {_reset_partition(group, number, keep_model, start)}"


def _reset_partition(group: Group, number: int, keep_model: bool, start: Start | None) -> str:
    with closing(group.writer(number)) as writer:
        checkpoints = group.read_checkpoints(number)
        first = group.offset_at("earliest", number)
        try:
            last = checkpoints.progress()
            if last and keep_model:
                checkpoints.take_parts(last)
        except StateError as error:
            if keep_model:
                raise StateError(f"cannot keep the model of partition {number}: {error}") from error
            last = checkpoints.last_sound_progress
        if last:
            group.refuse_other_owner(last)
        known = _furthest(group, number, last, first)

        replaced = known.topic_id != group.input.id or known.offset > group.high_watermark(number)
        if start is not None:
            offset = group.offset_at(start, number)
        elif keep_model and known == last and not replaced and known.checkpoint_offset >= first:
            return "nothing is lost, so nothing was changed"
        else:
            offset = first if replaced else max(first, known.offset)

        entries = [] if keep_model else checkpoints.save({}, whole=True)
        progress = replace(
            known, topic_id=group.input.id, offset=offset, checkpoint_offset=offset, fingerprint=None
        )
        entries.append(checkpoints.seal(progress))
        note = Note(checkpoints.first_offset, progress.rows, progress.next_ids)
        writer.begin()
        outcome = writer.commit(
            group.layout.checkpoints, entries, group.source(number), offset, note.encode(), group.layout.group
        )
        try:
            outcome.result(TRANSACTION_SECONDS)
        except TimeoutError:
            raise UserError(f"Kafka did not confirm the reset of partition {number}; run it again") from None

    model = "keeps its model" if keep_model and last else "starts afresh"
    skipped = (
        f", skipping {offset - known.offset:,} offsets" if offset > known.offset and not replaced else ""
    )
    return f"{model} at offset {offset}{skipped}"


def _furthest(group: Group, number: int, last: Progress | None, first: int) -> Progress:
    """The offset, rows and ids that are used up, by the checkpoint topic or else by the group."""
    known = last or group.progress_at(first)
    committed = group.committed(number)
    if committed and (note := committed.note) and (last is None or note.rows > last.rows):
        return replace(known, offset=committed.offset, rows=note.rows, next_ids=note.next_ids)
    return known
