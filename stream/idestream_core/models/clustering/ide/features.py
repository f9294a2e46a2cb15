"""A sample as the search takes it: numbers without gaps, and flags for the categories that matter."""

import math

import numpy as np

from idestream_core.arrays import Floats, indices
from idestream_core.models.clustering.ide.mixture import CENTRE, SCATTER, Mixture
from idestream_core.models.clustering.ide.window import Sample
from idestream_core.models.clustering.sampling import lots
from idestream_core.models.clustering.search.space import NOISE, Metric
from idestream_core.models.clustering.tuning import Tuning

COMMON = 0.02  # a rarer value of a category gets no flag
COMPARED = 512  # records in which a flag's correlations are measured


def _filled(sample: Sample, mixture: Mixture) -> Floats:
    """A gap gets a draw from its record's component or, if that never saw the feature, from other records.

    A slow feature gets its last value, as when a sensor sends only its changes.
    """
    values = sample.values[:, : mixture.vectors.shape[2]]
    gaps = np.isnan(values)
    if not gaps.any():
        return np.ascontiguousarray(values)
    records, features = gaps.nonzero()
    centres, variances = (
        mixture.vectors[sample.components[records], row, features] for row in (CENTRE, SCATTER)
    )
    is_unseen, filled = np.isinf(variances), values.copy()
    filled[records, features] = centres + np.sqrt(np.where(is_unseen, 0.0, variances)) * np.resize(
        NOISE, len(records)
    )
    for feature in np.unique(features[is_unseen]):
        places = records[is_unseen & (features == feature)]
        filled[places, feature] = np.resize(values[~gaps[:, feature], feature], len(places))
    return np.where(np.isnan(carried := _carried_forward(values)), filled, carried)


def _carried_forward(values: Floats) -> Floats:
    """Fill the gaps of each feature whose steps are under half of those between records far apart."""
    latest = np.maximum.accumulate(np.where(np.isnan(values), 0, np.arange(len(values))[:, None]))
    carried = np.take_along_axis(values, latest, axis=0)
    steps, spreads = np.square(values[1:] - carried[:-1]), np.square(values[1:] - values[:0:-1])
    counts = [np.count_nonzero(~np.isnan(squares), axis=0) for squares in (steps, spreads)]
    is_slow = 4 * np.nansum(steps, axis=0) * counts[1] < np.nansum(spreads, axis=0) * counts[0]
    return np.where(is_slow, carried, values)


def _flags(numbers: Floats, codes: Floats, dependence: float) -> Floats:
    """A column for each common value of a category that goes with some other field."""
    blocks = []
    for column in codes.T:
        counts = np.bincount(column[column >= 0].astype(np.int64))
        blocks.append(column[:, None] == indices(counts >= max(5, COMMON * len(column))))
    flags = np.hstack(blocks).astype(float)
    if numbers.shape[1] + len(blocks) == 1:
        return flags
    fields = np.repeat(np.arange(-1, len(blocks)), [numbers.shape[1], *(block.shape[1] for block in blocks)])
    some = np.unique((lots(COMPARED) * len(flags)).astype(np.int64))
    ends = np.sort(numbers[some], axis=0)[[len(some) // 100, -1 - len(some) // 100]]
    standard = np.hstack([numbers[some].clip(*ends), flags[some]])
    standard -= standard.mean(axis=0)
    standard /= np.sqrt(np.square(standard).sum(axis=0)) + 1e-300
    correlations = np.einsum("ij,ik->jk", standard[:, numbers.shape[1] :], standard)
    strongest = np.abs(correlations * (fields[fields >= 0, None] != fields)).max(axis=1, initial=0.0)
    chosen: Floats = flags[:, strongest > dependence + 3.0 / math.sqrt(len(standard))]
    return chosen


def searchable(sample: Sample, mixture: Mixture, metric: Metric, tuning: Tuning) -> tuple[Floats, Metric]:
    numbers = _filled(sample, mixture)
    if numbers.shape == sample.values.shape:
        return numbers, metric
    flags = _flags(numbers, sample.values[:, numbers.shape[1] :], tuning.dependence)
    if not flags.shape[1] + numbers.shape[1]:
        flags = np.zeros((len(flags), 1))
    zeros = np.zeros(flags.shape[1])
    blur = (
        tuning.blur if sample.values.shape[1] > 1 else tuning.grain
    )  # a lone category's values are the clusters
    centre, resolution, widest = map(np.append, metric[:3], (zeros, zeros + blur, zeros))
    return np.ascontiguousarray(np.hstack([numbers, flags])), Metric(
        centre, resolution, widest, metric.floor, metric.separately
    )
