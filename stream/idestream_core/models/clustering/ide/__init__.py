"""IDE-Stream: entropy detects drift, and differential evolution picks k."""

from idestream_core.models.clustering.ide.model import IDEModel, IDEParameters

__all__ = ["IDEModel", "IDEParameters"]
