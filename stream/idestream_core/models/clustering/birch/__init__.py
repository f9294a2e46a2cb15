"""Incremental BIRCH: the CF-tree, and the clusterer that groups its leaves."""
