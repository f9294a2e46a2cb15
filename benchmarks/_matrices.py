"""The numeric data sets as arrays, for the estimators and their peers."""

import numpy as np

from idestream_producers.sources import SourceOptions, open_source


def data_set(name: str, limit: int | None = None) -> np.ndarray:
    """The features of the rows that have them all, since most peers take no gaps."""
    parts = []
    for batch in open_source(name, SourceOptions(limit=limit)).batches():
        table = batch.table.select(
            [name for name in batch.table.column_names if name not in ("label", "time")]
        )
        parts.append(np.column_stack(table.columns).astype(float))
    x = np.vstack(parts)
    return x[np.isfinite(x).all(axis=1)]


def standardised(x: np.ndarray) -> np.ndarray:
    spread = x.std(axis=0)
    return (x - x.mean(axis=0)) / np.where(spread > 0, spread, 1.0)
