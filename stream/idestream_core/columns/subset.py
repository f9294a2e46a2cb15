"""The columns of one device, among those of all devices: the ones that it fills, but for its counters."""

from __future__ import annotations

from collections import Counter
from itertools import compress
from typing import NamedTuple

import numpy as np

from idestream_core.arrays import Floats
from idestream_core.columns import roles
from idestream_core.columns.choice import Choice, richest_kind
from idestream_core.columns.review import LEAST_SHARE
from idestream_core.columns.rules import LARGEST, Rules
from idestream_core.data.names import fold


class Subset(NamedTuple):
    columns: tuple[str, ...] = ()
    counters: tuple[str, ...] = ()


def choose_subset(choice: Choice, values: Floats, rules: Rules, earlier: Subset | None) -> Subset:
    """From a sample of the device's records. After an `earlier` choice it only gains columns, unless a
    wider kind of message has taken the place of that one.
    """
    names = choice.columns
    counters = _counters(choice, values, rules, earlier)
    widths = [*[1] * len(choice.numbers), *choice.vectors.values(), *[1] * len(choice.categories)]
    filled = np.logical_or.reduceat(~np.isnan(values), np.cumsum([0, *widths[:-1]]), axis=1)
    measured = set(choice.measured).difference(counters)
    if filled.all() and measured:
        return Subset(tuple(name for name in names if name not in counters), counters)
    patterns = Counter(frozenset(compress(names, row)) for row in filled.tolist())
    present = set().union(*patterns)
    if earlier is None and present.issubset(counters):
        measured, counters = present, ()
    kinds: Counter[frozenset[str]] = Counter()
    for pattern, count in patterns.items():
        kinds[pattern & measured] += count
    own = measured & present if rules.named else richest_kind(kinds)
    if earlier is not None:
        before = measured.intersection(earlier.columns)
        is_replaced = own.isdisjoint(before) and len(own) > len(before) > 0
        if not is_replaced:
            own, earlier_columns = before, set(earlier.columns)
            beside = [
                (each, count)
                for each, count in patterns.items()
                if not each.isdisjoint(own or earlier_columns)
            ]
            shares = {name: sum(count for each, count in beside if name in each) for name in present}
            gained = {name for name, count in shares.items() if count >= LEAST_SHARE * len(values)}
            kept = (earlier_columns | gained).difference(counters)
            return Subset(tuple(name for name in names if name in kept), counters)
    own |= {name for each in patterns if not own or each & own for name in each if name in choice.categories}
    return Subset(tuple(name for name in names if name in own), counters)


def _counters(choice: Choice, values: Floats, rules: Rules, earlier: Subset | None) -> tuple[str, ...]:
    """Each meter's total rises, though among other meters' records it seems not to."""
    numbers, found = values[:, : len(choice.numbers)].clip(-LARGEST, LARGEST), []
    falls = np.asarray((np.diff(numbers, axis=0) < 0).any(axis=0)).tolist()
    for place, name in enumerate(choice.numbers):
        was_counter = earlier is not None and name in earlier.counters
        if not was_counter and (
            falls[place] or fold(name) in rules.named or (earlier and name in earlier.columns)
        ):
            continue
        own = numbers[~np.isnan(numbers[:, place]), place]
        if was_counter:
            is_counter = not roles.fluctuates(own)
        else:
            is_counter = len(own) > 1 and bool(
                roles.role_by_name_and_values(name, own) or roles.role_by_values(name, own)
            )
        if is_counter:
            found.append(name)
    return tuple(found)
