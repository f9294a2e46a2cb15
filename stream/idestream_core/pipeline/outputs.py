"""The models' answers as one table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from idestream_core.arrays import Ints
from idestream_core.data.columnar import from_numpy, from_texts
from idestream_core.models.base import Model

Answers = list[dict[str, NDArray[Any]]]  # for each model, its output columns
_FROM_KAFKA = ("partition", "offset")  # a worker adds these


def blank_answers(classes: Sequence[type[Model]], size: int) -> Answers:
    """What models say that know nothing yet."""
    return [
        {
            name: np.full(size, None, object)
            if kind == "string"
            else np.full(size, -(name == "cluster"), kind)
            for name, kind in cls.outputs.items()
        }
        for cls in classes
    ]


def fill(answers: Answers, index: Ints | slice, part: Sequence[Mapping[str, NDArray[Any]]]) -> None:
    for columns, given in zip(answers, part, strict=True):
        for name, column in columns.items():
            column[index] = given[name]


def output_table(
    classes: Sequence[type[Model]],
    answers: Answers,
    reasons: Mapping[tuple[int, int], str],
    first_row: int,
    accepted: Ints,
    passed: dict[str, pa.Array],
) -> pa.Table:
    """A line for each accepted record and model. `answers` and `passed` cover the whole batch.

    `reasons` are by record and model.
    """
    count = len(classes)
    source = np.repeat(accepted, count) if count > 1 else accepted
    every = count == 1 and len(accepted) == len(next(iter(answers[0].values())))
    names = from_texts([cls.name for cls in classes])
    columns = {
        "row": from_numpy(source + first_row),
        "model": names.take(from_numpy(np.tile(np.arange(count), len(accepted))))
        if count > 1
        else pa.repeat(names[0], len(accepted)),
    }
    for name, kind in classes[0].outputs.items():
        values = (
            answers[0][name]
            if every
            else np.stack([each[name] for each in answers], axis=1)[accepted].ravel()
        )
        columns[name] = from_texts(values.tolist()) if kind == "string" else from_numpy(values)
    last = {"reason": _reason_column(reasons, accepted, count)} if "outlier" in columns else {}
    for name, column in passed.items():
        unique = f"input_{name}" if name in (*columns, *last, *_FROM_KAFKA) else name
        columns[unique] = column if every else column.take(from_numpy(source))
    columns |= last
    return pa.Table.from_arrays(list(columns.values()), list(columns))


def _reason_column(reasons: Mapping[tuple[int, int], str], accepted: Ints, models: int) -> pa.Array:
    size = len(accepted) * models
    if not reasons:
        return pa.nulls(size, pa.string())
    records, places = np.array(list(reasons)).T
    index = np.full(size, -1, np.int32)
    index[np.searchsorted(accepted, records) * models + places] = np.arange(len(reasons))
    return from_texts(list(reasons.values())).take(from_numpy(index, index < 0))
