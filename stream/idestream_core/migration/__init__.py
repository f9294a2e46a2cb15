"""Brings saved state from format 1, which release 0.1.0 wrote, to today's. Each part has a module."""

from collections.abc import Mapping

from idestream_core.data.state import FORMAT_VERSION, format_of

Parts = Mapping[str, bytes | None]


def is_old(parts: Parts) -> bool:
    """A checkpoint that is old must be written whole next time, so that no part stays in format 1."""
    return any(format_of(data) < FORMAT_VERSION for data in parts.values() if data)


def upgrade(parts: Parts) -> Parts:
    """A pipeline's checkpoint in today's format."""
    if not is_old(parts):
        return parts
    from idestream_core.migration.pipeline import upgrade_parts  # it imports every model

    return upgrade_parts({name: data for name, data in parts.items() if data})
