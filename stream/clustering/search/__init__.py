"""The search for clusters among a few hundred points: evolution proposes, a dip in density decides."""

from stream.clustering.search.partition import Search

__all__ = ["Search"]
