"""Any model of the registry, with records of its kind."""

from functools import cache

import numpy as np
import pyarrow as pa

from idestream_core.models.base import Inputs, Setup
from idestream_core.models.registry import MODELS, model_class
from idestream_core.settings import Settings
from tests import samples
from tests.streams import generate, names

CLUSTERERS = [name for name in MODELS if model_class(name).kind == "numbers"]
DIMS = 3


def settings_for(name):
    kind = model_class(name).kind
    parameters = {} if kind == "numbers" else {name: samples.sample_parameters(name)}
    return Settings((name,), parameters, features=("text",) if kind == "text" else ())


def build(name, seed=0, dims=DIMS):
    cls, settings = model_class(name), settings_for(name)
    parameters = cls.check_parameters(settings.parameters.get(name, {}))
    return cls(parameters, Setup(names(dims) if cls.kind == "numbers" else settings.features, seed))


def table_for(name, seed=0):
    """For a clusterer, a stream with changes, noise and gaps, so that every part of it is put to work."""
    kind = model_class(name).kind
    if kind != "numbers":
        return samples.sample_table(kind, 120, seed)
    x, labels, _ = generate(("births", "jumps", "returns")[seed % 3], 6_000, DIMS, seed, 1_500, noise=0.01)
    x[::37, 1] = np.nan
    return pa.table(dict(zip(names(DIMS), x.T, strict=True)) | {"label": labels})


@cache
def inputs_for(name, seed):
    cls, table = model_class(name), table_for(name, seed)
    rows = np.arange(table.num_rows)
    if cls.kind == "numbers":
        return Inputs(np.column_stack([table[feature] for feature in names(DIMS)]), rows)
    settings = settings_for(name)
    encoder = cls.encoder(cls.check_parameters(settings.parameters[name]), Setup(settings.features))
    labels = [None if row % 7 == 3 else str(label) for row, label in enumerate(table["label"].to_pylist())]
    return Inputs(encoder.encode(table).values, rows, labels)


def part(inputs, start, stop):
    return Inputs(
        inputs.values[start:stop].copy(), inputs.rows[start:stop], inputs.labels and inputs.labels[start:stop]
    )
