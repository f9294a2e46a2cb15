"""Choose the features from a sample of records."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

import msgspec
import numpy as np

from idestream_core.arrays import Floats
from idestream_core.columns.roles import (
    COUNTER,
    LABEL,
    is_label_y,
    is_measurement,
    role_by_name,
    role_by_name_and_values,
    role_by_values,
)
from idestream_core.data.names import listed, require_column
from idestream_core.errors import SettingError

TEXT, OTHER_KIND, NOT_NAMED = "text", "other kind of message", "not in --features"
_LEAST_KIND_SHARE = 1 / 8  # a rarer kind of message, such as a dump of settings, is not what a topic is about

Cells = dict[str, float | None]  # a record's filled cells by field; None stands for text


class Sampled(msgspec.Struct, array_like=True):
    row: int
    device: str | None
    cells: Cells
    accepted: bool  # it was answered, so the models must learn it


class Choice(msgspec.Struct):
    features: tuple[str, ...]
    left_out: dict[str, str]  # field -> why
    counters: dict[str, float] = {}  # left out only because they have not fallen yet: their last values
    constant: bool = False  # no feature varied in the sample
    mixed: bool = False  # the stream also has messages of a kind without these features

    @property
    def weak(self) -> bool:
        """These may well be the fields of a heartbeat."""
        return self.constant or len(self.features) == 1

    def yields_to(self, fields: Collection[str]) -> bool:
        """Whether a kind of message with these measurements has the better claim."""
        other = bool(fields) and set(self.features).isdisjoint(fields)
        return len(fields) > len(self.features) or (self.constant and other)


def measurements(cells: Cells) -> set[str]:
    """The fields of one record that could be features."""
    return {name for name, value in cells.items() if value is not None and is_measurement(name, value)}


def text_fields(sample: Iterable[Sampled]) -> dict[str, bool]:
    """For each field with a value, whether most of its values are text."""
    lead: Counter[str] = Counter()
    for record in sample:
        for name, value in record.cells.items():
            lead[name] += 1 if value is None else -1
    return {name: count > 0 for name, count in lead.items()}


def choose(sample: Sequence[Sampled], order: Sequence[str], trusted: Collection[str]) -> Choice:
    """The numeric fields that measure something, of the richest kind of message, in the given order.

    `trusted` fields are features already, so rising for a while does not make them counters.
    """
    is_text = text_fields(sample)
    place = {name: index for index, name in enumerate(order)}
    names = sorted(is_text, key=lambda name: (place.get(name, len(place)), name))
    left_out, rising, last, varying = {}, {}, {}, set()
    for name, column in zip(names, matrix(sample, names).T, strict=True):
        values = column[~np.isnan(column)]
        if role := TEXT if is_text[name] else role_by_name(name) or role_by_name_and_values(name, values):
            left_out[name] = role
        elif name.lower() == "y" and is_label_y(names, values):
            left_out[name] = LABEL
        elif name not in trusted and (role := role_by_values(name, values)):
            rising[name], last[name] = role, float(values[-1])
        elif values.min() < values.max():
            varying.add(name)
    if len(left_out) + len(rising) < len(names):  # else rising values are all that there is to cluster
        left_out |= rising
    else:
        varying.update(rising)
    candidates = [name for name in names if name not in left_out]
    chosen = _richest_kind(sample, set(candidates))
    left_out |= {name: OTHER_KIND for name in candidates if name not in chosen}
    return Choice(
        tuple(name for name in candidates if name in chosen),
        {name: left_out[name] for name in names if name in left_out},
        {name: value for name, value in last.items() if left_out.get(name) == COUNTER},
        constant=varying.isdisjoint(chosen),
    )


def named(sample: Sequence[Sampled], columns: Sequence[str], wanted: Sequence[str]) -> Choice:
    """The choice that --features makes. The sample gets the columns' own spelling."""
    spelled = {name: require_column(columns, name.strip(), "--features") for name in wanted}
    for record in sample:
        record.cells = {spelled.get(name, name): value for name, value in record.cells.items()}
    features = tuple(dict.fromkeys(spelled.values()))
    is_text = text_fields(sample)
    if worded := [name for name in features if is_text.get(name)]:
        raise SettingError(f"--features: clusterers take numbers, but there is text in {listed(worded)}")
    others = sorted(is_text.keys() - features)
    return Choice(features, dict.fromkeys(others, NOT_NAMED))


def _richest_kind(sample: Sequence[Sampled], candidates: set[str]) -> set[str]:
    """Fields that share records make a kind. Width decides, not frequency, so that partitions agree."""
    kinds: list[tuple[set[str], int]] = []
    for record in sample:
        fields = candidates.intersection(record.cells)
        if fields:
            joined = [kind for kind in kinds if not fields.isdisjoint(kind[0])]
            kinds = [kind for kind in kinds if kind not in joined]
            kinds.append((fields.union(*(kind[0] for kind in joined)), 1 + sum(kind[1] for kind in joined)))
    common = [fields for fields, count in kinds if count >= _LEAST_KIND_SHARE * len(sample)]
    common = common or [fields for fields, _ in kinds]
    width = max(map(len, common), default=0)
    return {name for fields in common if len(fields) == width for name in fields}


def matrix(sample: Sequence[Sampled], names: Sequence[str]) -> Floats:
    """A row for each record, NaN where it has no number."""
    rows = [[record.cells.get(name) for name in names] for record in sample]
    return np.array(rows, np.float64).reshape(len(sample), len(names))


def improves(new: Choice, old: Choice, sample: list[Sampled]) -> bool:
    """The new choice has the better claim, and a field that it adds is in most of its records."""
    records = [record.cells for record in sample if not record.cells.keys().isdisjoint(new.features)]
    added = [name for name in new.features if name not in old.features]
    lasting = any(2 * sum(name in cells for cells in records) > len(records) for name in added)
    return lasting and old.yields_to(new.features)
