"""Phishing mail, by a vote of a support vector machine and a probabilistic neural network."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import Annotated, ClassVar, NamedTuple

import msgspec
import numpy as np

from stream.classification.base import Answers, Classifier
from stream.classification.phishing import pnn, svm
from stream.classification.phishing.vectors import (
    SKETCH,
    SLOTS,
    Hashes,
    Memory,
    Singles,
    Vocabulary,
    count_words,
    held,
    remember,
    weigh,
)
from stream.features.mail import CUES, MAX_TERMS, Evidence, MailEncoder
from stream.kernels import RandomState, hot_kernel, random_state, uniform
from stream.model import Inputs, Parameters, Setup
from stream.state import State

CLASSES = ("ham", "phishing")
HAM_VOTE = 10.0  # lower than the next, since a lure can be padded with innocent text
PHISHING_VOTE = 18.0  # margins per unit of likeness: a known campaign outvotes most SVM verdicts
TRADE_WORDING = 0.06  # lead in likeness to phishing that any company's mail has; it earns no vote
NEAR_COPY = 0.95  # likeness at which a mail adds nothing to the memory
ODDS_PER_MARGIN = 2.5  # log odds; a mail on the margin gets a confidence of 0.92
REHEARSALS = 2  # remembered mails of each class that the SVM sees again with each new one
REASONS = 4
NAMED_WORDS = 3

_PHISHING = re.compile(r"(?!no).*(phish|spam|scam|fraud|malicious)|(1|1\.0|true|yes|bad|positive)$")
_REASONS = [cue.reason for cue in CUES.values()]


class PhishingParameters(Parameters, frozen=True):
    memory: Annotated[int, msgspec.Meta(ge=1, le=100_000)] = 512  # mails kept of each class


class Knowledge(NamedTuple):
    vocabulary: Vocabulary
    machine: svm.Machine
    memory: Memory
    random: RandomState


class Phishing(Classifier):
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
        self.known = Knowledge(
            Vocabulary.empty(),
            svm.Machine.untrained(),
            Memory.empty(parameters.memory, MAX_TERMS, len(CUES)),
            random_state(setup.seed),
        )
        self.values, self.sketch = np.zeros(MAX_TERMS, np.float32), np.zeros(SKETCH, np.float32)

    @classmethod
    def encoder(cls, parameters: Parameters, setup: Setup) -> MailEncoder:
        return MailEncoder()

    @classmethod
    def truth(cls, label: str | None) -> str | None:
        """
        >>> [Phishing.truth(label) for label in ("Phish", "1", "not_spam", "newsletters", "")]
        ['phishing', 'phishing', 'ham', 'ham', None]
        """
        return CLASSES[bool(_PHISHING.match(label.strip().lower()))] if label else None

    def knowledge(self) -> State:
        return self.known._asdict()

    def classify(self, inputs: Inputs, truths: list[str | None], learn: bool) -> Answers:
        return self.by_column(list(map(self._answer, inputs.values, truths)))

    def _answer(self, value: Evidence, truth: str | None) -> dict[str, object]:
        margin, like_ham, like_phishing = _judge(
            self.known, value.terms, value.cues, self.values, self.sketch
        )
        lead = like_phishing - like_ham
        network = HAM_VOTE * lead if lead < 0 else PHISHING_VOTE * max(lead - TRADE_WORDING, 0)
        vote = margin + network
        answer = {
            "prediction": CLASSES[vote > 0],
            "confidence": 1 / (1 + math.exp(-ODDS_PER_MARGIN * abs(vote))),
            "svm": CLASSES[margin > 0],
            "pnn": CLASSES[lead > 0],
            "reasons": self._reasons(value, network, vote > 0),
        }
        if truth is not None:
            kind = CLASSES.index(truth)
            is_new = (like_ham, like_phishing)[kind] < NEAR_COPY
            _learn(self.known, value.terms, value.cues, self.values, self.sketch, kind, is_new)
        return answer

    def _reasons(self, mail: Evidence, network: float, phishing: bool) -> str:
        """What pushed the vote furthest towards the verdict."""
        side, machine = 1 if phishing else -1, self.known.machine
        pushes = (side * machine.cues * mail.cues).tolist()
        found = [(pushes[cue], _REASONS[cue].format(detail)) for cue, detail in mail.details.items()]
        found.append((side * network, f"it is much like earlier {CLASSES[phishing]}"))
        by_word = side * machine.words[mail.terms % SLOTS] * self.values[: len(mail.terms)]
        leading = b", ".join(
            [mail.words[word] for word in (-by_word).argsort()[:NAMED_WORDS] if by_word[word] > 0]
        )
        found.append(
            (float(by_word.sum()), f"its words are those of {CLASSES[phishing]}: {leading.decode()}")
        )
        found.sort(reverse=True)
        return "; ".join(reason for push, reason in found[:REASONS] if push > 0) or "nothing points to deceit"


@hot_kernel
def _judge(
    known: Knowledge, terms: Hashes, cues: Singles, values: Singles, sketch: Singles
) -> tuple[float, float, float]:
    """The SVM's margin, and the likeness to ham and to phishing. Fills `values` and `sketch`."""
    weigh(known.vocabulary, terms, values)
    pnn.fold(terms, values, cues, sketch)
    margin = svm.margin(known.machine, terms, values, cues)
    return margin, pnn.likeness(known.memory, 0, sketch), pnn.likeness(known.memory, 1, sketch)


@hot_kernel
def _learn(
    known: Knowledge, terms: Hashes, cues: Singles, values: Singles, sketch: Singles, kind: int, is_new: bool
) -> None:
    vocabulary, machine, memory, random = known
    count_words(vocabulary, terms)
    weigh(vocabulary, terms, values)
    svm.fit(machine, terms, values, cues, kind)
    if is_new:
        remember(memory, kind, terms, cues, sketch)
    # Going over both classes again keeps one from erasing the other when mail comes sorted by label.
    for turn in range(2 * REHEARSALS):
        side = turn % 2
        if held(memory, side):
            place = int(uniform(random) * held(memory, side))
            past = memory.terms[side, place, : memory.sizes[side, place]]
            weigh(vocabulary, past, values)
            svm.fit(machine, past, values, memory.cues[side, place], side)
