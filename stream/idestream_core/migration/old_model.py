"""A model as format 1 holds it."""

from typing import Any, NamedTuple

from idestream_core.data.state import State
from idestream_core.models.base import Setup


class OldModel(NamedTuple):
    name: str
    state: State
    parameters: dict[str, Any]  # all that it had in 0.1.0, defaults included
    setup: Setup  # its features, which are all numbers, its seed and its scaling
