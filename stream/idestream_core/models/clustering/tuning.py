"""Every tuned constant of IDE-Stream and its search. `benchmarks/constants.py` halves and doubles each."""

from typing import Any, NamedTuple

import numpy as np


class Constants(NamedTuple):
    # Resolution.
    grain: float = 0.003  # of a feature's range; a grid of 10 by 10 clusters needs this fine a view
    span: float = 150  # deviations within clusters at which a range is cut, so a stuck sensor blurs nothing
    blur: float = 0.42  # of a category's flags: one category makes no valley, and two that agree do
    dependence: float = 0.2  # the correlation with another field from which a category's value is searched
    # Components.
    dimensions: float = 16  # principal components searched; a full covariance costs their square
    cells: float = 2.3  # times the root of the number of records
    least_size: float = 10  # records in a cell, and in a component; fewer are outliers
    gain: float = 0.09  # log-likelihood per record that two components must gain; a uniform bar gains 0
    ridge: float = 0.005  # share of a variance that no correlation may explain
    trim: float = 4.0  # standard deviations beyond the usual distance, from which a record shapes nothing
    faint: float = 30  # a small component this much thinner than what it covers is background noise
    # Valleys.
    depth: float = 0.8  # of the lower peak's density; bends and corners make shallower dips
    evidence: float = 1.0  # chi-square beyond the price of looking, that keeps two components apart
    link_evidence: float = 3.0  # the same for two clusters, in two dimensions; a chain offers many chances
    thinning: float = 3.0  # taken off that for each e-fold of dimensions, where a valley is harder to see
    habit: float = 3.0  # taken off both for a border that exists, so that ids do not flicker
    contact: float = 0.005  # share of a component that must be in doubt with another, for a link
    # Learning.
    misfit: float = 4.0  # the score from which a record is an outlier
    travel: float = 2.0  # the score of its recent mean at which a component that has just moved moves again
    rare: float = 0.2  # of the typical share, at which scores are drawn half-way to `misfit`
    overlap: float = 3.0  # deviations within which two components are one cluster, whatever their history
    # Schedule.
    independence: float = 0.62  # how often a sampled record may be nearer to the last than to an older one
    most_stride: float = 256  # records for each that is sampled
    buffer: float = 256  # records in a search that looks at one component
    growth: float = 4  # by which the records multiply between two searches of the same thing
    thrift: float = 32  # records of the stream for each that a review looks at
    a: float = 0.5
    b: float = 0.0
    c: float = 0.0


Tuning = Any  # the constants as one numpy record, which a kernel reads without being compiled anew


def as_record(constants: Constants) -> Tuning:
    return np.array([tuple(constants)], [(name, "f8") for name in Constants._fields]).view(np.recarray)[0]
