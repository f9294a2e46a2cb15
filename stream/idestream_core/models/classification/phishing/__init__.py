"""Phishing mail, by a vote of a support vector machine and a probabilistic neural network."""

from __future__ import annotations

import logging
import re
from collections.abc import Mapping, Sequence
from typing import Annotated, ClassVar

import msgspec
import numpy as np

from idestream_core.arrays import Flags, Singles
from idestream_core.data.state import State
from idestream_core.models.base import Inputs, Parameters, Setup
from idestream_core.models.classification.base import Answers, Classifier
from idestream_core.models.classification.features.mail import CUES, Evidence, MailEncoder
from idestream_core.models.classification.phishing.vote import Knowledge, Verdicts, classify_mails

log = logging.getLogger(__name__)

CLASSES = ("ham", "phishing")
ODDS_PER_MARGIN = 2.5  # log odds; a mail on the margin gets a confidence of 0.92
REASONS = 4
NAMED_WORDS = 3
TOLD_LABELS = 20  # the log says what so many different labels teach

_ABUSE = "(?:phish|spam|scam|fraud|malicious|malware|junk|quarantine)"
_PHISHING = re.compile(rf"{_ABUSE}|^(?:1|1\.0|true|yes|bad|positive)$")
_NEGATED = re.compile(rf"\b(?:no|non|not) ?(?:a )?{_ABUSE}")
_UNDECIDED = {
    "",
    "unknown",
    "unlabeled",
    "unlabelled",
    "unsorted",
    "unsure",
    "suspect",
    "suspicious",
    "n a",
    "null",
}
_CLASS_NUMBERS = {"ham": 0, "phishing": 1, None: -1}
_WORDS, _NETWORK = len(CUES), len(CUES) + 1  # their places among a verdict's contributions


class PhishingParameters(Parameters, frozen=True):
    memory: Annotated[int, msgspec.Meta(ge=1, le=100_000)] = 512  # mails kept of each class


class Phishing(Classifier):
    """Tells phishing from ham, which is honest mail. After Kumar, Chatterjee and García Díaz (2020).

    A linear SVM weighs a mail's words and its cues, which are signs of deceit such as a disguised link. A
    probabilistic neural network compares the mail with earlier ones. The verdict is the sign of their sum.
    """

    name = "phishing"
    kind = "mail"
    parameter_type = PhishingParameters
    members = ("svm", "pnn")
    outputs: ClassVar[Mapping[str, str]] = {
        "prediction": "string",
        "confidence": "float64",
        "svm": "string",
        "pnn": "string",
        "reasons": "string",
    }

    def __init__(self, parameters: PhishingParameters, setup: Setup) -> None:
        super().__init__(parameters, setup)
        self.known = Knowledge.empty(parameters.memory, setup.seed)
        self._told_labels: set[str] = set()

    @classmethod
    def encoder(cls, parameters: Parameters, setup: Setup) -> MailEncoder:
        return MailEncoder()

    @classmethod
    def truth(cls, label: str | None) -> str | None:
        """
        >>> [Phishing.truth(label) for label in ("Phish", "1", "not_spam", "newsletters", "unsorted")]
        ['phishing', 'phishing', 'ham', 'ham', None]
        """
        spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", label or "")
        words = " ".join(re.findall(r"-?[\d.]+$|[^\W_]+", spaced.lower()))
        if words in _UNDECIDED:
            return None
        return "phishing" if _PHISHING.search(words) and not _NEGATED.search(words) else "ham"

    def _tell_meanings(self, labels: Sequence[str | None]) -> None:
        """Any name of a folder may be a label, and one that is not known to mean abuse is ham."""
        for label in dict.fromkeys(labels):
            if label and label not in self._told_labels and len(self._told_labels) < TOLD_LABELS:
                self._told_labels.add(label)
                if (truth := self.truth(label)) != label:
                    log.info("The label %.100r teaches %s.", label, truth or "nothing")

    def knowledge(self) -> State:
        return self.known._asdict()

    def classify(self, inputs: Inputs, truths: list[str | None], learn: bool) -> Answers:
        if learn:
            self._tell_meanings(inputs.labels or [])
        mails = inputs.values.tolist()
        verdicts = Verdicts.empty(len(mails))
        if mails:
            terms, cues = np.array([mail.terms for mail in mails]), np.array([mail.cues for mail in mails])
            sizes, kinds = np.array(
                [[mail.size for mail in mails], [_CLASS_NUMBERS[truth] for truth in truths]]
            )
            classify_mails(self.known, terms, sizes, cues, kinds, verdicts)
        return {
            "prediction": _named(verdicts.vote > 0),
            "confidence": (1 / (1 + np.exp(-ODDS_PER_MARGIN * np.abs(verdicts.vote)))).tolist(),
            "svm": _named(verdicts.margin > 0),
            "pnn": _named(verdicts.lead > 0),
            "reasons": _reasons(mails, verdicts),
        }


def _named(phishing: Flags) -> list[str]:
    return [CLASSES[flag] for flag in phishing.tolist()]


def _reasons(mails: list[Evidence], verdicts: Verdicts) -> list[str]:
    """For each mail, what contributed most to its verdict."""

    def reason(mail: Evidence, part: int, terms: list[int], verdict: str) -> str:
        if part == _NETWORK:
            return f"it is much like earlier {verdict}"
        if part == _WORDS:
            return f"its words are those of {verdict}: {', '.join(map(mail.term, terms))}"
        return mail.reason(part)

    def strongest(contributions: Singles, count: int) -> list[list[int]]:
        towards = np.where(verdicts.vote[:, None] > 0, contributions, -contributions)
        useful = np.minimum((towards > 0).sum(axis=1), count).tolist()
        order = np.empty((len(contributions), count), np.int64)
        for rank in range(count):  # far quicker than sorting them all
            order[:, rank] = towards.argmax(axis=1)
            towards[np.arange(len(contributions)), order[:, rank]] = 0
        return [places[:most] for places, most in zip(order.tolist(), useful, strict=True)]

    leading = strongest(verdicts.contributions, REASONS), strongest(verdicts.term_contributions, NAMED_WORDS)
    return [
        "; ".join([reason(mail, part, terms, verdict) for part in contributions])
        or "nothing points to deceit"
        for mail, contributions, terms, verdict in zip(
            mails, *leading, _named(verdicts.vote > 0), strict=True
        )
    ]
