"""A run in a screenful of text: its clusters, its main changes, and what was wrong with its records."""

from __future__ import annotations

from typing import TYPE_CHECKING

from idestream_consumers.reporting import findings, words
from idestream_consumers.reporting.history.regimes import regimes
from idestream_core.data.names import printable

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from idestream_consumers.reporting.history.model import ModelHistory
    from idestream_consumers.reporting.history.partition import PartitionHistory
    from idestream_consumers.reporting.history.regimes import Regime
    from idestream_consumers.reporting.monitor import Monitor

# Lines of each list. The report has the rest.
REGIMES, CHANGES, NOTES = 20, 15, 3
BRIEF = 5  # for every model but the first, for a map's nodes, and when there are several partitions
BELOW = "below"
NUMERIC = ("cluster", "node", "records", "share", "size", "outliers", "changes")


def summarise(monitor: Monitor) -> str:
    """Only for the thread that drives the models."""
    monitor.catch_up()
    with monitor.reading():
        return _summary(monitor)


def _summary(monitor: Monitor) -> str:
    lines = [f"{words.name(monitor.source)}: {findings.totals(monitor)}"]
    several = len(monitor.partitions) > 1
    for number, partition in sorted(monitor.partitions.items()):
        if several:
            lines += ["", f"Partition {number}: {words.counted(partition.records, 'record')}"]
        if span := findings.time_span(partition):
            lines.append(span)
        for position, model in enumerate(partition.models.values()):
            lines += _model(partition, model, brief=several or position > 0 or model.is_map)
        lines += _changes(partition, BRIEF if several else CHANGES)
        for finding in findings.about_records(partition):
            limit = None if finding.topic in ("rejects", "schema") else NOTES
            lines += ["", finding.title, *(f"  {item}" for item in finding.items[:limit])]
    return "\n".join(lines)


def _model(partition: PartitionHistory, model: ModelHistory, brief: bool) -> Iterator[str]:
    found = regimes(partition, model)
    yield ""
    yield f"{model.name}: {findings.outcome(partition, model, found)}"
    shown = found[: BRIEF if brief else REGIMES]
    yield from _table([_regime(partition, model, regime) for regime in shown])
    if rest := found[len(shown) :]:
        yield f"  and {len(rest):,} more, with {words.percent(sum(r.share for r in rest))} of the records"
    if partition.by_device and not brief:
        yield from _table([_device(line) for line in findings.devices(partition, model)[:BRIEF]])


def _changes(partition: PartitionHistory, limit: int) -> Iterator[str]:
    changes = partition.changes.ranked()[:limit]
    if not changes:
        return
    yield ""
    yield "Changes, by how much and for how long the stream differed"
    yield from _table(
        [
            {
                "size": findings.size(change),
                "from": findings.when(partition, change.start),
                "lasted": findings.lasted(change),
                "device": words.name(change.drift.device or ""),
                "what changed": words.what_changed(change.drift),
            }
            for change in changes
        ]
    )
    if more := partition.changes.count - len(changes):
        yield f"  and {more:,} more"


def _regime(partition: PartitionHistory, model: ModelHistory, regime: Regime) -> dict[str, str]:
    share = "" if regime.label_share is None else f" ({regime.label_share:.0%})"
    return {
        "class" if model.scorecard else "node" if model.is_map else "cluster": words.name(regime.name),
        "records": f"{regime.records:,}" if regime.records else "",
        "share": words.percent(regime.share),
        "first seen": findings.when(partition, regime.first) if regime.first else "",
        "last seen": findings.when(partition, regime.last) if regime.last else "",
        "label": words.name(regime.label) + share if regime.label else "",
        BELOW: f"{printable(regime.description)}. {words.see_rows(regime.examples)}"
        if regime.description
        else "",
    }


def _device(line: findings.DeviceLine) -> dict[str, str]:
    return {
        "most troubled": words.name(line.name),
        "records": f"{line.records:,}",
        "outliers": f"{line.outliers:,}",
        "changes": f"{line.changes:,}",
        "last change": line.change.state if line.change else "",
        "note": line.problem or "",
    }


def _table(rows: Sequence[dict[str, str]]) -> Iterator[str]:
    """Aligned columns under their headings, without the empty ones. BELOW gets a line of its own."""
    if not rows:
        return
    columns = [[heading, *(row[heading] for row in rows)] for heading in rows[0] if heading != BELOW]
    columns = [column for column in columns if any(column[1:])]
    numeric = [column[0] in NUMERIC for column in columns]
    for line, row in zip(words.aligned(columns, numeric, "  "), [{}, *rows], strict=True):
        yield f"  {line}"
        if below := row.get(BELOW, "").strip():
            yield f"{'':11}{below}"
