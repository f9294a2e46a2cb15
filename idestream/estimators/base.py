"""A river estimator around any of the pipeline's clusterers."""

from __future__ import annotations

import copy
import inspect
import operator
import struct
from collections.abc import Hashable
from typing import Any, ClassVar, Self

import msgspec
import numpy as np
from river import base

from idestream.estimators.fields import (
    Opening,
    Record,
    RecordsInput,
    in_fixed_order,
    number,
    plain_fields,
    table_input,
)
from idestream.estimators.gaps import count_gaps, has_empty_row
from idestream_core.arrays import Floats, Ints
from idestream_core.data import state
from idestream_core.errors import SettingError
from idestream_core.models.base import Setup
from idestream_core.models.clustering.base import WARM_UP, Assignments, Clusterer
from idestream_core.models.events import Event
from idestream_core.models.snapshot import Snapshot
from idestream_core.pipeline.model_set import ModelSet

_VALUES_AT_ONCE = 2**17  # a megabyte stays in the cache while it is converted, checked and learnt
_SCALES = {"auto": True, "none": False, True: True, False: False}


class StreamClusterer(base.Clusterer):
    """Subclasses name a `model_type`, whose parameters become their keyword arguments.

    The features are the numeric fields of the first 64 records. After that, `missing` counts the gaps in
    them and `unknown` the values in fields that those records did not have.
    """

    model_type: ClassVar[type[Clusterer]]
    _predicted: Record | None  # the dict whose features are in `_x`
    _as_predicted: Record

    def __init_subclass__(cls) -> None:
        # river clones and prints an estimator by the signature of its __init__.
        super().__init_subclass__()
        if "__init__" in vars(cls):
            return

        def __init__(self: StreamClusterer, **arguments: Any) -> None:
            StreamClusterer.__init__(self, **arguments)

        *common, _ = inspect.signature(StreamClusterer.__init__).parameters.values()
        own = [
            inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=field.default)
            for field in msgspec.structs.fields(cls.model_type.parameter_type)
        ]
        __init__.__signature__ = inspect.Signature([*common, *own])  # type: ignore[attr-defined]
        cls.__init__ = __init__  # type: ignore[method-assign]

    def __init__(self, *, seed: int | None = 0, scale: str | bool = "auto", **parameters: Any) -> None:
        if scale not in _SCALES:
            raise SettingError(f"scale is 'auto' or 'none', not {scale!r}")
        self.seed, self.scale = operator.index(seed or 0), scale
        plain = {name: v.item() if isinstance(v, np.generic) else v for name, v in parameters.items()}
        self._parameters = self.model_type.check_parameters(plain)
        for name, value in msgspec.structs.asdict(self._parameters).items():
            setattr(self, name, value)
        self.features: tuple[Hashable, ...] = ()
        self.rows = self.missing = self.unknown = 0
        self._opening = Opening()
        self._model: Clusterer | None = None

    def learn_one(self, x: Record) -> None:
        """Learn from a dict. A value that is absent, not finite or not a number is a gap."""
        if self._model is None:
            self._opening.hold(x, self.rows)
            if len(self._opening.rows) == WARM_UP:
                self._open()
        else:
            # Usually it was just predicted, and seeing that it is unchanged is cheaper than reading it.
            gaps = 0 if x is self._predicted and x == self._as_predicted else self._load(x)
            if gaps or len(x) != self._width:
                self.missing += gaps
                self.unknown += len(set(x.keys()) - self._fields)
            if gaps < self._width:
                self._row[0] = self.rows
                self._set.assign(self._x, self._row, True, (self._out,))
        self.rows += 1

    def predict_one(self, x: Record) -> int:
        """The record's cluster; -1 during the warm-up, or if it has none of the features."""
        if self._model is None or (gaps := self._load(x)) == self._width:
            return -1
        if not gaps and type(x) is dict:
            self._predicted, self._as_predicted = x, x.copy()
        self._model.assign(self._x, self._row, False, self._out)
        return self._out.cluster.item()

    def score_one(self, x: Record) -> float:
        """How unusual the record is; 0 where `predict_one` gives -1."""
        return 0.0 if self.predict_one(x) < 0 else self._out.score.item()

    def learn_many(self, X: Any) -> None:
        """Learn from the rows of a 2-D array or a data frame, in order."""
        self._assign(X, learn=True)

    def predict_many(self, X: Any) -> Any:
        """Each row's cluster: an array for an array, a series for a data frame."""
        return table_input(X, self.features).column(self._assign(X, learn=False).cluster, "cluster")

    def score_many(self, X: Any) -> Any:
        """How unusual each row is, in the form of `predict_many`."""
        return table_input(X, self.features).column(self._assign(X, learn=False).score, "score")

    def predict_then_learn(self, X: Any) -> Ints:
        """The same as `predict_one` and then `learn_one` on each row, but far faster."""
        return self._assign(X, learn=True).cluster

    def settle(self) -> None:
        """Form clusters now from what has been learnt, however little. For small data sets."""
        if self._model is None and self._opening.rows:
            self._open()
        if self._model is not None:
            self._set.settle()

    @property
    def centers(self) -> dict[int, dict[Hashable, float]]:
        """The live clusters' centres by id, in the input's units."""
        centres = {}
        for cluster in self.snapshot().clusters:
            values = dict(zip(self._order, cluster.centre.tolist(), strict=True))
            centres[cluster.id] = {name: values[name] for name in self.features}
        return centres

    def snapshot(self) -> Snapshot:
        """Copies of the clusters' shares and spreads, and of the model's gauges and maps."""
        return Snapshot() if self._model is None else self._model.snapshot()

    def pop_events(self) -> list[Event]:
        """The events since the last call, oldest first; at most the latest 10,000."""
        return [] if self._model is None else self._set.pop_events()

    def clone(self, new_params: dict[str, Any] | None = None, include_attributes: bool = False) -> Self:
        if not include_attributes:
            return super().clone(new_params)
        if new_params:
            raise SettingError("what a model has learnt cannot be kept under other parameters")
        return copy.deepcopy(self)

    def __getstate__(self) -> dict[str, Any]:
        saved = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        saved |= {"_parameters": self._parameters, "_opening": self._opening, "_model": None}
        if self._model is not None:
            self._set.put_back(events := self._set.pop_events())
            saved["_model"] = state.dumps(self._set.get_state()), events, self._fields
        return saved

    def __setstate__(self, saved: dict[str, Any]) -> None:
        vars(self).update(saved)
        if saved["_model"] is not None:
            data, events, fields = saved["_model"]
            self._build(fields)
            self._set.set_state(state.loads(data))
            self._set.put_back(events)

    def _open(self) -> None:
        opening, self._opening = self._opening, Opening()
        self.features = opening.features() or opening.fields()
        self._build(frozenset(opening.fields()))
        x = RecordsInput(opening.records).values(self._order)
        self._assign_rows(x, np.array(opening.rows, np.int64), True, Assignments.empty(len(x)))

    def _build(self, fields: frozenset[Hashable]) -> Clusterer:
        self._fields = fields
        self._order = in_fixed_order(self.features)
        self._width = len(self._order)
        self._is_positional = self._order == tuple(range(self._width))
        # With one name, itemgetter would give a bare value instead of a tuple.
        self._pick = operator.itemgetter(*self._order) if self._width > 1 else self._pick_only
        self._pack = struct.Struct(f"{self._width}d").pack
        self._x = np.empty((1, self._width))
        self._x_values, self._x_bytes = self._x[0], self._x.data.cast("B")
        self._row = np.zeros(1, np.int64)
        self._out = Assignments.empty(1)
        self._predicted, self._as_predicted = None, {}
        setup = Setup(tuple(map(str, self._order)), self.seed, _SCALES[self.scale])
        self._set = ModelSet([self.model_type], [self._parameters], setup)
        self._model = self._set.clusterers[0]
        return self._model

    def _pick_only(self, x: Record) -> tuple[Any]:
        return (x[self._order[0]],)

    def _load(self, x: Record) -> int:
        """Put a record's features in `_x`, and return how many are gaps."""
        self._predicted = None
        if type(x) is not dict:  # such as a pandas row, or a defaultdict that would invent absent fields
            x = dict(x)
        try:
            self._x_bytes[:] = self._pack(*self._pick(x))
        except (KeyError, OverflowError, struct.error):
            if self._is_positional and x and self._fields.isdisjoint(x):
                raise ValueError(
                    "the model learnt from an array, so its features are called 0, 1, ..."
                ) from None
            self._x[0] = [number(x.get(name)) for name in self._order]
        return count_gaps(self._x_values)

    def _assign(self, data: Any, learn: bool) -> Assignments:
        table = table_input(data, self.features)
        out = Assignments.empty(len(table))
        start = 0
        if self._model is None and learn and not self._opening.rows and (names := plain_fields(table)):
            self.features = names
            self._build(frozenset(self.features))
        if self._model is None:
            _leave_unassigned(out)
            for record in table.records() if learn else ():
                self.learn_one(record)
                start += 1
                if self._model is not None:
                    break
        if self._model is None or start == len(table):
            return out
        values, step = table.values(self._order), max(1, _VALUES_AT_ONCE // self._width)
        for first in range(start, len(table), step):
            part = slice(first, first + step)
            x = np.ascontiguousarray(values[part], np.float64)
            x = x if x.flags.carray else x.copy()
            rows = np.arange(self.rows, self.rows + len(x), dtype=np.int64)
            self._assign_rows(x, rows, learn, out.part(part))
            self.rows += len(x) if learn else 0
        if learn:
            self.unknown += table.count_others(self._fields, start)
        return out

    def _assign_rows(self, x: Floats, rows: Ints, learn: bool, out: Assignments) -> None:
        gaps = count_gaps(x.ravel())
        if learn:
            self.missing += gaps
        if not gaps or not has_empty_row(x):
            self._answer(x, rows, learn, out)
            return
        usable = np.isfinite(x).any(axis=1)
        assigned = Assignments.empty(int(usable.sum()))
        self._answer(x[usable], rows[usable], learn, assigned)
        _leave_unassigned(out)
        for whole, part in zip(out, assigned, strict=True):
            whole[usable] = part

    def _answer(self, x: Floats, rows: Ints, learn: bool, out: Assignments) -> None:
        if learn:
            self._set.assign(x, rows, True, (out,))
        else:
            self._set.clusterers[0].assign(x, rows, False, out)


def _leave_unassigned(out: Assignments) -> None:
    out.cluster[:], out.score[:], out.outlier[:] = -1, 0.0, False
