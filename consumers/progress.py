"""A progress bar on stderr, drawn only on a terminal."""

from __future__ import annotations

from typing import Any

from tqdm import tqdm


def progress_bar(total: int | None) -> tqdm[Any]:
    """Use it in a `with` block, and call `update(records)`."""
    return tqdm(total=total, unit=" records", unit_scale=True, leave=False, disable=None, dynamic_ncols=True)
