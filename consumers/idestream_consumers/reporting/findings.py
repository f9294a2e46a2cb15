"""What a run found, in the sentences that the summary, the page and the report share."""

from __future__ import annotations

from collections import Counter
from functools import lru_cache
from itertools import groupby
from typing import TYPE_CHECKING, Literal, NamedTuple

import msgspec
import numpy as np

from idestream_consumers.reporting import words
from idestream_consumers.reporting.history.changes import Moment
from idestream_consumers.reporting.history.clock import KEPT_STEPS
from idestream_core.columns.times import NO_TIME
from idestream_core.data.names import printable
from idestream_core.drift.detector import LEAST_HISTORY

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from idestream_consumers.reporting.history.changes import Change
    from idestream_consumers.reporting.history.clock import Step
    from idestream_consumers.reporting.history.model import ModelHistory
    from idestream_consumers.reporting.history.partition import PartitionHistory
    from idestream_consumers.reporting.history.regimes import Regime, Trait
    from idestream_consumers.reporting.monitor import Monitor
    from idestream_core.models.events import Event

TOO_FEW = "too few records to judge drift"


class Finding(NamedTuple):
    topic: str
    title: str
    items: list[str]


class Verdict(NamedTuple):
    tone: Literal["open", "calm", "unknown"]
    text: str


class DeviceLine(NamedTuple):
    name: str
    records: int
    last: Moment
    outliers: int
    changes: int
    change: Change | None  # the one that is open, or else its latest
    problem: str | None


def totals(monitor: Monitor) -> str:
    rejected = sum(partition.rejects.total() for partition in monitor.partitions.values())
    records = words.counted(monitor.records, "record")
    return f"{records} in {monitor.last_record - monitor.started:,.1f} s, {rejected:,} rejected"


def time_span(partition: PartitionHistory) -> str | None:
    clock = partition.clock
    if clock.last == NO_TIME:
        return None
    return (
        f"From {words.timestamp(clock.earliest, clock.style)} to {words.timestamp(clock.latest, clock.style)}"
    )


def when(partition: PartitionHistory, moment: Moment) -> str:
    return words.moment(*moment, partition.clock.style)


def outcome(partition: PartitionHistory, model: ModelHistory, found: Sequence[Regime]) -> str:
    tally, snapshot = model.tally, model.snapshot
    parts = []
    if partition.by_device:
        parts.append(words.counted(int(snapshot.gauges.get("devices", 0)), "device"))
        if evicted := int(snapshot.counters.get("evicted_devices", 0)):
            parts.append(f"{evicted:,} evicted")
    elif model.scorecard:
        parts.append(f"{words.counted(len(found), 'class', 'classes')} predicted")
    elif not found:
        parts.append("no clusters yet")
    elif model.is_map:
        parts.append(f"a map of {words.counted(len(found), 'node')}")
    else:
        seen = words.counted(len(found) + tally.slots.dropped, "cluster")
        parts += [f"{seen} seen", f"{len(snapshot.clusters)} live"]
    if (card := model.scorecard) and card.scored:
        commonest = card.scores()[0]
        parts.append(
            f"{words.percent(card.right / card.scored)} right of {card.scored:,} with a label "
            f"(always {words.name(commonest.name)}: {words.percent(commonest.records / card.scored)})"
        )
    if model is partition.first_model and partition.takes_records:
        count = partition.changes.count
        parts.append(
            words.counted(count, "change") if count else "no drift" if judged(partition) else TOO_FEW
        )
    if tally.records and not model.scorecard:
        parts.append(f"{words.percent(tally.outliers / tally.records)} outliers")
    return ", ".join(parts)


def judged(partition: PartitionHistory, device: str | None = None) -> bool:
    """Whether drift has been looked for: in this device, or in any. Else "no drift" would be a guess."""
    records = partition.devices.table["records"]
    seen = records.max() if device is None else records[partition.devices.slots.of[device]]
    return bool(partition.first_model.snapshot.gauges.get("drift_ready", seen >= LEAST_HISTORY))


def verdict(partition: PartitionHistory, device: str | None) -> Verdict:
    """The present state of the stream, or of one device."""
    if device is not None and (text := problem(partition, device)):
        return Verdict("open", text.rstrip("."))
    if partition.by_device and device is None and (fleet := _fleet_verdict(partition)):
        return fleet
    changes = partition.changes.of(device)
    if current := next((change for change in changes if not change.ended), None):
        return Verdict("open", f"A change is open, since {when(partition, current.start)}")
    if changes and changes[-1].recovery and changes[-1].recovery.row >= partition.taken_over_at:
        return Verdict("calm", f"The last change is over, since {words.event_start(changes[-1].recovery)}")
    if not judged(partition, device):
        return Verdict("unknown", TOO_FEW.capitalize())
    if row := partition.taken_over_at:
        return Verdict("unknown", f"No new drift since this worker took over, at {words.moment(row)}")
    return Verdict("calm", "No drift found")


def _fleet_verdict(partition: PartitionHistory) -> Verdict | None:
    """None while nothing has happened to any device."""
    changed = partition.changes.states()["open"]
    problems = sum(problem(partition, device) is not None for device in partition.device_problems)
    if not (problems or partition.changes.count):
        return None
    restored = int(partition.first_model.snapshot.gauges.get("devices", 0))  # some may have sent nothing yet
    devices = words.counted(max(len(partition.devices.slots.of), restored), "device")
    text = f"A change is open on {changed:,} of {devices}" if changed else f"No change is open on {devices}"
    if problems:
        text += f"; {words.counted(problems, 'is', 'are')} silent or rejected"
    return Verdict("open" if changed or problems else "calm", text)


def size(change: Change) -> str:
    return "" if change.drift.size is None else words.number(float(f"{change.drift.size:.2g}"))


def lasted(change: Change) -> str:
    """How long, and how it ended."""
    start, end = change.start.time, change.end.time
    dated = NO_TIME not in (start, end) and end > start
    length = words.duration((end - start) / words.MICROS) if dated else words.counted(change.rows, "row")
    ending = {
        "open": "so far, still open",
        "recovered": "until it recovered",
        "superseded": "until a later change",
        "unknown": "until another worker took over",
    }
    return f"{length} {ending[change.state]}"


def typical(trait: Trait, of_all: bool = False) -> str:
    mean = trait.overall if of_all else trait.mean
    if trait.value is None:
        return words.number(mean, trait.spread)
    return words.percent(round(mean, 9)) if of_all else f"{words.name(trait.value)} ({mean:.0%})"


def problem(partition: PartitionHistory, device: str) -> str | None:
    """That a device is silent, or its records are rejected, unless one has been used since."""
    event = partition.device_problems.get(device)
    if event is None or partition.devices.table["last_row"][partition.devices.slots.of[device]] > event.row:
        return None
    return words.event_sentence(msgspec.structs.replace(event, device=None))


def devices(partition: PartitionHistory, model: ModelHistory) -> list[DeviceLine]:
    """First the silent or rejected, next those with an open change, and then by changes and outliers."""
    table, groups = partition.devices.table.tolist(), model.tally.groups
    outliers = np.bincount(groups["device"], groups["outliers"], len(table)).astype(np.int64).tolist()
    changes = partition.changes.of(None)
    latest = {each.drift.device: each for each in sorted(changes, key=lambda change: not change.ended)}
    counts = Counter(each.drift.device for each in changes)
    lines = [
        DeviceLine(
            name,
            table[slot][0],
            Moment(*table[slot][2:]),
            outliers[slot],
            counts[name],
            latest.get(name),
            problem(partition, name),
        )
        for name, slot in partition.devices.slots.of.items()
    ]

    def trouble(line: DeviceLine) -> tuple[bool, float, int, float]:
        open_ = line.change.importance if line.change and not line.change.ended else -1
        return not line.problem, -open_, -line.changes, -line.outliers / max(line.records, 1)

    return sorted(lines, key=trouble)


def news(partition: PartitionHistory, model: ModelHistory) -> Iterator[tuple[Event, str]]:
    """The latest events with their sentences, latest first. Retirements at one row make one line."""
    events = sorted([*model.life_events, *partition.news], key=lambda event: event.row)[::-1]
    for (kind, _), group in groupby(events, key=lambda event: (event.type, event.row)):
        run = list(group)
        if kind == "retired" and len(run) > 1:
            ids = sorted({event.cluster or 0 for event in run})
            yield run[0], f"{words.clusters(ids).capitalize()} retired."
        else:
            yield from ((event, words.event_sentence(event)) for event in run)


def used_columns(partition: PartitionHistory) -> list[str]:
    columns = partition.columns
    singles = (columns.features[at] for at in columns.singles())
    return [
        *(words.name(name) + " (category)" * (name in columns.categories) for name in singles),
        *(f"{words.name(each.name)} ({each.stop - each.start:,} numbers)" for each in columns.vectors),
    ]


def about_records(partition: PartitionHistory) -> Iterator[Finding]:
    """All that was amiss in the records themselves."""
    clock = partition.clock
    if rejected := partition.rejects.total():
        yield Finding("rejects", f"Rejected: {words.counted(rejected, 'record')}", _rejects(partition))
    if partition.missing:
        used = partition.records - rejected
        yield Finding(
            "missing",
            f"Missing: {words.counted(partition.missing, 'value')} in the records that were used",
            [
                f"{words.name(key)}: {n:,} ({words.percent(n / used)})"
                for key, n in partition.missing_values.counts.most_common()
            ],
        )
    if partition.unknown:
        yield Finding(
            "unknown", f"Not used: {words.counted(partition.unknown, 'value')} in fields that came later", []
        )
    if partition.schema_changes:
        changes = [f"{words.event_moment(e)}: {words.event_sentence(e)}" for e, _ in partition.schema_changes]
        yield Finding("schema", f"Schema: {words.counted(partition.schema_change_count, 'change')}", changes)
    if gaps := clock.gaps():
        count = words.counted(len(gaps), "gap") + (" or more" if len(gaps) == KEPT_STEPS else "")
        caveat = ", which records out of order may fill" if clock.backward_count else ""
        yield Finding(
            "gaps", f"Time has {count}{caveat}; longest first", [_step(gap, clock.style) for gap in gaps]
        )
    if steps := clock.backward_count:
        title = f"Time steps backwards {words.counted(steps, 'time')} (--sort orders a file); longest first"
        yield Finding("backward", title, [_step(step, clock.style) for step in clock.backward_steps()])


def _rejects(partition: PartitionHistory) -> list[str]:
    lines = []
    for reason, count in partition.rejects.most_common():
        first = partition.first_rejects[reason]
        lines.append(f"{count:,} {reason}, first at row {first.row:,}: {printable(first.fault.detail)}")
    return lines


@lru_cache(maxsize=2 * KEPT_STEPS)  # the page lists the same steps every second
def _step(step: Step, style: int) -> str:
    length = words.duration(abs(step.after - step.before) / words.MICROS)
    span = f"from {words.timestamp(step.before, style)} to {words.timestamp(step.after, style)}"
    cause = f", after {words.counted(step.skipped, 'record')} rejected or undated" if step.skipped else ""
    return f"{length}, {span} at row {step.row:,}{cause}"
