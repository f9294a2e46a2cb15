"""Runs a pipeline in this process."""
