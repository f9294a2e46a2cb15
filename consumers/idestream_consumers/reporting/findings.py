"""What a run found, in the sentences that the summary, the page and the report share."""

from __future__ import annotations

from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

from idestream_consumers.reporting import words
from idestream_consumers.reporting.history.clock import KEPT_STEPS
from idestream_core.columns.times import NO_TIME

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from idestream_consumers.reporting.history.clock import Step
    from idestream_consumers.reporting.history.model import ModelHistory
    from idestream_consumers.reporting.history.partition import PartitionHistory
    from idestream_consumers.reporting.history.regimes import Regime
    from idestream_consumers.reporting.monitor import Monitor
    from idestream_core.models.events import Event

MICROS = 1e6


class Finding(NamedTuple):
    title: str
    items: list[str]
    of_time: bool = False


def totals(monitor: Monitor) -> str:
    rejected = sum(partition.rejects.total() for partition in monitor.partitions.values())
    records = words.counted(monitor.records, "record")
    return f"{records} in {monitor.last_result - monitor.started:,.1f} s, {rejected:,} rejected"


def time_span(partition: PartitionHistory) -> str | None:
    clock = partition.clock
    if clock.last == NO_TIME:
        return None
    return f"From {words.timestamp(clock.earliest)} to {words.timestamp(clock.latest)}"


def outcome(partition: PartitionHistory, model: ModelHistory, found: Sequence[Regime]) -> str:
    tally, snapshot = model.tally, model.snapshot
    if model.classifies:
        parts = [f"{words.counted(len(found), 'class', 'classes')} predicted"]
        if "accuracy" in snapshot.gauges and partition.labels.texts:  # else it is a loaded model's past
            parts.append(f"{words.percent(snapshot.gauges['accuracy'])} right on the records last learnt")
        return ", ".join(parts)
    if partition.by_device:
        parts = [words.counted(int(snapshot.gauges.get("devices", 0)), "device")]
        if evicted := int(snapshot.counters.get("evicted_devices", 0)):
            parts.append(f"{evicted:,} evicted")
    elif not found:
        return "no clusters yet"
    elif snapshot.grids:
        parts = [f"{words.counted(len(found), 'node')} of the map in use"]
    else:
        parts = [
            f"{words.counted(len(found) + tally.dropped, 'regime')} seen",
            f"{len(snapshot.clusters)} live",
        ]
    if drifts := model.event_counts["drift"]:
        parts.append(words.counted(drifts, "change"))
    elif looks_for_drift(partition, model):
        parts.append("no drift")
    if tally.records:
        parts.append(f"{words.percent(tally.outliers / tally.records)} outliers")
    return ", ".join(parts)


def looks_for_drift(partition: PartitionHistory, model: ModelHistory) -> bool:
    """Of the others, "no drift" would be a claim that nobody has checked."""
    return (
        bool(model.changes)
        or "entropy" in model.snapshot.gauges
        or (partition.by_device and model.name == "ide")
    )


def news(model: ModelHistory) -> Iterator[tuple[Event, str]]:
    """The latest events with their sentences, latest first. A run of retirements makes one line."""
    events = sorted([*model.turns, *model.alerts], key=lambda event: event.row)[::-1]
    for kind, group in groupby(events, key=lambda event: event.type):
        run = list(group)
        if kind == "retired" and len(run) > 1:
            yield run[0], f"Clusters {words.listed(sorted({event.cluster or 0 for event in run}))} retired."
        else:
            yield from ((event, words.event_sentence(event)) for event in run)


def size(change: Event) -> str:
    return "" if change.size is None else f"{words.number(float(f'{change.size:.2g}'))} sd"


def about_records(partition: PartitionHistory) -> Iterator[Finding]:
    """All that was amiss in the records themselves."""
    if partition.rejects:
        yield Finding(f"Rejected: {words.counted(partition.rejects.total(), 'record')}", _rejects(partition))
    if partition.missing:
        yield Finding(
            f"Missing: {words.counted(partition.missing, 'value')} in the records that were used", []
        )
    if partition.unknown:
        yield Finding(f"Not used: {words.counted(partition.unknown, 'value')} in fields that came later", [])
    if partition.schema_changes:
        changes = [f"{words.event_moment(e)}: {words.event_sentence(e)}" for e, _ in partition.schema_changes]
        yield Finding(f"Schema: {words.counted(partition.schema_change_count, 'change')}", changes)
    if gaps := partition.clock.gaps():
        count = words.counted(len(gaps), "gap") + (" or more" if len(gaps) == KEPT_STEPS else "")
        caveat = ", which records out of order may fill" if partition.clock.backward_count else ""
        yield Finding(f"Time has {count}{caveat}; longest first", [_step(gap) for gap in gaps], of_time=True)
    if count_ := partition.clock.backward_count:
        title = f"Time steps backwards {words.counted(count_, 'time')} (--sort orders a file); longest first"
        yield Finding(title, [_step(step) for step in partition.clock.backward_steps()], of_time=True)


def _rejects(partition: PartitionHistory) -> list[str]:
    lines = []
    for reason, count in partition.rejects.most_common():
        first = partition.first_rejects[reason]
        lines.append(f"{count:,} {reason}, first at row {first.row:,}: {words.printable(first.fault.detail)}")
    return lines


def _step(step: Step) -> str:
    length = words.duration(abs(step.after - step.before) / MICROS)
    span = f"from {words.timestamp(step.before)} to {words.timestamp(step.after)}"
    cause = f", after {words.counted(step.skipped, 'record')} rejected or undated" if step.skipped else ""
    return f"{length}, {span} at row {step.row:,}{cause}"
