"""Records as rows of the chosen features, with their rejects and changes of schema."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from idestream_core.arrays import Flags, Floats
from idestream_core.columns.choice import Choice, answerable
from idestream_core.columns.fields import Fields
from idestream_core.columns.sampler import NO_FEATURES, Sampled, not_a_number
from idestream_core.columns.schema import NUMBER, TEXT, Kinds, SchemaWatch
from idestream_core.data.batch import Batch, Fault


@dataclass
class Reading:
    """What became of the first `size` records of a batch."""

    size: int
    faults: dict[int, Fault]
    choice: Choice | None = None  # None while the first columns are chosen
    values: Floats | None = None  # a row of its features for each record
    waiting: list[int] = field(default_factory=list)  # accepted, but for models that do not exist yet
    excused: list[int] = field(default_factory=list)  # rejects that are no sign of a wrong format
    changes: list[tuple[int, str, str]] = field(default_factory=list)  # index, field, what happened
    backlog: list[Sampled] | None = None  # the columns are chosen anew: new models start on these
    missing: int = 0
    unknown: int = 0


def read_features(
    batch: Batch, fields: Fields, choice: Choice, watch: SchemaWatch, *, mixed: bool, by_device: bool
) -> Reading:
    """`mixed` says that the stream is known to have messages of a kind without these features."""
    values, own = fields.matrix(choice, learn=True)
    others = {name: fields.kinds(name) for name in fields.places if name not in own}
    strange = [cells for name, cells in others.items() if name not in choice.left_out]
    uneven = {name: own[name] for name in choice.measured if not _all(own[name], NUMBER)}
    reading = Reading(batch.size, dict(batch.faults), choice, values)
    reading.unknown = sum(int(np.count_nonzero(np.broadcast_to(cells, batch.size))) for cells in strange)

    telling = np.ones(batch.size, np.bool_)  # a gap or a heartbeat tells nothing about the schema
    if len(uneven) == len(choice.measured):
        usable = answerable(values, 0 if by_device else len(choice.categories))  # a device has its own say
        telling = usable | fields.filled([*uneven.values(), *strange])
        reading.faults = dict.fromkeys(np.flatnonzero(~usable).tolist(), NO_FEATURES) | reading.faults
        if mixed or fields.places.keys() >= own.keys():
            reading.excused = [at for at in np.flatnonzero(~telling).tolist() if at not in batch.faults]
    telling[list(batch.faults)] = False
    _follow_schema(watch, own | others, uneven, telling, reading)
    if not by_device and (
        uneven or choice.vectors or not all(_all(own[name], TEXT) for name in choice.categories)
    ):
        gaps = np.isnan(values)
        reading.missing = int(np.count_nonzero(gaps) - gaps[list(reading.faults)].sum())
    return reading


def _all(kinds: Kinds, kind: int) -> bool:
    return isinstance(kinds, int) and kinds == kind


def _follow_schema(
    watch: SchemaWatch, kinds: dict[str, Kinds], uneven: dict[str, Kinds], telling: Flags, reading: Reading
) -> None:
    """Report lasting changes. Text in a feature is a reject, until it is known to be the new type."""
    assert reading.choice is not None
    index = np.flatnonzero(telling)
    retyped = {name: np.full(reading.size, watch.kind(name) == TEXT) for name in uneven}
    if len(index) < reading.size:
        kinds = {name: cells if isinstance(cells, int) else cells[index] for name, cells in kinds.items()}
    for change in watch.observe(kinds, len(index)):
        if change.is_news:
            reading.changes.append((int(index[change.at]), change.field, change.describe()))
        if change.field in retyped:
            retyped[change.field][index[change.at] + 1 :] = change.after == TEXT
    for name, cells in uneven.items():
        for at in np.flatnonzero((cells == TEXT) & ~retyped[name]).tolist():
            if at not in reading.faults:
                reading.faults[at] = not_a_number(name, reading.choice.vectors.get(name))
                reading.excused.append(at)
