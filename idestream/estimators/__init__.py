"""The clusterers as river estimators."""
