"""Format 1 of the models of one stream or device. A pipeline's state and a pickle both pass through here."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from idestream_core.data.state import State
from idestream_core.migration import clusterers
from idestream_core.migration.old_model import OldModel
from idestream_core.models.base import CODES


def upgrade_parameters(name: str, parameters: dict[str, Any]) -> dict[str, Any]:
    """The parameters under which a model's upgraded state goes on."""
    return clusterers.upgrade_parameters(name, parameters) if name in clusterers.NAMES else parameters


def upgrade_set(models: Sequence[OldModel]) -> State:
    """What `ModelSet.set_state` takes. There was no drift monitor, so that starts afresh."""
    return {"models": [_upgrade_state(old) for old in models], "monitor": None}


def _upgrade_state(old: OldModel) -> State:
    if old.name == "som":  # it had no categories
        return old.state | {"values": np.zeros((len(old.state["tallies"]), 0, CODES + 1), np.float32)}
    return clusterers.upgrade_state(old) if old.name in clusterers.NAMES else old.state
