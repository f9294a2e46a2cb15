"""The file of `--save` as an estimator."""

from __future__ import annotations

import os
from pathlib import Path

import msgspec

from idestream.estimators.base import StreamClusterer
from idestream.estimators.birch import Birch
from idestream.estimators.consensus import Consensus
from idestream.estimators.ide import IDEStream
from idestream.estimators.som import SOM
from idestream_core.errors import StateError
from idestream_core.pipeline import saving
from idestream_core.pipeline.pipeline import Pipeline

_ESTIMATORS = {cls.model_type.name: cls for cls in (IDEStream, Birch, SOM, Consensus)}
_PICKLE = b"\x80"


def load(path: str | os.PathLike[str]) -> StreamClusterer:
    """The estimator that `--save`, `model.save` or `run(...).save` wrote. Nothing in the file is run."""
    data = Path(path).read_bytes()
    if data.startswith(_PICKLE):
        raise StateError(
            f"{path} is a pickle: open it with pickle.load, or idestream.unpickle if 0.1.0 wrote it"
        )
    settings = saving.saved_settings(data)
    if settings.by or len(settings.models) > 1 or settings.models[0] not in _ESTIMATORS:
        held = f"{', '.join(settings.models)}{f' for each {settings.by}' if settings.by else ''}"
        raise StateError(
            f"{path} holds {held}, not one clusterer: apply it with idestream.run(data, load=path)"
        )
    pipeline = Pipeline(settings)
    saving.load(pipeline, data)
    rows = pipeline.rows
    if not pipeline.single():
        pipeline.rewind()  # which makes the best of fewer records than a warm-up
    if not (found := pipeline.single()):
        raise StateError(f"{path} was saved before any record was learnt")
    (choice, models), [name] = found, settings.models
    estimator = _ESTIMATORS[name](
        seed=settings.seed,
        scale=settings.scale,
        false_alarms=settings.false_alarms,
        columns=settings.features or None,
        ignore=settings.ignore or None,
        **settings.parameters[name],
    )
    numbered = {str(place): place for place in range(len(choice.columns))}  # as `save` names an array's
    keys = (
        numbered
        if choice.columns == tuple(numbered)
        else {key: key for key in (*choice.columns, *choice.left_out)}
    )
    estimator._learner.settings = estimator._settings(msgspec.structs.replace(settings, learn_first=None))
    estimator._learner.resume(choice, keys, models.get_state(), rows)
    return estimator
