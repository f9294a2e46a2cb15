"""Format 1 of the models of one stream or device. A pipeline's state and a pickle both pass through here."""

from collections.abc import Sequence
from typing import Any

from idestream_core.data.state import State
from idestream_core.migration import clusterers
from idestream_core.migration.old_model import OldModel


def upgrade_parameters(name: str, parameters: dict[str, Any]) -> dict[str, Any]:
    """The parameters under which a model's upgraded state goes on."""
    return clusterers.upgrade_parameters(name, parameters) if name in clusterers.NAMES else parameters


def upgrade_set(models: Sequence[OldModel]) -> State:
    """What `ModelSet.set_state` takes."""
    return {
        "models": [
            clusterers.upgrade_state(old) if old.name in clusterers.NAMES else old.state for old in models
        ],
        "monitor": None,  # there was none, so it starts afresh
    }
