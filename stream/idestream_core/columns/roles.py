"""Columns that are not measurements: times, ids, counters, labels, codes and free text.

Dropping a real feature is as bad as keeping a row number, so most rules need both a name and values.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import groupby

import numpy as np

from idestream_core.arrays import Floats
from idestream_core.data.names import words

TIME, ID, COUNTER, LABEL = "time", "id", "counter", "named like a label"


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_BY_WHOLE_NAME = {
    **dict.fromkeys(_set("date datetime year month day"), TIME),
    **dict.fromkeys(["", "unnamed0", *_set("index idx row rownum rowid rowno key line")], ID),
    **dict.fromkeys(_set("label labels class groundtruth truth"), LABEL),
}
_BY_ANY_WORD = {
    **dict.fromkeys(_set("timestamp unixtime"), TIME),
    **dict.fromkeys(_set("uptime odometer seq seqno"), COUNTER),
}
_BY_LAST_WORD = {"ts": TIME, **dict.fromkeys(_set("uuid guid"), ID)}
# These also name measurements ("temp_target", the drain current "Id"), so their values must be whole.
_WHOLE_BY_LAST_WORD = {
    **dict.fromkeys(_set("id no nr code serial sku zip zipcode postcode phone"), ID),
    **dict.fromkeys(_set("pid ean upc gtin isbn imei barcode"), ID),
    **dict.fromkeys(_set("label class cluster category anomaly outlier fraud"), LABEL),
    **dict.fromkeys(_set("counter sequence"), COUNTER),
    **dict.fromkeys(_set("date epoch"), TIME),
}
_WHOLE_BY_NAME = {
    **dict.fromkeys(_set("target outcome ytrue species churn diagnosis klasse classe clase"), LABEL),
    **dict.fromkeys(_set("device sensor machine user customer station order invoice"), ID),
    **dict.fromkeys(_set("hour minute second week weekday dayofweek dayofyear doy jday hhmm yr mnth"), TIME),
}
_ENTRIES = "row|line|record|order|invoice|serial|sequence|account|part|ticket|customer|batch"
_THINGS = f"{_ENTRIES}|transaction|session|device|user|sensor|machine|product|item|store|client|flow|station"
# Over a name's words joined by spaces, of which some writers leave none. "user_num" may be a count.
_NUMBERED = re.compile(rf"({_THINGS}) ?(id|no|nr|number)$|({_ENTRIES}) ?num$|nummer$|^id \D")
_LABELLING = re.compile(r"(is |machine )?(attack|anomaly|fraud|fault|failure)( (cat|type|flag))?")
_MOMENT_WORDS = _set("at on created updated modified seen")  # as a last word, these name no duration
_TIME_WORDS = _set("time ts date epoch elapsed seconds secs ms at step tick")
_TOTAL_WORDS = _set("total cum cumulative counter meter kwh wh energy hours mileage cycles order invoice")
_MEASURE = re.compile(r"\b(t\b|temp|level|press|humid|speed|volt|height|altitude|depth|price)")
_SOURCE_WORDS = _set("src source orig client")  # a source port is drawn by lot

# As a last word, these name whole numbers that stand for something and have no order.
_CODE_WORDS = _set("code status statuscode state mode type kind flag protocol proto errno rc port")
_POSTAL_WORDS = _set("zip post postal bar")
_TEXT_ID_WORDS = _set("id ids no nr number serial sku zip zipcode postcode phone email hash token")
_TEXT_ID_NAMES = _set("file filename batch lot run job session trace request order invoice ticket")
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_CALENDAR = "|".join(
    f"{name[:3]}({name[3:]})?"
    for name in _set("january february march april may june july august september october november december")
    | _set("monday tuesday wednesday thursday friday saturday sunday")
)
_WRITTEN_TIME = re.compile(
    rf"(^|[\s\[,])(\d{{4}}([-/.])\d\d?\3\d\d?|\d\d?([-/.])\d\d?\4(\d\d){{1,2}}|\d\d?:\d\d)(?![\d.]*[-/]\d)"
    rf"|^\d{{4}}-(\d\d|q\d|w\d\d)$|\d[-/ ]{_MONTH}[-/ ,]+\d|^{_MONTH}[-. ]+\d|^({_CALENDAR})$",
    re.IGNORECASE,
)

_SINGLE_SHARE = 0.4  # of a category's sample may be values seen once; 64 equally likely values give 0.37
_LEAST_RUN = 10  # ten values rise by chance once in millions of times
_RISING_SHARE = 0.25  # of a counter's steps; a level that creeps up stands still on most
_UNEVEN_STEPS = 0.4  # a running total's steps vary by this part of their mean; a ramp's are alike
_EPOCH_SECONDS = (6e8, 4.2e9)  # 1989 to 2103
_DAYS = (19_700_101, 20_991_231)
_FEW_CLASSES = 10  # a measurement has more values than this in a sample
_EPOCH_SPAN = 0.01  # of its value, at most, that a clock covers in a sample: about half a year


@lru_cache(maxsize=4096)
def role_by_name(name: str) -> str | None:
    """What the name alone settles.

    >>> [role_by_name(name) for name in ("Unnamed: 0", "uptime_s", "heat_index", "response_time")]
    ['id', 'counter', None, None]
    """
    parts = words(name)
    own = "".join(words(name.rpartition(".")[2]))
    found = _BY_WHOLE_NAME.get(own if parts else name.strip().strip("#")) if own or not parts else None
    found = found or next((_BY_ANY_WORD[part] for part in parts if part in _BY_ANY_WORD), None)
    return found or (_BY_LAST_WORD.get(parts[-1]) if parts else None)


@lru_cache(maxsize=4096)
def _may_have_role(name: str) -> bool:
    return role_by_name_and_values(name, np.array([_EPOCH_SECONDS[0]])) is not None


def is_measurement(name: str, value: float) -> bool:
    """As far as one value can tell."""
    return not role_by_name(name) and not (
        _may_have_role(name) and role_by_name_and_values(name, np.array([value]))
    )


def role_by_name_and_values(name: str, values: Floats) -> str | None:
    parts = words(name)
    if not parts:
        return None
    if is_whole(values):
        if role := _role_of_whole_numbers(name, parts):
            return role
        if _are_dates(values) or (parts in (["hr"], ["hh"]) and values.max() <= 24):  # else a heart rate
            return TIME
    if parts[-1] in _MOMENT_WORDS and _in_epoch(values):
        return TIME
    steps = np.diff(values)
    rises = len(steps) > 1 and steps.min() >= 0 and steps.max() > 0
    timely = name == "t" or not _TIME_WORDS.isdisjoint(parts)  # a capital T is a temperature
    if timely and (_is_epoch(values) or (rises and _often(steps))):
        return TIME
    if rises and len(values) >= _LEAST_RUN and names_a_total(name):
        return COUNTER
    return None


def _role_of_whole_numbers(name: str, parts: list[str]) -> str | None:
    if name == "NO":  # nitric oxide; as a row's number it is found by rising
        return None
    is_source_port = parts[-1] in ("port", "p") and not _SOURCE_WORDS.isdisjoint(parts)
    if is_source_port or _NUMBERED.search(" ".join(parts)) or re.search(rf"(?i)({_THINGS}) ?#$", name):
        return ID
    if _LABELLING.fullmatch(" ".join(parts)):
        return LABEL
    return _WHOLE_BY_LAST_WORD.get(parts[-1]) or _WHOLE_BY_NAME.get("".join(parts))


@lru_cache(maxsize=4096)
def names_a_code(name: str) -> bool:
    """
    >>> [names_a_code(name) for name in ("status_code", "httpStatus", "dst_port", "src_port", "zip code")]
    [True, True, True, False, False]
    """
    parts = words(name)
    return bool(parts) and parts[-1] in _CODE_WORDS and (_SOURCE_WORDS | _POSTAL_WORDS).isdisjoint(parts[-2:])


def role_of_text(name: str, texts: Sequence[str]) -> str | None:
    """
    >>> role_of_text("due", ["2024-03-01"]), role_of_text("user_id", ["u7"]), role_of_text("os", ["9.1"])
    ('time', 'id', None)
    """
    parts = words(name)
    if 2 * sum(bool(_WRITTEN_TIME.search(text[:40])) for text in texts) > len(texts):
        return TIME
    if not parts:
        return None
    if parts[-1] in _TEXT_ID_WORDS or "".join(parts) in _TEXT_ID_NAMES or _NUMBERED.search(" ".join(parts)):
        return ID
    # A product's category is no label, and a few named machines or stations are a fair category.
    role = _role_of_whole_numbers(name, parts)
    return role if role in (LABEL, TIME) and parts[-1] not in ("category", "cluster") else None


def has_few_values(values: Sequence[object]) -> bool:
    """Whether values recur as a category's do. An order's id repeats too, but never comes back.

    >>> has_few_values("abcabbca"), has_few_values("aabbccdd"), has_few_values("abcdefga")
    (True, False, False)
    """
    counts = Counter(values)
    comes_back = len(counts) <= 2 or sum(1 for _ in groupby(values)) > len(counts)
    return comes_back and sum(count == 1 for count in counts.values()) <= _SINGLE_SHARE * len(values)


def fluctuates(values: Floats) -> bool:
    """It falls as no counter does that restarts, or whose records come a little out of order."""
    steps = np.diff(values)
    falls = int((steps < 0).sum())
    return falls > 1 and falls >= _RISING_SHARE * int(np.count_nonzero(steps))


def names_a_total(name: str) -> bool:
    return not _TOTAL_WORDS.isdisjoint(words(name))


def role_by_values(name: str, values: Floats) -> str | None:
    """What values that never fall seem to be. A later fall may prove it wrong.

    >>> role_by_values("n", np.arange(20.0)), role_by_values("temp", np.linspace(20, 21, 20))
    ('counter', None)
    """
    steps = np.diff(values)
    if len(values) < _LEAST_RUN or steps.min() < 0 or steps.max() == 0:
        return None
    if _is_epoch(values):
        return TIME
    if not _often(steps) or _MEASURE.search(" ".join(words(name))):
        return None
    if is_whole(values) or _is_straight(values):
        return COUNTER
    steps = steps / steps.max()
    distinct = len(np.unique(steps.round(6))) > len(steps) / 4  # rounding alone makes two or three sizes
    return COUNTER if distinct and np.diff(steps).std() > _UNEVEN_STEPS * np.sqrt(2) * steps.mean() else None


def is_label_y(names: Iterable[str], values: Floats) -> bool:
    """A whole "y" is the class beside x1, x2, ... or if it has few values. Beside "x" it is a coordinate."""
    others = {name.lower() for name in names}
    few = "x" not in others and 1 < len(np.unique(values)) <= _FEW_CLASSES
    return is_whole(values) and (few or any(re.fullmatch(r"x_?\d+", name) for name in others))


def is_whole(values: Floats) -> bool:
    return bool((values == np.rint(values)).all())


def _is_straight(values: Floats) -> bool:
    """A line but for rounding, as running hours are. Rounding leaves at most two sizes of step."""
    steps = np.diff(values)
    error = np.abs(values - np.linspace(values[0], values[-1], len(values))).max() / steps.max()
    sizes = np.unique((steps / steps.max()).round(4))
    return bool(len(sizes) <= 2 and error <= sizes[-1] - sizes[0] + 1e-4)


def _often(steps: Floats) -> bool:
    """In both halves: a gauge that climbs to its ceiling and stays there is no counter."""
    return all((half > 0).mean() >= _RISING_SHARE for half in np.array_split(steps, 2))


def _in_epoch(values: Floats) -> bool:
    low, high = _EPOCH_SECONDS
    least, most = values.min(), values.max()
    return any(low * unit <= least and most <= high * unit for unit in (1, 1e3, 1e6, 1e9))


def _is_epoch(values: Floats) -> bool:
    return _in_epoch(values) and bool(np.ptp(values) <= _EPOCH_SPAN * values.max())


def _are_dates(values: Floats) -> bool:
    """Such as 20240131."""
    if len(values) < _LEAST_RUN or not _DAYS[0] <= values.min() <= values.max() <= _DAYS[1]:
        return False
    months, days = np.divmod(values % 10_000, 100)
    return bool(((months >= 1) & (months <= 12) & (days >= 1) & (days <= 31)).all())
