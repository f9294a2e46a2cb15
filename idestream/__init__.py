"""Cluster endless streams, and see what drifted."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from idestream.analysis import Analysis as Analysis
    from idestream.analysis import run as run
    from idestream.estimators.birch import Birch as Birch
    from idestream.estimators.consensus import Consensus as Consensus
    from idestream.estimators.ide import IDEStream as IDEStream
    from idestream.estimators.loading import load as load
    from idestream.estimators.old_pickles import unpickle as unpickle
    from idestream.estimators.som import SOM as SOM
    from idestream_core.errors import SettingError as SettingError
    from idestream_core.errors import StateError as StateError
    from idestream_core.errors import UserError as UserError

# Imported on first use, so that the command line starts without numba.
_MODULES = {
    "IDEStream": "idestream.estimators.ide",
    "Birch": "idestream.estimators.birch",
    "SOM": "idestream.estimators.som",
    "Consensus": "idestream.estimators.consensus",
    "run": "idestream.analysis",
    "Analysis": "idestream.analysis",
    "load": "idestream.estimators.loading",
    "unpickle": "idestream.estimators.old_pickles",
    **dict.fromkeys(("UserError", "SettingError", "StateError"), "idestream_core.errors"),
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'idestream' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return [*globals(), *_MODULES]
