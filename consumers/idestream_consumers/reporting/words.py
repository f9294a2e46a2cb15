"""Events, numbers and times in plain words. Names from the data pass through: the caller escapes them."""

from __future__ import annotations

import math
import zlib
from typing import TYPE_CHECKING

import numpy as np

from idestream_core.columns.times import ELAPSED, LOCAL, NO_TIME, UNIVERSAL
from idestream_core.data.names import printable

if TYPE_CHECKING:
    from collections.abc import Sequence

    from idestream_core.models.events import Event, FeatureChange

TOLD_EVENTS = ("drift", "recovered", "device", "schema")  # those that are logged; the rest is routine
NAMED_FEATURES = 3  # in one sentence; the event itself has more
NAME_HEAD, NAME_TAIL = 60, 30  # characters that are kept of a longer name
MICROS = 1_000_000
UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60), ("second", 1))


def name(text: str) -> str:
    """A name from the data, short enough for a line. A checksum tells apart those that are cut alike."""
    if len(text) > NAME_HEAD + NAME_TAIL + 10:
        checksum = zlib.crc32(text.encode(errors="replace"))
        text = f"{text[:NAME_HEAD]}…{text[-NAME_TAIL:]} #{checksum:08x}"
    return printable(text)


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


def clusters(ids: Sequence[int]) -> str:
    return f"{'cluster' if len(ids) == 1 else 'clusters'} {listed(ids)}"


def duration(seconds: float) -> str:
    """
    >>> duration(0.25), duration(60), duration(7200), duration(433_560)
    ('0.25 seconds', '1 minute', '2 hours', '5 days')
    """
    unit, length = next((pair for pair in UNITS if seconds >= pair[1]), UNITS[-1])
    amount = number(round(seconds / length, 1) if seconds >= 1 else seconds)
    return f"{amount} {unit}{'' if amount == '1' else 's'}"


def timestamp(micros: int, style: int = LOCAL) -> str:
    """
    >>> timestamp(1_177_372_800_000_000), timestamp(90_500_000, UNIVERSAL), timestamp(90_500_000, ELAPSED)
    ('2007-04-24 00:00', '1970-01-01 00:01:30 UTC', '90.5 s')
    """
    if style == ELAPSED:
        return f"{number(micros / MICROS, 0.01)} s"
    text = str(np.datetime64(micros // MICROS, "s")).replace("T", " ").removesuffix(":00")
    return f"{text} UTC" if style == UNIVERSAL else text


def read_time(text: str) -> tuple[int, int]:
    """The microseconds and the style of a time as outputs and events have it.

    >>> read_time("1970-01-01T00:00:01Z") == (MICROS, UNIVERSAL), read_time("2.5") == (2_500_000, ELAPSED)
    (True, True)
    """
    if "T" not in text:
        return round(float(text) * MICROS), ELAPSED
    micros = int(np.datetime64(text.removesuffix("Z"), "us").astype(np.int64))
    return micros, UNIVERSAL if text.endswith("Z") else LOCAL


def moment(row: int, micros: int = NO_TIME, style: int = LOCAL) -> str:
    return f"row {row:,}" if micros == NO_TIME else timestamp(micros, style)


def event_moment(event: Event) -> str:
    return timestamp(*read_time(event.time)) if event.time else moment(event.row)


def event_start(event: Event) -> str:
    """When a drift, or a recovery, began."""
    if event.start_time:
        return timestamp(*read_time(event.start_time))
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
        case "recovered":
            sentence = f"Recovered since {event_start(event)}: back as before the drift"
            sentence += "." if event.drift_row is None else f" noticed at {moment(event.drift_row)}."
        case "warning":
            sentence = "Records fit the clusters less well than usual."
        case "born":
            sentence = f"{cluster} appeared{_detail(event.description)}."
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
        case "device":
            news = {
                "silent": f"Silent since {event_start(event)}",
                "resumed": "Sends records again",
                "rejected": "Its records are being rejected",
            }
            sentence = f"{news.get(event.change or '', event.change)}{_detail(event.description)}."
        case "settings":
            sentence = f"New settings took effect{_detail(event.change)}."
        case "reset":
            sentence = f"The group was reset{_detail(event.change)}."
    return sentence if event.device is None else f"Device {name(event.device)}: {sentence}"


def what_changed(drift: Event) -> str:
    changes = drift.features or []
    moves = [movement(change) for change in changes[:NAMED_FEATURES]]
    if rest := changes[NAMED_FEATURES:]:
        moves.append(f"{len(rest):,} more changed")
    if drift.cause == "clusters" and drift.clusters:
        moves.append(f"the share of {clusters(drift.clusters)} moved")
    sentence = "; ".join(moves) + "." if moves else "No one feature accounts for it."
    if any(change.what == "distance" for change in changes):  # a vector's figures say little
        return f"{sentence} {see_rows(drift.examples or [])}".rstrip()
    return sentence


def see_rows(rows: Sequence[int]) -> str:
    return f"See {'row' if len(rows) == 1 else 'rows'} {listed(rows)}." if rows else ""


def movement(change: FeatureChange) -> str:
    """One feature's part in a drift, in words that say what its two figures measure."""
    feature, verb = name(change.name), "rose" if change.after > change.before else "fell"
    if change.what in ("stuck", "gaps", "share"):
        old, new = percent(change.before), percent(change.after)
    else:
        step = abs(change.after - change.before)
        old, new = number(change.before, step), number(change.after, step)
    given = "" if change.partner is None else f" for the same {name(change.partner)}"
    match change.what:
        case "level":
            return f"{feature} {verb} from {old} to {new}{given}"
        case "spread":
            return f"the spread of {feature} {verb} from {old} to {new}{given}"
        case "stuck":
            state = "is stuck" if verb == "rose" else "moves again"
            return f"{feature} {state}: repeated values {verb} from {old} to {new}"
        case "gaps":
            return f"missing values in {feature} {verb} from {old} to {new}"
        case "link":
            partner = name(change.partner or "the other features")
            return f"the correlation of {feature} with {partner} {verb} from {old} to {new}"
        case "distance":
            return f"{feature} moved: its distance from the earlier centre {verb} from {old} to {new}"
        case "share":
            subject = feature if change.value is None else f"{feature} {name(change.value)}"
            return f"{subject} {verb} from {old} to {new} of the records"


def _detail(text: str | None) -> str:
    return f": {printable(text).rstrip('.')}" if text else ""
