"""The three base learners and the logistic regression above them.

Arrays have the class as their first axis, and grow when a class appears. Products go through `einsum`,
which uses neither BLAS nor threads, so that results are the same wherever a stream is cut.
"""

import math
from typing import NamedTuple

import numpy as np

from idestream_core.arrays import Floats, Ints, Singles
from idestream_core.jit.kernels import RandomState, kernel, uniform

CENTRES = 16  # of k-means, for each class
CENTRE_MEMORY = 200  # pictures; a centre keeps moving, so that it can follow a class that changes
ODDS_PER_COSINE = 10.0  # log odds per unit of cosine
VARIANCE_FLOOR = 0.15  # of the variance that a feature of a unit vector has at most on average
BAYES_TEMPERATURE = 10.0  # features are far from independent, so their evidence is divided by this
BOOSTED = 8  # linear learners in the boosted committee
MOST_DRAWS = 4  # of a Poisson weight: more would let one mislabelled picture wreck a learner
LEAST_VOTE = 0.01  # of a learner that does no better than chance
CENTRE_GAIN = 8.0  # brings the cosines to the centres to the size of the learners' probabilities
STACK_RATE = 0.03  # small, since each picture is replayed about 16 times
FIRST_WEIGHTS = (1.0, 0.0, 2.0)  # the regression's starting weights on k-means, naive Bayes and AdaBoost


def softmax(scores: Floats) -> Floats:
    raised = np.exp(scores - scores.max(axis=-1, keepdims=True))
    shares: Floats = raised / raised.sum(axis=-1, keepdims=True)
    return shares


def directions(vectors: Singles, origin: Singles) -> Singles:
    moved = vectors - origin
    unit: Singles = moved / (np.sqrt(np.einsum("...d,...d", moved, moved))[..., None] + 1e-9)
    return unit


class KMeans(NamedTuple):
    """MacQueen's online k-means within each class. The nearest centre names the class."""

    centres: Singles  # class x centre x feature
    counts: Floats

    @classmethod
    def empty(cls, classes: int, dims: int) -> "KMeans":
        return cls(np.zeros((classes, CENTRES, dims), np.float32), np.zeros((classes, CENTRES)))

    def cosines(self, z: Singles, origin: Singles) -> Floats:
        """Picture x class x centre; 0 for a centre not yet in use."""
        cosines: Floats = np.einsum("nd,ckd->nck", z, directions(self.centres, origin)) * (self.counts > 0)
        return cosines

    def learn(self, x: Singles, cosines: Floats, kind: int) -> None:
        counts = self.counts[kind]
        centre = counts.argmin() if counts.min() == 0 else cosines[kind].argmax()
        counts[centre] = min(counts[centre] + 1, CENTRE_MEMORY)
        self.centres[kind, centre] += (x - self.centres[kind, centre]) / counts[centre]


class NaiveBayes(NamedTuple):
    """Gaussian, with each feature's variance pooled over the classes."""

    counts: Floats
    means: Floats
    squares: Floats  # summed squared deviations

    @classmethod
    def empty(cls, classes: int, dims: int) -> "NaiveBayes":
        return cls(np.zeros(classes), *np.zeros((2, classes, dims)))

    def probabilities(self, x: Singles) -> Floats:
        variances = self.squares.sum(axis=0) / self.counts.sum() + VARIANCE_FLOOR / x.shape[1]
        slopes = self.means / variances
        scores = np.einsum("nd,cd->nc", x, slopes) - np.einsum("cd,cd->c", self.means, slopes) / 2
        return softmax(scores / BAYES_TEMPERATURE)

    def learn(self, x: Singles, kind: int) -> None:
        self.counts[kind] += 1
        deviation = x - self.means[kind]
        self.means[kind] += deviation / self.counts[kind]
        self.squares[kind] += deviation * (x - self.means[kind])


class AdaBoost(NamedTuple):
    """Oza and Russell's online boosting: each learner sees a picture a Poisson number of times."""

    weights: Singles  # class x learner x feature
    tallies: Floats  # per learner, the weight of the pictures that it got wrong, and right

    @classmethod
    def empty(cls, classes: int, dims: int) -> "AdaBoost":
        return cls(np.zeros((classes, BOOSTED, dims), np.float32), np.zeros((BOOSTED, 2)))

    def by_learner(self, z: Singles) -> Floats:
        """Each learner's probabilities: picture x learner x class."""
        return softmax(np.einsum("nd,cmd->nmc", z, self.weights))

    def probabilities(self, by_learner: Floats) -> Floats:
        wrong, right = self.tallies.T + 1
        votes = np.maximum(np.log(right / wrong * max(len(self.weights) - 1, 1)), LEAST_VOTE)  # as in SAMME
        shares: Floats = np.einsum("nmc,m->nc", by_learner, votes / votes.sum())
        return shares

    def learn(self, z: Singles, by_learner: Floats, kind: int, random: RandomState) -> None:
        draws = _boost(self.tallies, (by_learner.argmax(axis=1) == kind).astype(np.int64), random)
        errors = (np.arange(len(self.weights)) == kind) - by_learner
        self.weights[:] += (errors.T * draws).astype(np.float32)[..., None] * z


@kernel
def _boost(tallies: Floats, right: Ints, random: RandomState) -> Ints:
    """Each learner's Poisson draw. The rate rises after a learner that was wrong, and else falls."""
    draws, rate = np.empty(len(right), np.int64), 1.0
    for learner, outcome in enumerate(right):
        draws[learner], product = 0, uniform(random)
        while product > math.exp(-rate) and draws[learner] < MOST_DRAWS:
            draws[learner] += 1
            product *= uniform(random)
        tallies[learner, outcome] += rate
        rate *= (tallies[learner, 0] + tallies[learner, 1] + 2) / (2 * (tallies[learner, outcome] + 1))
    return draws


class Regression(NamedTuple):
    """Multinomial logistic regression on the base learners' probabilities and the cosines to the centres."""

    weights: Floats  # class x class x (learners and centres)

    @classmethod
    def empty(cls, classes: int, dims: int) -> "Regression":
        weights = np.zeros((classes, classes, len(FIRST_WEIGHTS) + CENTRES))
        weights[range(classes), range(classes), : len(FIRST_WEIGHTS)] = FIRST_WEIGHTS
        return cls(weights)

    def probabilities(self, outputs: Floats) -> Floats:
        return softmax(np.einsum("nko,cko->nc", outputs, self.weights))

    def learn(self, outputs: Floats, kinds: Ints) -> None:
        errors = np.eye(len(self.weights))[kinds] - self.probabilities(outputs)
        self.weights[:] += np.einsum("nc,nko->cko", errors * (STACK_RATE / len(kinds)), outputs)
