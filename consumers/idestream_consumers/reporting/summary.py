"""A run in a screenful of text: its regimes, its changes by size, and what was wrong with its records."""

from __future__ import annotations

from typing import TYPE_CHECKING

from idestream_consumers.reporting import findings, words
from idestream_consumers.reporting.history.regimes import regimes

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from idestream_consumers.reporting.history.model import ModelHistory
    from idestream_consumers.reporting.history.partition import PartitionHistory
    from idestream_consumers.reporting.history.regimes import Regime
    from idestream_consumers.reporting.monitor import Monitor

# Lines of each list. The report has the rest.
REGIMES, CHANGES, TIME_STEPS = 20, 15, 3
BRIEF = 5  # for every model but the first, for a map's nodes, and when there are several partitions
TRAITS = 3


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
            lines += _model(partition, model, brief=several or position > 0 or bool(model.snapshot.grids))
        for finding in findings.about_records(partition):
            limit = TIME_STEPS if finding.of_time else len(finding.items)
            lines += ["", finding.title, *(f"  {item}" for item in finding.items[:limit])]
    return "\n".join(lines)


def _model(partition: PartitionHistory, model: ModelHistory, brief: bool) -> Iterator[str]:
    found = regimes(partition, model)
    yield ""
    yield f"{model.name}: {findings.outcome(partition, model, found)}"
    shown = found[: BRIEF if brief else REGIMES]
    yield from _table([_regime(regime, model.classifies) for regime in shown])
    if rest := found[len(shown) :]:
        yield f"  and {len(rest):,} more, with {words.percent(sum(r.share for r in rest))} of the records"
    if not model.changes:
        return
    changes = model.changes[: BRIEF if brief else CHANGES]
    yield ""
    yield f"{model.name}: changes, largest first"
    yield from _table(
        [
            {
                "size": findings.size(change),
                "from": words.event_start(change),
                "device": words.name(change.device or ""),
                "what changed": words.what_changed(change),
            }
            for change in changes
        ]
    )
    if more := model.event_counts["drift"] - len(changes):
        yield f"  and {more:,} smaller"


def _regime(regime: Regime, is_class: bool) -> dict[str, str]:
    traits = (
        f"{words.name(trait.feature)} {words.number(trait.value, trait.spread)}"
        + (trait.direction and f" ({trait.direction})")
        for trait in regime.traits(TRAITS)
    )
    return {
        "class" if is_class else "cluster": words.name(regime.name),
        "records": f"{regime.records:,}" if regime.records else "",
        "share": words.percent(regime.share),
        "first seen": words.moment(*regime.first) if regime.first else "",
        "last seen": words.moment(*regime.last) if regime.last else "",
        "label": f"{words.name(regime.label)} ({regime.label_share:.0%})" if regime.label else "",
        "typical values": ", ".join(traits),
    }


def _table(rows: Sequence[dict[str, str]]) -> Iterator[str]:
    """Aligned columns under their headings, without the empty ones."""
    if not rows:
        return
    columns = [[heading, *(row[heading] for row in rows)] for heading in rows[0]]
    columns = [column for column in columns if any(column[1:])]
    numeric = [column[0] in ("cluster", "records", "share", "size") for column in columns]
    yield from (f"  {line}" for line in words.aligned(columns, numeric, "  "))
