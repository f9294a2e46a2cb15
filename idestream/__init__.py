"""Cluster endless streams, and see what drifted."""
