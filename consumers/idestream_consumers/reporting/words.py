"""Events, numbers and times in plain words. Names from the data pass through: the caller escapes them."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from idestream_core.columns.times import NO_TIME

if TYPE_CHECKING:
    from collections.abc import Sequence

    from idestream_core.models.events import Event

NAMED_FEATURES = 3  # in one sentence; the event itself has more
LONGEST_NAME = 60  # characters
UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60), ("second", 1))


def printable(text: str) -> str:
    """Text with nothing in it that a terminal would obey."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def name(text: str) -> str:
    """A name from the data, short enough for a line."""
    return printable(text if len(text) <= LONGEST_NAME else text[: LONGEST_NAME - 1] + "…")


def number(value: float, resolution: float = math.inf) -> str:
    """Three significant digits, or as many more as it takes to show a difference of `resolution`.

    >>> number(0.012345), number(1234.5), number(240.84, resolution=0.5), number(3e-9)
    ('0.0123', '1,234', '240.84', '3e-09')
    """
    if not math.isfinite(value):
        return "n/a"
    if value == 0:
        return "0"
    magnitude = math.floor(math.log10(abs(value)))
    decimals = 2 - magnitude
    if 0 < resolution < math.inf:
        if abs(value) < resolution / 1000:
            return "0"
        decimals = min(max(decimals, 1 - math.floor(math.log10(resolution))), 14 - magnitude)
    if not -5 < magnitude < 12:
        return f"{value:.{decimals + magnitude + 1}g}"
    text = f"{value:,.{max(decimals, 0)}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def percent(share: float) -> str:
    """
    >>> percent(0.5678), percent(0.00001), percent(0.99999), percent(1)
    ('56.8%', '<0.1%', '>99.9%', '100%')
    """
    if share in (0, 1):
        return f"{share:.0%}"
    return "<0.1%" if share < 0.0005 else ">99.9%" if share >= 0.9995 else f"{share:.1%}"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(items: Sequence[object]) -> str:
    *most, last = map(str, items)
    return f"{', '.join(most)} and {last}" if most else last


def duration(seconds: float) -> str:
    """
    >>> duration(0.25), duration(60), duration(7200), duration(433_560)
    ('0.25 seconds', '1 minute', '2 hours', '5 days')
    """
    unit, length = next((pair for pair in UNITS if seconds >= pair[1]), UNITS[-1])
    amount = number(round(seconds / length, 1) if seconds >= 1 else seconds)
    return f"{amount} {unit}{'' if amount == '1' else 's'}"


def timestamp(micros: int) -> str:
    """
    >>> timestamp(1_177_372_800_000_000), timestamp(90_500_000)
    ('2007-04-24 00:00', '1970-01-01 00:01:30')
    """
    return _short(str(np.datetime64(micros, "us")))


def moment(row: int, micros: int = NO_TIME) -> str:
    return f"row {row:,}" if micros == NO_TIME else timestamp(micros)


def event_moment(event: Event) -> str:
    return _short(event.time) if event.time else moment(event.row)


def event_start(event: Event) -> str:
    """When a drift began, as far as the model can tell."""
    if event.start_time:
        return _short(event.start_time)
    return event_moment(event) if event.start_row is None else moment(event.start_row)


def aligned(columns: Sequence[Sequence[str]], to_right: Sequence[bool], gap: str) -> list[str]:
    """
    >>> aligned([["name", "a"], ["n", "10"]], [False, True], " ")
    ['name  n', 'a    10']
    """
    padded = []
    for column, right in zip(columns, to_right, strict=True):
        width = max(map(len, column))
        padded.append([cell.rjust(width) if right else cell.ljust(width) for cell in column])
    return [gap.join(cells).rstrip() for cells in zip(*padded, strict=True)]


def describe_event(event: Event) -> str:
    """One line: when, in which model, and what happened."""
    return f"{event_moment(event)}  {event.model}: {event_sentence(event)}"


def event_sentence(event: Event) -> str:
    cluster, related = f"Cluster {event.cluster}", listed(event.related or ["another"])
    match event.type:
        case "drift":
            sentence = f"Drift since {event_start(event)}. {what_changed(event)}"
        case "warning":
            sentence = "Records fit the clusters less well than usual."
        case "born":
            sentence = f"{cluster} appeared."
        case "split":
            sentence = f"{cluster} split off from {related}."
        case "merged":
            sentence = f"{cluster} merged into {related}."
        case "retired":
            sentence = f"{cluster} retired."
        case "revived":
            sentence = f"{cluster} came back."
        case "schema":
            sentence = f"Field {name(event.field or '')} {name(event.change or 'changed')}."
    return sentence if event.device is None else f"Device {name(event.device)}: {sentence}"


def what_changed(drift: Event) -> str:
    sentences = []
    if drift.features:
        moves = [_movement(each.name, each.before, each.after) for each in drift.features[:NAMED_FEATURES]]
        sentences.append(listed(moves) + ".")
    if drift.cause == "clusters" and drift.clusters:
        sentences.append(
            f"New: {'cluster' if len(drift.clusters) == 1 else 'clusters'} {listed(drift.clusters)}."
        )
    elif drift.k_before != drift.k_after:
        sentences.append(f"Clusters went from {drift.k_before} to {drift.k_after}.")
    return " ".join(sentences) or "The clusters' shares moved."


@lru_cache(maxsize=1024)  # the page tells of the same drifts every second
def _movement(feature: str, before: float, after: float) -> str:
    old, new = (number(value, abs(after - before)) for value in (before, after))
    return f"{name(feature)} {'rose' if after > before else 'fell'} from {old} to {new}"


def _short(iso: str) -> str:
    """To the second, and without seconds that are zero."""
    text = iso[:19].replace("T", " ")
    return text.removesuffix(":00") if len(text) == 19 else text
