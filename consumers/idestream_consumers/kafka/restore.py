"""Bring a partition's pipeline back to where its last transaction left it, or refuse."""

from __future__ import annotations

import logging
import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from idestream_consumers.kafka.open_drifts import OpenDriftEvents
from idestream_core.errors import SettingError, StateError, UserError
from idestream_core.migration import is_old
from idestream_core.pipeline.blueprint import Blueprint
from idestream_core.pipeline.pipeline import Pipeline, stored_settings
from idestream_core.transport.checkpoints import CheckpointLog, Progress

if TYPE_CHECKING:
    from idestream_consumers.kafka.job import Job
    from idestream_core.settings import Settings
    from idestream_core.transport.group import Group, PartitionOffsets

log = logging.getLogger(__name__)

IDS_PER_PARTITION = 10**9  # under --by, so that a device that moves never meets one of its ids again


class Restored(NamedTuple):
    pipeline: Pipeline
    progress: Progress
    checkpoints: CheckpointLog
    open_drifts: OpenDriftEvents
    size: int  # bytes of the saved parts
    is_saved: bool  # those parts and a replay give this very pipeline
    replay_differed: bool
    changes: list[str]  # a sentence for each setting that is new from `progress.offset` on


def restore(group: Group, job: Job, offsets: PartitionOffsets, housekeeping: Callable[[], None]) -> Restored:
    """Committed messages are replayed under the settings that answered them. Then the job's take over."""
    number, metadata = offsets.partition, offsets.committed and offsets.committed.metadata
    checkpoints = group.read_checkpoints(offsets, metadata.read_from if metadata else 0)
    with _refusing(group, number):
        progress = _find_progress(group, offsets, checkpoints)
        parts = checkpoints.take_parts(progress)
        open_drifts = OpenDriftEvents(parts, job.settings.max_devices)
        size = sum(map(len, parts.values()))
        if parts:
            pipeline = Pipeline(stored_settings(parts))
            pipeline.restore(parts)
        else:
            pipeline = job.new_pipeline()
    if parts and job.saved is not None:
        log.info("partition %d has models of its own, so --load does not apply to it", number)
    _check_input(group, offsets, progress)

    for messages in group.read_input(number, progress.checkpoint_offset, progress.offset):
        for decoded in job.decoder.decode(messages):
            pipeline.process(decoded.batch, progress.learn)
        housekeeping()
    exact = pipeline.fingerprint() == progress.fingerprint
    is_saved, changes = exact and progress.learn == job.learn and not is_old(parts), []
    if parts and not _are_alike(pipeline.settings, job.settings):
        with _refusing(group, number):
            earlier, pipeline = pipeline, Pipeline(job.settings)
            changes = pipeline.restore(earlier.checkpoint())
        is_saved = False
    if parts and progress.learn != job.learn:
        changes.append(f"--no-learn is now {'off' if job.learn else 'on'}")
    if not exact:
        pipeline.skip_ids(progress.next_ids)
        pipeline.skip_rows(progress.rows)
    first_id = number * IDS_PER_PARTITION if job.settings.by else 0
    if any(next_id < first_id for next_id in pipeline.next_ids.values()):
        pipeline.skip_ids(dict.fromkeys(pipeline.next_ids, first_id))
        is_saved = False
    differed = not exact and progress.fingerprint is not None
    return Restored(pipeline, progress, checkpoints, open_drifts, size, is_saved, differed, changes)


def _are_alike(stored: Settings, given: Settings) -> bool:
    """Stored settings have every default spelt out."""
    categories = stored.categories if given.categories is None else given.categories
    return stored == replace(Blueprint(given).settings, categories=categories)


@contextmanager
def _refusing(group: Group, partition: int) -> Iterator[None]:
    try:
        yield
    except (StateError, SettingError) as error:
        raise StateError(
            f"cannot continue from {group.layout.checkpoints} partition {partition}: {error}. Start the "
            f"worker with the release and options that wrote it, or start afresh with "
            f"`{_reset_command(group)}`"
        ) from error


def _find_progress(group: Group, offsets: PartitionOffsets, checkpoints: CheckpointLog) -> Progress:
    progress, committed = checkpoints.progress(), offsets.committed
    if committed and committed.metadata and committed.metadata.saved:
        if progress is None or progress.offset < committed.offset:
            raise StateError(f"the group has read up to offset {committed.offset}, but that state is gone")
    elif committed and progress and committed.offset != progress.offset:
        log.warning(
            "partition %d: the group's offset was moved to %d, but the model goes on from %d; "
            "to move both, use `%s --from`",
            *(offsets.partition, committed.offset, progress.offset, _reset_command(group)),
        )
    if progress is None:
        return group.progress_at(committed.offset if committed else offsets.input.start)
    group.refuse_other_owner(progress)
    return progress


def _check_input(group: Group, offsets: PartitionOffsets, progress: Progress) -> None:
    first, end = offsets.input.start, offsets.input.stop
    if progress.topic_id != group.input.id:
        fault = "is not the one that the checkpoint was made on: the topic was replaced"
    elif progress.offset > end:
        fault = f"ends at offset {end}, though the group has read up to {progress.offset}"
    elif progress.checkpoint_offset < first:
        fault = f"has lost offsets {progress.checkpoint_offset} to {first - 1}, still needed, to retention"
    else:
        return
    raise UserError(
        f"{group.layout.topic} partition {offsets.partition} {fault}. "
        f"To go on with what is there, run `{_reset_command(group)} --keep-model`"
    )


def _reset_command(group: Group) -> str:
    options = ["--bootstrap-servers", group.connection.bootstrap_servers, *group.layout.options()]
    return f"idestream reset {shlex.join(options)}"
