"""One clusterer on one stream of Python's records: what an estimator does, without river's conventions."""

from __future__ import annotations

import warnings
from collections import deque
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from idestream.estimators.backlog import Backlog
from idestream.estimators.gaps import count_gaps
from idestream.estimators.inputs import ArrayInput, Input, RecordsInput, as_input
from idestream.estimators.layout import Layout
from idestream.estimators.sample import Sample, next_sample
from idestream.frames import Record
from idestream_core.arrays import Floats, Ints
from idestream_core.columns.choice import Choice
from idestream_core.columns.rules import OTHER_KIND, place_among
from idestream_core.data.names import fold, listed
from idestream_core.data.state import State
from idestream_core.models.base import KEPT_EVENTS, Setup
from idestream_core.models.clustering.base import WARM_UP, Assignments, Clusterer
from idestream_core.models.events import Event
from idestream_core.pipeline.explanations import explain_events
from idestream_core.pipeline.model_set import ModelSet
from idestream_core.settings import Settings

_VALUES_AT_ONCE = 2**17  # a megabyte stays in the cache while it is converted, checked and learnt


class Learner:
    """Calls must take turns. Only arrays that this class has made or checked reach the model's kernels."""

    _models: ModelSet  # exists once there is a layout

    def __init__(self, model_type: type[Clusterer], settings: Settings) -> None:
        self.model_type, self.settings = model_type, settings
        self.rows = self.missing = self.unknown = 0
        self.layout: Layout | None = None
        self.sample = Sample()
        self.events: deque[Event] = deque(maxlen=KEPT_EVENTS)
        self.backlog: Backlog | None = None
        self._sample_start = 0

    @property
    def models(self) -> ModelSet:
        self.flush()
        return self._models

    def flush(self) -> None:
        """Bring the models and the counts up to date."""
        if self.backlog:
            missing, unknown = self.backlog.flush()
            self.missing += missing
            self.unknown += unknown

    def start(self, choice: Choice, keys: Mapping[str, Hashable]) -> None:
        """Make a model for these columns and the settings. It takes over the clusters of the one before."""
        settings = self.settings
        parameters = self.model_type.check_parameters(settings.parameters[self.model_type.name])
        setup = Setup(seed=settings.seed, scale=settings.scale == "auto", false_alarms=settings.false_alarms)
        models = ModelSet([self.model_type], [parameters], choice.setup(setup))
        if self.layout:
            self.collect_events()
            models.continue_from(self.models)
        self._models = models
        self._lay_out(choice, keys)
        self._sample_start = next_sample(self.rows)

    def _lay_out(self, choice: Choice, keys: Mapping[str, Hashable]) -> None:
        self.flush()
        self.layout = Layout(choice, keys)
        self.backlog = Backlog(self._models, self.layout)

    def resume(self, choice: Choice, keys: Mapping[str, Hashable], models: State, rows: int) -> None:
        self.rows = rows
        self.start(choice, keys)
        self.models.set_state(models)

    def collect_events(self) -> deque[Event]:
        if self.layout and (events := self.models.pop_events()):
            explain_events(events, self.layout.choice)
            self.events.extend(events)
        return self.events

    def learn(self, record: Record) -> None:
        row = self.rows
        if self.backlog:
            self.backlog.learn(record, row)
        if row < self._sample_start:
            self.rows = row + 1
        else:
            self._hold(record, row)
            self._advance(1)

    def settle(self) -> None:
        if not self.layout and self.sample.rows:
            self._open()
        if self.layout:
            self.models.settle()

    def input(self, data: Any) -> Input:
        return as_input(data, self.layout, self.sample.keys.values())

    def assign(self, data: Input, learn: bool) -> Assignments:
        """The answer to each record. With `learn`, each is learnt once it is answered."""
        start, size = 0, len(data)
        out = Assignments.empty(size)
        if learn and not self.layout and isinstance(data, ArrayInput):
            self._start_unsampled(data.array[:WARM_UP])
        while start < size:
            layout = self.layout
            is_sampled = learn and (not layout or data.needs_review(layout))
            stop = min(size, start + self._stretch(data, is_sampled))
            part = out if stop - start == size else out.part(slice(start, stop))
            if layout:
                rows = np.arange(self.rows, self.rows + stop - start, dtype=np.int64)
                self._assign_rows(layout, data.values(layout, start, stop, learn), rows, learn, part)
                self.unknown += data.count_unknown(layout, start, stop) if learn else 0
            else:
                _leave_unassigned(part)
            if is_sampled and self.rows >= self._sample_start:
                for row, record in enumerate(data.records(start, stop), self.rows):
                    self._hold(record, row)
                self.sample.categories = list(data.categories)
            if learn:
                self._advance(stop - start)
            start = stop
        return out

    def _start_unsampled(self, opening: NDArray[Any]) -> None:
        """All columns of an array are features, so one that fills the warm-up need not be held back."""
        is_open = self.sample.rows or self.settings.features or self.settings.ignore
        if not is_open and len(opening) == WARM_UP and opening.size and np.isfinite(opening).all():
            keys = {str(column): column for column in range(opening.shape[1])}
            self.start(Choice(numbers=tuple(keys)), keys)

    def _stretch(self, data: Input, is_sampled: bool) -> int:
        """How many records to take at once. A stretch lies wholly inside a sample, or wholly outside."""
        if not self.layout:
            return WARM_UP - len(self.sample.rows) if is_sampled else len(data)
        most = max(data.least_stretch, _VALUES_AT_ONCE // self.layout.width)
        if not is_sampled:
            return most
        before_sample = self._sample_start - self.rows
        return min(most, before_sample if before_sample > 0 else before_sample + WARM_UP)

    def _hold(self, record: Record, row: int) -> None:
        if self.layout and not self.layout.needs_review(record.keys()):
            self.sample.count(row)
        else:
            self.sample.hold(record, row)

    def _advance(self, count: int) -> None:
        self.rows += count
        if not self.layout:
            if len(self.sample.rows) >= WARM_UP:
                self._open()
        elif self.rows >= self._sample_start + WARM_UP:
            self._review(self.layout)

    def _open(self) -> None:
        """Choose the first columns, and learn the records that they were chosen from."""
        sample, self.sample = self.sample, Sample()
        choice = sample.choose(None, self.settings)
        if not choice.features:
            fields = listed([f"{name} ({why})" for name, why in choice.left_out.items()] or sample.keys)
            warnings.warn(f"nothing to cluster in {fields}; `columns` can name what to use", stacklevel=2)
            return
        for name in (*self.settings.features, *self.settings.ignore):
            if all(place_among(column, [fold(name)]) is None for column in sample.keys):
                warnings.warn(f"the first records have no field {name!r}", stacklevel=2)
        self.start(choice, sample.keys)
        assert self.layout
        x = RecordsInput(sample.records).values(self.layout, 0, len(sample.rows), learn=True)
        self._assign_rows(self.layout, x, np.array(sample.rows, np.int64), True, Assignments.empty(len(x)))

    def _review(self, layout: Layout) -> None:
        """Take in a field that came late, or one that only looked like a counter."""
        sample, self.sample = self.sample, Sample()
        self._sample_start = next_sample(self.rows)
        if not sample.keys:
            return
        choice = sample.choose(layout.choice, self.settings)
        choice.reviews = {name: review for name, review in choice.reviews.items() if choice.role(name)}
        gained = {
            name: key for name, key in sample.keys.items() if name not in layout.keys and choice.role(name)
        }
        if choice.setup(Setup()) == layout.choice.setup(Setup()):
            self._lay_out(choice, layout.keys | gained)
            return
        self.start(choice, layout.keys | gained)
        for name in sorted({*choice.columns} ^ {*layout.names}):
            change = "is now a feature" if name in layout.choice.left_out else "appeared"
            if name in layout.names:
                change = f"is now left out ({choice.left_out.get(name, OTHER_KIND)})"
            self.events.append(
                Event("schema", self.rows - 1, self.model_type.name, field=name, change=change)
            )

    def _assign_rows(self, layout: Layout, values: Any, rows: Ints, learn: bool, out: Assignments) -> None:
        step = max(1, _VALUES_AT_ONCE // layout.width)
        if len(rows) > step:
            for part in (slice(start, start + step) for start in range(0, len(rows), step)):
                self._assign_rows(layout, values[part], rows[part], learn, out.part(part))
            return
        x = np.ascontiguousarray(values, np.float64)
        x = x if x.flags.carray else x.copy()  # kernels take it to be aligned and writable too
        gaps = count_gaps(x.ravel())
        self.missing += gaps if learn else 0
        if not gaps or (blank := layout.unanswerable(x)) is None:
            self._answer(x, rows, learn, out)
            return
        assigned = Assignments.empty(int(np.count_nonzero(~blank)))
        self._answer(x[~blank], rows[~blank], learn, assigned)
        _leave_unassigned(out)
        for whole, answers in zip(out, assigned, strict=True):
            whole[~blank] = answers

    def _answer(self, x: Floats, rows: Ints, learn: bool, out: Assignments) -> None:
        if learn:
            self.models.assign(x, rows, 0, len(x), True, (out,))
        else:  # the set would show the records to its drift monitor
            self.models.clusterers[0].assign(x, rows, False, out)


def _leave_unassigned(out: Assignments) -> None:
    out.cluster[:], out.score[:], out.outlier[:] = -1, 0.0, False
