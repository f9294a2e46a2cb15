"""Clusterers, and the search, summaries and ids that they share."""
