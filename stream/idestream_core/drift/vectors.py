"""A vector's drift is told by its name and a few rows, since its components mean nothing to a reader."""

from __future__ import annotations

import numpy as np

from idestream_core.arrays import Floats
from idestream_core.drift.robust import filled, means
from idestream_core.drift.sample import Sample
from idestream_core.models.base import Vector
from idestream_core.models.events import FeatureChange

EXAMPLES = 5  # rows that an event gives


def vector_change(vector: Vector, before: Sample, after: Sample) -> tuple[FeatureChange, list[int]]:
    """Its records' mean distance from the earlier centre, and the rows that went furthest the new way."""
    part = slice(vector.start, vector.stop)
    centre = filled(means(before.numbers[part]))[:, None]
    old, new = before.numbers[part] - centre, after.numbers[part] - centre
    # Each earlier record is measured from the centre of the others, as the later ones are.
    unbiased = before.size / (before.size - 1)
    furthest = np.argsort(-(filled(means(new)) @ filled(new)), kind="stable")[:EXAMPLES]
    change = FeatureChange(vector.name, unbiased * _mean_length(old), _mean_length(new), "distance")
    return change, sorted(after.rows[furthest].tolist())


def _mean_length(offsets: Floats) -> float:
    lengths = np.sqrt(means(offsets.T**2) * len(offsets))
    return float(filled(means(lengths[None]))[0])
