"""Format 1 of `ide`, `birch` and `consensus`. Each keeps its clusters' ids, places and weights."""

from typing import Any

from idestream_core.data.state import State
from idestream_core.migration.old_model import OldModel

NAMES = ("ide", "birch", "consensus")


def upgrade_parameters(name: str, parameters: dict[str, Any]) -> dict[str, Any]:
    """The parameters under which the upgraded state goes on."""
    return parameters


def upgrade_state(old: OldModel) -> State:
    """What today's model takes in `set_state`."""
    return old.state
