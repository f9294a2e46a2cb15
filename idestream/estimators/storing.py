"""An estimator as the file of `--save`, and as a pickle that holds nothing but Python's own types."""

from __future__ import annotations

import os
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

import msgspec

from idestream.estimators.learner import Learner
from idestream.estimators.old_pickles import read_old
from idestream.estimators.sample import in_fixed_order
from idestream.frames import column_name
from idestream_core.columns.choice import Choice
from idestream_core.columns.rules import TEXT
from idestream_core.data import state
from idestream_core.errors import StateError
from idestream_core.models.events import Event
from idestream_core.settings import Settings

FORMAT = 2


def save(learner: Learner, path: str | os.PathLike[str]) -> None:
    from idestream_consumers.sinks.files import write_whole
    from idestream_core.pipeline import saving
    from idestream_core.pipeline.pipeline import Pipeline

    if not learner.layout:
        raise StateError("there is no model to save before 64 records; with fewer, call settle() first")
    learner.collect_events()
    pipeline = Pipeline.from_models(learner.settings, learner.layout.choice, learner.models, learner.rows)
    write_whole(Path(path), saving.save(pipeline))


def pickled(learner: Learner) -> dict[str, Any]:
    learner.flush()
    layout = learner.layout
    return {
        "format": FORMAT,
        "settings": msgspec.json.encode(learner.settings),
        "counts": (learner.rows, learner.missing, learner.unknown),
        "events": [event.to_dict() for event in learner.collect_events()],
        "sample": vars(learner.sample),
        "model": layout
        and (msgspec.json.encode(layout.choice), layout.keys, state.dumps(learner.models.get_state())),
    }


def restore(learner: Learner, saved: dict[str, Any]) -> None:
    """Give a new learner what `pickled` took from another."""
    learner.rows, learner.missing, learner.unknown = saved["counts"]
    learner.events.extend(msgspec.convert(saved["events"], list[Event]))
    vars(learner.sample).update({name: part.copy() for name, part in saved["sample"].items()})
    if saved["model"]:
        choice, keys, models = saved["model"]
        learner.resume(msgspec.json.decode(choice, type=Choice), keys, state.loads(models), learner.rows)


def upgraded(saved: dict[str, Any], model: str) -> dict[str, Any]:
    """The state of a pickle in today's format."""
    if saved.get("format", FORMAT) > FORMAT:
        raise StateError("this estimator was pickled by a later release of idestream")
    if "format" in saved:
        return saved
    order = in_fixed_order(saved["features"])
    old = read_old(model, saved, order)
    choice = Choice(
        numbers=tuple(map(column_name, order)), left_out=dict.fromkeys(_keys(list(old.text)), TEXT)
    )
    held = [{key: value for key, value in record.items() if key not in old.text} for _, record in old.held]
    sample = {
        "rows": [row for row, _ in old.held],
        "records": [{column_name(key): value for key, value in record.items()} for record in held],
        "keys": _keys([key for record in held for key in record]),
    }
    keys = _keys([*old.features, *old.text])
    return {
        "arguments": old.arguments,
        "attributes": old.attributes,
        "settings": msgspec.json.encode(Settings(categories=False)),
        "counts": (old.rows, old.missing, old.unknown),
        "events": [event.to_dict() for event in old.events],
        "sample": sample,
        "model": old.state and (msgspec.json.encode(choice), keys, state.dumps(old.state)),
    }


def _keys(keys: Sequence[Hashable]) -> dict[str, Hashable]:
    return {column_name(key): key for key in keys}
