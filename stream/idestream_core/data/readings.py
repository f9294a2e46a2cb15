"""Lists of named readings, as gateways send them. One means the same as an object with those names."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from idestream_core.data.names import words

# An item is a reading if one of its keys says so. That keeps out other lists, such as an order's items.
_SOURCES = {"sensor", "tag", "metric", "channel", "point", "signal", "variable", "parameter", "probe"}
_VALUES = {"value", "v", "val", "reading", "measurement", "measure", "result", "data", "fields"}
_NAMES = ("name", "n", "key", "k", "id", "type", "label", "code", "address")  # the likeliest first


class ItemKeys(NamedTuple):
    name: str
    value: str | None  # None if the item has several figures, and none is the main one


@lru_cache(maxsize=256)
def item_keys(keys: tuple[str, ...], types: tuple[type, ...]) -> ItemKeys | None:
    """Which keys of an item hold its name and its value, given the type of what each holds."""
    spelled = {key: words(str(key)) or [""] for key in keys}
    value = next((key for key, parts in spelled.items() if not _VALUES.isdisjoint(parts[-1:])), None)

    def rank(key: str) -> tuple[int, bool]:
        *first, last = spelled[key]
        if last in _SOURCES or (last in _NAMES and not _SOURCES.isdisjoint(first)):
            return -1, kinds[key] is int
        return _NAMES.index(last) if last in _NAMES else len(_NAMES), kinds[key] is int

    kinds = dict(zip(keys, types, strict=True))
    candidates = [key for key in keys if key != value and kinds[key] in (str, int)]
    name = min(candidates, key=rank, default=None)
    if name is None or rank(name) == (len(_NAMES), True) or (value is None and rank(name)[0] >= 0):
        return None
    return ItemKeys(name, value)


def by_name(items: Sequence[Any]) -> dict[str, Any] | None:
    """The readings as an object, or None if this is another kind of list. A repeated name gets a number.

    >>> by_name([{"id": "speed", "v": 50, "q": True}, {"id": "heat", "v": 80}])
    {'speed': 50, 'speed.q': True, 'heat': 80}
    >>> by_name([["speed", 50], ["speed", 51]]), by_name([{"sku": "A7", "price": 2}])
    ({'speed': 50, 'speed_2': 51}, None)
    """
    if all(type(item) is list and len(item) == 2 and _is_word(item[0]) for item in items):
        items = [{"name": name, "value": value} for name, value in items]
    if not items or set(map(type, items)) != {dict}:
        return None
    keys = next(
        filter(None, (item_keys(tuple(item), tuple(map(type, item.values()))) for item in items)), None
    )
    if keys is None or not all(_is_name(item.get(keys.name)) for item in items):
        return None
    fields: dict[str, Any] = {}
    seen: Counter[object] = Counter()
    for item in items:
        name = item[keys.name]
        seen[name] = count = seen.get(name, 0) + 1
        name = str(name) if count == 1 else f"{name}_{count}"
        for key, value in item.items():
            if key != keys.name:
                fields[name if key == keys.value else f"{name}.{key}"] = value
    return fields


def _is_word(value: object) -> bool:
    return type(value) is str and value[:1].isalpha()


def _is_name(value: object) -> bool:
    """A date is no name: it would make a new field in every record."""
    if type(value) is str:
        return bool(value) and not (value[:4].isdigit() and value[4:5] in ("-", "/"))
    return type(value) is int
