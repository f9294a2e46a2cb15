"""A river estimator around any of the pipeline's clusterers."""

from __future__ import annotations

import copy
import math
import operator
import os
from collections.abc import Hashable, Iterable
from functools import partial
from threading import RLock
from typing import Any, ClassVar, Self

import msgspec
import numpy as np
from river import base

from idestream.estimators import storing
from idestream.estimators.learner import Learner
from idestream.frames import Record, column_name
from idestream_core.arrays import Ints
from idestream_core.errors import SettingError
from idestream_core.models.clustering.base import Clusterer
from idestream_core.models.events import Event
from idestream_core.models.snapshot import Snapshot
from idestream_core.settings import FALSE_ALARMS, Settings

Names = Iterable[Hashable] | None
_SCALES = {"auto": "auto", "none": "none", True: "auto", False: "none"}
_COMMON = ("seed", "scale", "false_alarms", "columns", "ignore")
_OWN = ("_arguments", "_learner", "_lock")  # any other attribute is pickled as it is


class StreamClusterer(base.Clusterer):
    """Subclasses name a `model_type`, and pass its parameters on to `__init__`.

    Each argument is also an attribute. Setting one takes effect at once, and the clusters keep their ids.
    Threads may share an estimator: their calls take turns.
    """

    model_type: ClassVar[type[Clusterer]]
    seed: int
    scale: str | bool
    false_alarms: float
    columns: Names
    ignore: Names

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for name in (*_COMMON, *cls.model_type.parameter_type.__struct_fields__):
            setattr(cls, name, property(partial(_argument, name), partial(_set_argument, name)))

    def __init__(
        self,
        *,
        seed: int | None = 0,
        scale: str | bool = "auto",
        false_alarms: float = FALSE_ALARMS,
        columns: Names = None,
        ignore: Names = None,
        **parameters: Any,
    ) -> None:
        common = dict(zip(_COMMON, (seed, scale, false_alarms, columns, ignore), strict=True))
        self._arguments = self._checked(common | parameters)
        self._learner = Learner(self.model_type, self._settings(Settings()))
        self._lock = RLock()

    def learn_one(self, x: Record) -> None:
        """Learn from a dict. A value that is absent, not finite or of the wrong kind is a gap."""
        self._lock.acquire()  # `with` would take a twentieth of the time
        try:
            self._learner.learn(x)
        finally:
            self._lock.release()

    def predict_one(self, x: Record) -> int:
        """The record's cluster; -1 during the warm-up, or if it has none of the features."""
        self._lock.acquire()
        try:
            return backlog.predict(x) if (backlog := self._learner.backlog) else -1
        finally:
            self._lock.release()

    def score_one(self, x: Record) -> float:
        """How unusual the record is; 0 where `predict_one` gives -1."""
        with self._lock:
            return backlog.score(x) if (backlog := self._learner.backlog) else 0.0

    def learn_many(self, X: Any) -> None:
        """Learn from the rows of a 2-D array, a list of dicts or a data frame, in order."""
        self.predict_then_learn(X)

    def predict_many(self, X: Any) -> Any:
        """Each row's cluster: an array for an array, a series for a data frame."""
        return self._ask(X, "cluster")

    def score_many(self, X: Any) -> Any:
        """How unusual each row is, in the form of `predict_many`."""
        return self._ask(X, "score")

    def predict_then_learn(self, X: Any) -> Ints:
        """The same as `predict_one` and then `learn_one` on each row, but far faster."""
        with self._lock:
            return self._learner.assign(self._learner.input(X), learn=True).cluster

    def settle(self) -> None:
        """Form clusters now from what has been learnt, however little. For small data sets."""
        with self._lock:
            self._learner.settle()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the file that `--save` writes, for `--load` and `idestream.load`."""
        with self._lock:
            storing.save(self._learner, path)

    @property
    def features(self) -> tuple[Hashable, ...]:
        """The fields in use, in the order first seen."""
        return layout.features if (layout := self._learner.layout) else ()

    @property
    def left_out(self) -> dict[Hashable, str]:
        """The other fields, each with the reason."""
        layout = self._learner.layout
        return (
            {layout.keys.get(name, name): why for name, why in layout.choice.left_out.items()}
            if layout
            else {}
        )

    @property
    def rows(self) -> int:
        """Records learnt from."""
        return self._learner.rows

    @property
    def missing(self) -> int:
        """Gaps in their features."""
        with self._lock:
            self._learner.flush()
            return self._learner.missing

    @property
    def unknown(self) -> int:
        """Their values in fields that the choice of features had not seen."""
        with self._lock:
            self._learner.flush()
            return self._learner.unknown

    @property
    def parameters(self) -> dict[str, Any]:
        """The arguments that are the model's own, as `--set` takes them."""
        return {name: value for name, value in self._arguments.items() if name not in _COMMON}

    @property
    def centers(self) -> dict[int, dict[Hashable, Any]]:
        """The live clusters' centres by id, in the input's units. Of a category, the commonest value."""
        with self._lock:
            layout = self._learner.layout
            return (
                {each.id: layout.by_feature(each.centre) for each in self.snapshot().clusters}
                if layout
                else {}
            )

    def snapshot(self) -> Snapshot:
        """Copies of the clusters' shares and spreads, and of the model's gauges and maps."""
        with self._lock:
            return (
                self._learner.models.snapshots()[self.model_type.name] if self._learner.layout else Snapshot()
            )

    def pop_events(self) -> list[Event]:
        """The events since the last call, oldest first; at most the latest 10,000."""
        with self._lock:
            events = list(self._learner.collect_events())
            self._learner.events.clear()
            return events

    def clone(self, new_params: dict[str, Any] | None = None, include_attributes: bool = False) -> Self:
        if not include_attributes:
            return super().clone(new_params)
        twin = copy.deepcopy(self)
        twin._change(new_params or {})
        return twin

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            others = {name: value for name, value in vars(self).items() if name not in _OWN}
            return storing.pickled(self._learner) | {"arguments": self._arguments, "attributes": others}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        saved = storing.upgraded(saved, self.model_type.name)
        StreamClusterer.__init__(self, **saved["arguments"])
        self._learner.settings = self._settings(msgspec.json.decode(saved["settings"], type=Settings))
        storing.restore(self._learner, saved)
        vars(self).update(saved["attributes"])

    @property
    def _mutable_attributes(self) -> set[str]:
        return set(self._arguments)

    @property
    def _model(self) -> Clusterer | None:
        with self._lock:
            return self._learner.models.clusterers[0] if self._learner.layout else None

    def _ask(self, data: Any, output: str) -> Any:
        with self._lock:
            table = self._learner.input(data)
            return table.column(getattr(self._learner.assign(table, learn=False), output), output)

    def _checked(self, given: dict[str, Any]) -> dict[str, Any]:
        values = {
            name: value.item() if isinstance(value, np.generic) else value for name, value in given.items()
        }
        seed, scale, false_alarms, columns, ignore = (values.pop(name) for name in _COMMON)
        if scale not in _SCALES:
            raise SettingError(f"scale is 'auto' or 'none', not {scale!r}")
        if not isinstance(false_alarms, int | float) or not 0 < false_alarms < math.inf:
            raise SettingError(f"false_alarms is a number above 0, not {false_alarms!r}")
        common = (operator.index(seed or 0), scale, float(false_alarms), _names(columns), _names(ignore))
        parameters = msgspec.structs.asdict(self.model_type.check_parameters(values))
        return dict(zip(_COMMON, common, strict=True)) | parameters

    def _settings(self, earlier: Settings) -> Settings:
        """A loaded model has further settings, such as its label, which it keeps."""
        arguments, name = self._arguments, self.model_type.name
        return msgspec.structs.replace(
            earlier,
            models=(name,),
            parameters={name: self.parameters},
            seed=arguments["seed"],
            scale=_SCALES[arguments["scale"]],
            false_alarms=arguments["false_alarms"],
            features=tuple(map(column_name, arguments["columns"] or ())),
            ignore=tuple(map(column_name, arguments["ignore"] or ())),
        )

    def _change(self, changes: dict[str, Any]) -> None:
        with self._lock:
            earlier, learner = self._arguments, self._learner
            arguments = self._checked(earlier | changes)
            if arguments == earlier:
                return
            if learner.layout and any(arguments[name] != earlier[name] for name in ("columns", "ignore")):
                raise SettingError(
                    "the features are chosen already: give `columns` or `ignore` to a new model"
                )
            self._arguments = arguments
            learner.settings = self._settings(learner.settings)
            if learner.layout:
                learner.start(learner.layout.choice, learner.layout.keys)


def _argument(name: str, estimator: StreamClusterer) -> Any:
    return estimator._arguments[name]


def _set_argument(name: str, estimator: StreamClusterer, value: Any) -> None:
    estimator._change({name: value})


def _names(names: Any) -> list[Hashable] | None:
    """A list, since river takes an empty tuple for a nested estimator."""
    return None if names is None else [names] if isinstance(names, str) else list(names)
