"""Bring a partition's pipeline back to where its last transaction left it, or refuse."""

from __future__ import annotations

import logging
import shlex
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from idestream_core.errors import StateError, UserError
from idestream_core.pipeline.pipeline import Pipeline
from idestream_core.transport.checkpoints import CheckpointLog, Progress

if TYPE_CHECKING:
    from idestream_consumers.kafka.job import Job
    from idestream_core.transport.group import Committed, Group

log = logging.getLogger(__name__)


class Restored(NamedTuple):
    pipeline: Pipeline
    progress: Progress
    checkpoints: CheckpointLog
    exact: bool  # the saved parts and a replay give this very pipeline


def restore(group: Group, job: Job, partition: int, breathe: Callable[[], None]) -> Restored:
    layout = group.layout
    committed = group.committed(partition)
    checkpoints = group.read_checkpoints(
        partition, committed.note.read_from if committed and committed.note else 0
    )
    pipeline = Pipeline(job.settings)
    try:
        progress = _find_progress(group, partition, checkpoints, committed)
        if parts := checkpoints.take_parts(progress):
            pipeline.restore(parts)
    except StateError as error:
        raise StateError(
            f"cannot continue from {layout.checkpoints} partition {partition}: {error}. Start the worker "
            f"with the release and options that wrote it, or start afresh with `{_reset_command(group)}`"
        ) from error
    _check_input(group, partition, progress)

    for messages in group.read_input(partition, progress.checkpoint_offset, progress.offset):
        for decoded in job.decoder.decode(messages):
            pipeline.process(decoded.batch)
        breathe()
    exact = pipeline.fingerprint() == progress.fingerprint
    if not exact:
        pipeline.skip_ids(progress.next_ids)
        pipeline.skip_rows(progress.rows)
    return Restored(pipeline, progress, checkpoints, exact)


def _find_progress(
    group: Group, partition: int, checkpoints: CheckpointLog, committed: Committed | None
) -> Progress:
    progress = checkpoints.progress()
    if committed and committed.note and committed.note.saved:
        if progress is None or progress.offset < committed.offset:
            raise StateError(f"the group has read up to offset {committed.offset}, but that state is gone")
    elif committed and progress and committed.offset != progress.offset:
        log.warning(
            "partition %d: the group's offset was moved to %d, but the model goes on from %d; "
            "to move both, use `%s --from`",
            *(partition, committed.offset, progress.offset, _reset_command(group)),
        )
    if progress is None:
        return group.progress_at(committed.offset if committed else group.offset_at("earliest", partition))
    group.refuse_other_owner(progress)
    return progress


def _check_input(group: Group, partition: int, progress: Progress) -> None:
    first, end = group.offset_at("earliest", partition), group.high_watermark(partition)
    if progress.topic_id != group.input.id:
        fault = "is not the one that the checkpoint was made on: the topic was replaced"
    elif progress.offset > end:
        fault = f"ends at offset {end}, though the group has read up to {progress.offset}"
    elif progress.checkpoint_offset < first:
        fault = f"has lost offsets {progress.checkpoint_offset} to {first - 1}, still needed, to retention"
    else:
        return
    raise UserError(
        f"{group.layout.topic} partition {partition} {fault}. "
        f"To go on with what is there, run `{_reset_command(group)} --keep-model`"
    )


def _reset_command(group: Group) -> str:
    options = ["--bootstrap-servers", group.connection.bootstrap_servers, *group.layout.options()]
    return f"idestream reset {shlex.join(options)}"
