"""A pipeline's checkpoint as the one file of --save and --load."""

from __future__ import annotations

import numpy as np

from idestream_core.data.state import dumps, loads
from idestream_core.errors import StateError
from idestream_core.pipeline.pipeline import Pipeline, stored_settings
from idestream_core.settings import Settings


def save(pipeline: Pipeline) -> bytes:
    parts = {name: data for name, data in pipeline.checkpoint().items() if data}
    return dumps({"names": list(parts), "parts": [np.frombuffer(data, np.uint8) for data in parts.values()]})


def load(pipeline: Pipeline, data: bytes) -> list[str]:
    """Continue from the file on other input, and say which settings differ from its own."""
    return pipeline.restore(_parts(data), new_input=True)


def saved_settings(data: bytes) -> Settings:
    return stored_settings(_parts(data))


def _parts(data: bytes) -> dict[str, bytes]:
    saved = loads(data)
    if saved.keys() != {"names", "parts"}:
        raise StateError("this is not the state of a whole pipeline, as --save writes it")
    return {name: part.tobytes() for name, part in zip(saved["names"], saved["parts"], strict=True)}
