"""Counts, dates and typical values for each group of records: a cluster, or a predicted class."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from idestream_consumers.reporting.history.columns import Columns
from idestream_consumers.reporting.history.records import Records, shared
from idestream_consumers.reporting.history.slots import Slots, padded
from idestream_consumers.reporting.history.vocabulary import distinct
from idestream_core.arrays import Flags, Floats, Ints
from idestream_core.data.columnar import from_numpy
from idestream_core.jit.kernels import hot_kernel
from idestream_core.models.base import CODES

MAX_GROUPS = 1024  # ids never end on a noisy stream; beyond this, small and long-idle groups make way
DEVICE_ROOM = 1 << 23  # with --by, there is room for as many groups as have this many values
MAX_LABELS = 64  # enough to name a group's commonest label; further ones are counted together
LABEL_LEAD = 16  # records by which a label can lead the vote on a group's latest label
EXAMPLES = 3
COLOURS = 24  # as many as an eye can tell apart
ACTIVE_ROWS = 20_000  # a group seen so lately is likely to be drawn beside a new one
DEVICE_BITS = 24  # a group's key is its id, and with --by these further bits for its device
# Counts and labels are exact. Typical values use a group's first 1,024 records, and then ever fewer, down
# to one in 31: that keeps the cost per record small, and a prime stride falls in step with no usual cycle.
FULLY_SAMPLED = 1024
LONGEST_STRIDE = 31

GROUP_FIELDS = "id device colour records outliers first_row last_row first_time last_time sampled label lead"
GROUP = np.dtype((np.record, [(name, np.int64) for name in GROUP_FIELDS.split()]))
MOMENTS = np.dtype((np.record, [("weight", np.float64), ("mean", np.float64), ("squares", np.float64)]))
EXAMPLE = np.dtype((np.record, [("row", np.int64), ("score", np.float64)]))


class Answered(NamedTuple):
    """Consecutive records, as one model grouped them. All are C-ordered and writable."""

    slots: Ints  # negative where the model gave no answer
    outliers: Flags
    scores: Floats
    labels: Ints  # codes, negative where there is none; empty if no record has one
    rows: Ints
    times: Ints
    values: Floats


class Counts(NamedTuple):
    """All by slot."""

    groups: NDArray[Any]  # GROUP
    moments: NDArray[Any]  # MOMENTS, by feature
    codes: Floats  # by category and code
    labels: Ints  # by label
    examples: NDArray[Any]  # EXAMPLE: the sampled records of the lowest scores; row -1 while there are few


@hot_kernel
def count(records: Answered, to: Counts, categories: Ints) -> None:
    """`categories` says which feature each category is."""
    for i, slot in enumerate(records.slots):
        if slot < 0:
            continue
        group = to.groups[slot]
        if group.records == 0:
            group.first_row, group.first_time = records.rows[i], records.times[i]
        group.records += 1
        group.last_row, group.last_time = records.rows[i], records.times[i]
        if len(records.labels) and records.labels[i] >= 0:
            to.labels[slot, records.labels[i]] += 1
            if group.lead == 0:  # Boyer and Moore's vote, with a short memory
                group.label = records.labels[i]
            group.lead = (
                min(group.lead + 1, LABEL_LEAD) if group.label == records.labels[i] else group.lead - 1
            )
        if records.outliers[i]:  # one glitch would swamp a mean
            group.outliers += 1
            continue
        weight = group.records - group.outliers - group.sampled
        if weight < LONGEST_STRIDE and weight * FULLY_SAMPLED <= group.sampled:
            continue
        group.sampled += weight
        for j in range(records.values.shape[1]):
            value, moments = records.values[i, j], to.moments[slot, j]
            if np.isfinite(value):
                moments.weight += weight
                step = value - moments.mean
                moments.mean += step * weight / moments.weight
                moments.squares += weight * step * (value - moments.mean)
        for j, feature in enumerate(categories):
            if 0 <= records.values[i, feature] < CODES:
                to.codes[slot, j, int(records.values[i, feature])] += weight
        worst = to.examples[slot, 0]
        for j in range(1, EXAMPLES):
            if to.examples[slot, j].score > worst.score:
                worst = to.examples[slot, j]
        if records.scores[i] < worst.score:
            worst.row, worst.score = records.rows[i], records.scores[i]


class Tally:
    """Each group has a slot: its index in every array here, and in the timeline's counts."""

    def __init__(self, by_device: bool) -> None:
        self.slots = Slots[int](MAX_GROUPS)
        self.counts = Counts(
            np.zeros(0, GROUP),
            np.zeros((0, 0), MOMENTS),
            np.zeros((0, 0, CODES)),
            np.zeros((0, 1), np.int64),
            np.zeros((0, EXAMPLES), EXAMPLE),
        )
        self.records = 0  # with an answer
        self.outliers = 0
        self._by_device = by_device
        self._columns = Columns()
        self._categories = np.empty(0, np.int64)

    @property
    def groups(self) -> NDArray[Any]:
        return self.counts.groups

    def key(self, id_: Any, device: Any) -> Any:
        """Of one group, or of arrays of them."""
        return id_ << DEVICE_BITS | device if self._by_device else id_

    def use(self, columns: Columns) -> None:
        """Go on with other features. Those that stay keep their typical values."""
        old, size = self._columns, len(self.groups)
        moments = np.zeros((size, len(columns.features)), MOMENTS)
        source, target = shared(old.features, columns.features)
        moments[:, target] = self.counts.moments[:, source]
        codes = np.zeros((size, len(columns.categories), CODES))
        source, target = shared(list(old.categories), list(columns.categories))
        codes[:, target] = self.counts.codes[:, source]
        self.counts, self._columns = self.counts._replace(moments=moments, codes=codes), columns
        self._categories = np.array([columns.features.index(name) for name in columns.categories], np.int64)
        if self._by_device:
            width = 3 * len(columns.features) + CODES * len(columns.categories) + MAX_LABELS
            self.slots.capacity = max(DEVICE_ROOM // width, MAX_GROUPS)

    def clear(self) -> None:
        """Count from nothing again. Groups keep their slots and colours."""
        names = self.groups[["id", "device", "colour"]].copy()
        self._empty(np.arange(len(self.groups)))
        self.groups[["id", "device", "colour"]] = names
        self.records = self.outliers = 0

    def drop(self, devices: Ints) -> None:
        taken = np.array(list(self.slots.of.values()), np.int64)
        gone = taken[np.isin(self.groups["device"][taken], devices)]
        self.slots.free(gone)
        self._empty(gone)

    def add(self, records: Records, model: int, labels: Ints) -> tuple[Ints, Ints]:
        """Count one model's answers. Gives each record's slot, and the slots of groups that made way."""
        listed, index = distinct(from_numpy(self.key(records.ids[:, model], records.devices)))
        keys = np.array(listed, np.int64)
        known = np.full(len(keys), -1)
        known[keys >= 0], freed = self.admit(keys[keys >= 0], int(records.rows[-1]))
        if len(labels):
            self.counts = self.counts._replace(labels=padded(self.counts.labels, labels.max() + 1, axis=1))
        slots, outliers = known.take(index), records.outliers[:, model]
        columns = (
            slots,
            outliers,
            records.scores[:, model],
            labels,
            records.rows,
            records.times,
            records.values,
        )
        # The kernel is compiled for one layout only.
        answered = Answered._make(np.require(column, requirements=["C", "W"]) for column in columns)
        count(answered, self.counts, self._categories)
        self.records += int(np.count_nonzero(slots >= 0))
        self.outliers += int(np.count_nonzero(outliers))
        return slots, freed

    def admit(self, keys: Ints, row: int) -> tuple[Ints, Ints]:
        """The slots of these groups, which get one now if they are new; and those that were freed for it."""

        def worth() -> Floats:
            return (self.groups["records"] + 1.0) / (np.maximum(row - self.groups["last_row"], 0) + 1)  # type: ignore[no-any-return]

        given = self.slots.give(keys.tolist(), worth)
        if len(given.new):
            self.counts = Counts._make(padded(array, len(self.slots.keys)) for array in self.counts)
            new, groups, keys = given.slots[given.new], self.groups, keys[given.new]
            self._empty(np.concatenate([given.freed, new]))
            if self._by_device:
                groups["id"][new], groups["device"][new] = np.divmod(keys, 1 << DEVICE_BITS)
                groups["colour"][new] = groups["id"][new] % COLOURS
            else:
                groups["id"][new], groups["colour"][new] = keys, self._colours(new, row)
            groups["last_row"][new] = row
        return given.slots, given.freed

    def _colours(self, new: Ints, row: int) -> list[int]:
        """A group keeps its colour for good. It takes one that no large or active group has, if it can."""
        others = self.groups[np.setdiff1d(np.array(list(self.slots.of.values())), new)]
        weights = (np.sqrt(others["records"]) + 10) * np.where(row - others["last_row"] < ACTIVE_ROWS, 4, 1)
        claims, colours = np.bincount(others["colour"], weights, COLOURS), []
        for _ in new:
            colours.append(int(claims.argmin()))
            claims[colours[-1]] += 40
        return colours

    def _empty(self, slots: Ints) -> None:
        for array in self.counts:
            array[slots] = 0
        self.counts.examples[slots] = (-1, np.inf)
