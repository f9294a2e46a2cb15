"""Records as rows of the chosen features, with their rejects and changes of schema."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from idestream_core.arrays import Flags, Floats
from idestream_core.columns.choice import Choice, Sampled
from idestream_core.columns.fields import Fields
from idestream_core.columns.sampler import NO_FEATURES, not_a_number
from idestream_core.columns.schema import NUMBER, TEXT, Kinds, SchemaWatch
from idestream_core.data.batch import Batch, Fault


@dataclass
class Reading:
    """What became of the first `size` records of a batch."""

    size: int
    faults: dict[int, Fault]
    values: Floats | None = None  # a row for each record; None while the first columns are chosen
    waiting: list[int] = field(default_factory=list)  # accepted, but for models that do not exist yet
    excused: list[int] = field(default_factory=list)  # rejects that are no sign of a wrong format
    changes: list[tuple[int, str, str]] = field(default_factory=list)  # index, field, what happened
    backlog: list[Sampled] | None = None  # the features have just changed: new models start on these
    measured: int = 0  # records with a number in some feature
    missing: int = 0
    unknown: int = 0


def read_features(batch: Batch, fields: Fields, choice: Choice, watch: SchemaWatch) -> Reading:
    values, own = fields.matrix(choice.features)
    others = {name: fields.kinds(name) for name in fields.places if name not in own}
    strange = [cells for name, cells in others.items() if name not in choice.left_out]
    uneven = {name: cells for name, cells in own.items() if not isinstance(cells, int) or cells != NUMBER}
    reading = Reading(batch.size, dict(batch.faults), values)
    reading.unknown = sum(int(np.count_nonzero(np.broadcast_to(cells, batch.size))) for cells in strange)

    telling = np.ones(batch.size, np.bool_)  # a gap or a heartbeat tells nothing about the schema
    if len(uneven) == len(own):
        blank = np.flatnonzero(~fields.filled(uneven.values(), NUMBER))
        telling = fields.filled([*uneven.values(), *strange])
        reading.faults = dict.fromkeys(blank.tolist(), NO_FEATURES) | reading.faults
        if choice.mixed or fields.places.keys() >= own.keys():
            reading.excused = [at for at in np.flatnonzero(~telling).tolist() if at not in batch.faults]
    telling[list(batch.faults)] = False
    reading.measured = batch.size - len(reading.faults)
    _follow_schema(watch, own | others, uneven, telling, reading)
    if uneven:
        reading.missing = int(
            np.count_nonzero(np.isnan(values)) - np.isnan(values[list(reading.faults)]).sum()
        )
    return reading


def _follow_schema(
    watch: SchemaWatch, kinds: dict[str, Kinds], uneven: dict[str, Kinds], telling: Flags, reading: Reading
) -> None:
    """Report lasting changes. Text in a feature is a reject, until it is known to be the new type."""
    index = np.flatnonzero(telling)
    retyped = {name: np.full(reading.size, watch.kind(name) == TEXT) for name in uneven}
    if len(index) < reading.size:
        kinds = {name: cells if isinstance(cells, int) else cells[index] for name, cells in kinds.items()}
    for change in watch.observe(kinds, len(index)):
        reading.changes.append((int(index[change.at]), change.field, change.describe()))
        if change.field in retyped:
            retyped[change.field][index[change.at] + 1 :] = change.after == TEXT
    for name, cells in uneven.items():
        for at in np.flatnonzero((cells == TEXT) & ~retyped[name]).tolist():
            if at not in reading.faults:
                reading.faults[at] = not_a_number(name)
                reading.excused.append(at)
