"""IDE-Stream: entropy detects drift, and differential evolution picks k."""

from stream.clustering.ide.model import IDEModel, IDEParameters

__all__ = ["IDEModel", "IDEParameters"]
