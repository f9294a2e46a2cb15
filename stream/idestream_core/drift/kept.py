"""Where the features and series that two monitors share stand in each, when features come or go."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from idestream_core.arrays import Ints
from idestream_core.drift.series import PLAIN_KINDS, Layout, layout
from idestream_core.models.base import Setup


class Kept(NamedTuple):
    """The first row of each array has the new places, and the second the old ones."""

    features: Ints
    numbers: Ints
    series: Ints  # without residuals, since partners are chosen anew
    layout: Layout  # the new one

    @classmethod
    def of(cls, new: Setup, old: Setup) -> Kept:
        places = {(name, k < old.numbers): k for k, name in enumerate(old.features)}
        keys = [(name, j < new.numbers) for j, name in enumerate(new.features)]
        features = np.array([(j, places[key]) for j, key in enumerate(keys) if key in places], np.int64)
        features = features.reshape(-1, 2).T
        series = np.array([_series_of(own, setup) for own, setup in zip(features, (new, old), strict=True)])
        return cls(
            features, features[:, features[0] < new.numbers], series, layout(new.numbers, new.categories)
        )


def moved(values: NDArray[Any], places: Ints, size: int, other: float) -> NDArray[Any]:
    """The last axis of `values` in its new order and `size`, with `other` in the places that are new."""
    result = np.full((*values.shape[:-1], size), other, values.dtype)
    result[..., places[0]] = values[..., places[1]]
    return result


def renamed(indices: list[int], places: Ints) -> list[int]:
    """The new indices of those that are kept."""
    new = dict(zip(places[1].tolist(), places[0].tolist(), strict=True))
    return [new[index] for index in indices if index in new]


def _series_of(features: Ints, setup: Setup) -> Ints:
    own, is_number = layout(setup.numbers, setup.categories), features < setup.numbers
    numbers, categories = features[is_number], features[~is_number] - setup.numbers
    return np.concatenate(
        [own.numbers[:PLAIN_KINDS, numbers], own.values[categories], own.clusters], axis=None
    )
