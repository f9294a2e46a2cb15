"""Publishes records to a topic."""
