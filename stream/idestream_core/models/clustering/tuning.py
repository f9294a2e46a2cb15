"""Every tuned constant of IDE-Stream and its search. `benchmarks/constants.py` halves and doubles each."""

from typing import NamedTuple


class Tuning(NamedTuple):
    """Kernels take it as an argument, so that a new value needs no compiling. All must be floats."""

    # Resolution.
    grain: float = 0.003  # of a feature's range; a grid of 10 by 10 clusters needs this fine a view
    coarsening: float = 0.65  # the power of the stride by which that grows, about as an error does
    sparseness: float = 1.5  # over the records in a search: what is added to that, since few show little
    span: float = 150.0  # deviations within clusters at which a range is cut, so a stuck sensor blurs nothing
    blur: float = 0.33  # of a category's flags, so that a record with one odd value stays near its like
    dependence: float = 0.3  # the correlation with another field from which a category's value is searched
    # Components.
    cells: float = 2.3  # times the root of the number of records
    least_size: float = 10.0  # records in a cell, and in a component; fewer are outliers
    gain: float = 0.14  # log-likelihood per record that two components must gain; a uniform bar gains 0
    ridge: float = 0.005  # share of a variance that no correlation may explain
    trim: float = 4.0  # standard deviations beyond the usual distance, from which a record shapes nothing
    faint: float = 30.0  # a small component this much thinner than what it covers is background noise
    # Valleys.
    depth: float = 0.7  # of the lower peak's density; bends and corners make shallower dips
    evidence: float = 2.0  # chi-square beyond the price of looking, that keeps two components apart
    link_evidence: float = 3.0  # the same for two clusters, in two dimensions; a chain offers many chances
    thinning: float = 3.0  # taken off that for each e-fold of dimensions, where a valley is harder to see
    overfit: float = 1.2  # of dimensions over records: how far apart chance puts two sides; 0.5 if given
    caution: float = 60.0  # over the smaller side's records: taken off, since few pass any test by chance
    habit: float = 4.0  # taken off both for a border that exists, so that ids do not flicker
    contact: float = 0.005  # share of a component that must be in doubt with another, for a link
    # Learning.
    misfit: float = 4.0  # the score from which a record is an outlier
    travel: float = 2.0  # the score of its recent mean at which a component that has just moved moves again
    remote: float = 1.0  # the pull of a score towards `misfit`, at the usual distance from the stream's mean
    wander: float = 32.0  # times the variance that came slowly: what a settled model adds
    overlap: float = 3.0  # deviations within which two components are one cluster, whatever their history
    stickiness: float = 6.0  # the most that a run takes off the cost of its component
    # Schedule.
    independence: float = 0.62  # how often a sampled record may be nearer to the last than to an older one
    most_stride: float = 256.0  # records for each that is sampled
    buffer: float = 256.0  # records in a search that looks at one component
    growth: float = 4.0  # by which the records multiply between two searches of the same thing
    fatigue: float = 1.5  # of the alarm level after a find, so that endless news is searched more rarely
    calm: float = 2048.0  # records after which a raised alarm level has halved, times the root of the stride
    thrift: float = 32.0  # records of the stream for each that a review looks at
