"""Review sentiment, read from a self-organising map by its nodes' votes."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Annotated, Any, ClassVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from idestream_core.arrays import Floats
from idestream_core.data.state import State
from idestream_core.errors import UserError
from idestream_core.extras import needs_extra
from idestream_core.models.base import Inputs, Parameters, Setup
from idestream_core.models.classification.base import Answers, Classifier
from idestream_core.models.classification.features.reviews import ReviewEncoder
from idestream_core.models.classification.features.words import letters
from idestream_core.models.classification.sentiment.review_map import ReviewMap, positive_shares, read_reviews
from idestream_core.models.classification.sentiment.tallies import NAME_BYTES
from idestream_core.models.classification.sentiment.terms import Found
from idestream_core.models.clustering.som.lattice import u_matrix
from idestream_core.models.snapshot import Snapshot

SENTIMENTS = np.array(["negative", "neutral", "positive"], object)
TIE = 1e-6  # from an even split: rounding, not a majority
VADER_NEUTRAL = 0.05  # its authors' bound on the compound score of a neutral text
VADER_TEXT = 2000  # characters that it is given; its time grows with their square
TILES = 3  # along each side of the map; a region is the nodes of one sentiment in one tile
LEADING = 5  # terms and products named for a region
STRAY_LABELS = 2  # numbers outside 1 to 5 that are let pass as slips,
STRAY_SHARE = 0.25  # and further ones as a share of the reviews learnt from
LONE_ONES = 20  # so many labels of 1, and none of 2 to 5, are no stars

_CLASS_NUMBERS = {"negative": 0, "positive": 1, None: -1}
_WORDS = {"negative": "negative", "neg": "negative", "positive": "positive", "pos": "positive"}
_STARS = {1: "negative", 2: "negative", 4: "positive", 5: "positive"}
_NUMBER = re.compile(r"[+-]?\d+")
Side = Annotated[int, msgspec.Meta(ge=2, le=100)]


class SentimentParameters(Parameters, frozen=True):
    height: Side = 15
    width: Side = 15
    product: str = ""  # the column that names the product; by default `product` or `asin`
    vader: bool = True  # whether VADER teaches until the first label comes


class Sentiment(Classifier):
    """Tells positive reviews from negative ones with a self-organising map. After Ahsain and others (2025).

    A review becomes a short vector of its terms' weights, and falls on the map's nearest node. Labelled
    reviews vote at their nodes, and a review gets the sentiment that has the majority at its node.
    """

    name = "sentiment"
    kind = "text"
    parameter_type = SentimentParameters
    outputs: ClassVar[Mapping[str, str]] = {"prediction": "string", "confidence": "float64", "node": "int64"}

    def __init__(self, parameters: SentimentParameters, setup: Setup) -> None:
        super().__init__(parameters, setup)
        self.shape = parameters.height, parameters.width
        self.known = ReviewMap.empty(*self.shape, setup.seed)
        self.found = Found.empty()
        self.vader_teaches = [parameters.vader]  # in a list, since state is restored in place
        self._numbers_met = Counter[str]()

    @classmethod
    def encoder(cls, parameters: Parameters, setup: Setup) -> ReviewEncoder:
        assert isinstance(parameters, SentimentParameters)
        return ReviewEncoder(
            setup.features, (parameters.product,) if parameters.product else ("product", "asin")
        )

    @classmethod
    def truth(cls, label: str | None) -> str | None:
        """
        >>> [Sentiment.truth(label) for label in ("1", "3", "4.5", "5.0 out of 5 stars", "Negative", "10")]
        ['negative', None, 'positive', 'positive', 'negative', None]
        """
        return _WORDS.get((label or "").strip().lower()) or _STARS.get(_stars(label) or 0)

    def knowledge(self) -> State:
        lattice = {name: getattr(self.known.lattice, name) for name in ("weights", "mass", "sums")}
        return self.known._asdict() | {"lattice": lattice, "vader_teaches": self.vader_teaches}

    def targets(self, inputs: Inputs) -> list[str | None]:
        truths = super().targets(inputs)
        for index, review in enumerate(inputs.values if self.vader_teaches[0] else ()):
            if inputs.labels and inputs.labels[index]:
                self.vader_teaches[0] = False
                break
            score = _vader().polarity_scores(review.text[:VADER_TEXT])["compound"]
            truths[index] = None if abs(score) < VADER_NEUTRAL else "positive" if score > 0 else "negative"
        return truths

    def _check_scale(self, labels: Sequence[str | None]) -> None:
        """Labels of 0 and 1, or of 1 to 10, would be taken for stars and teach the wrong class."""
        met = self._numbers_met
        for stars in map(_stars, labels):
            if stars is None:
                continue
            met["one" if stars == 1 else "more" if 2 <= stars <= 5 else "stray"] += 1
            is_binary = met["one"] >= LONE_ONES and not met["more"]
            usable = 0 if is_binary else max(self.learned, met["one"] + met["more"])
            if met["stray"] > STRAY_LABELS + STRAY_SHARE * usable:
                raise UserError(
                    "sentiment reads a number as 1 to 5 stars, but these labels are on another scale, such "
                    "as 0 and 1: write them as negative and positive, and leave unknown ones empty"
                )

    def classify(self, inputs: Inputs, truths: list[str | None], learn: bool) -> Answers:
        self._check_scale(inputs.labels or [])
        texts = [letters(review.text) for review in inputs.values]
        products = np.array([review.product.encode() for review in inputs.values], f"S{NAME_BYTES}")
        nodes, shares = read_reviews(
            self.known,
            self.found,
            np.frombuffer(bytearray().join(texts), np.uint8),
            np.cumsum([len(text) for text in texts], dtype=np.int64),
            products.view(np.uint8).reshape(-1, NAME_BYTES),
            np.array([_CLASS_NUMBERS[truth] for truth in truths], np.int64),
        )
        return {
            "prediction": SENTIMENTS[_side(shares) + 1].tolist(),
            "confidence": _confidence(np.nan_to_num(shares, nan=0.5)).tolist(),
            "node": nodes.tolist(),
        }

    def snapshot(self) -> Snapshot:
        shares = positive_shares(self.known)
        grids = {
            "sentiment": 2 * shares - 1,
            "confidence": _confidence(shares),
            "hits": self.known.hits.copy(),
        }
        grids = {name: grid.reshape(self.shape) for name, grid in grids.items()}
        grids["u_matrix"] = u_matrix(self.known.lattice)
        return replace(super().snapshot(), grids=grids, regions=self._regions(shares))

    def _regions(self, shares: Floats) -> list[dict[str, Any]]:
        (height, width), hits, sides = self.shape, self.known.hits, _side(shares)
        rows, columns = np.divmod(np.arange(len(hits)), width)
        tiles = rows * TILES // height * TILES + columns * TILES // width
        keys = tiles * len(SENTIMENTS) + sides
        regions: list[dict[str, Any]] = []
        for key in np.unique(keys[hits > 0]):
            nodes = np.flatnonzero(keys == key)
            confidence = _confidence(np.nan_to_num(shares[nodes], nan=0.5))
            regions.append(
                {
                    "sentiment": SENTIMENTS[sides[nodes[0]] + 1],
                    "confidence": float(np.average(confidence, weights=hits[nodes])),
                    "share": float(hits[nodes].sum() / hits.sum()),
                    "nodes": nodes.tolist(),
                    "terms": self.known.terms.leading(nodes, LEADING),
                    "products": self.known.products.leading(nodes, LEADING),
                }
            )
        return sorted(regions, key=lambda region: -region["share"])


def _stars(label: str | None) -> int | None:
    """The whole number with which a label begins."""
    number = _NUMBER.match((label or "").strip()[:9])
    return int(number[0]) if number else None


def _side(shares: Floats) -> NDArray[np.int64]:
    """1 for a positive majority, -1 for a negative one, and 0 for a tie or no votes."""
    return (shares > 0.5 + TIE).astype(np.int64) - (shares < 0.5 - TIE)


def _confidence(shares: Floats) -> Floats:
    return np.maximum(shares, 1 - shares)


@cache
def _vader() -> Any:
    with needs_extra("text"):
        from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer
    return SentimentIntensityAnalyzer()
