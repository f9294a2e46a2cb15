"""The search for clusters among a few hundred points: evolution proposes, a dip in density decides."""

from idestream_core.models.clustering.search.partition import Search, find_groups

__all__ = ["Search", "find_groups"]
