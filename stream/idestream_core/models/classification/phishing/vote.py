"""The vote of the SVM and the network, and the learning that follows it."""

from typing import NamedTuple

import numpy as np

from idestream_core.arrays import Floats, Ints, Singles
from idestream_core.jit.kernels import RandomState, helper, kernel, random_state, uniform
from idestream_core.models.classification.features.mail import CUES, MAX_TERMS
from idestream_core.models.classification.features.stems import SLOTS
from idestream_core.models.classification.phishing import pnn, svm
from idestream_core.models.classification.phishing.vectors import (
    SKETCH,
    Hashes,
    Memory,
    Vocabulary,
    count_words,
    held,
    remember,
    weigh,
)

PHISHING_VOTE = 24.0  # margins per unit of similarity: a known campaign outvotes most SVM verdicts
HAM_VOTE = 8.0  # lower, since a lure can be padded with innocent text
COMMERCIAL_LEAD = 0.07  # lead in similarity to phishing that any company's mail has; it earns no vote
NEAR_COPY = 0.95  # similarity at which a mail adds nothing to the memory
REPLAYED = 2  # remembered mails of each class that the SVM sees again with each new one


class Knowledge(NamedTuple):
    vocabulary: Vocabulary
    machine: svm.Machine
    memory: Memory
    random: RandomState

    @classmethod
    def empty(cls, capacity: int, seed: int) -> "Knowledge":
        memory = Memory.empty(capacity, MAX_TERMS, len(CUES))
        return cls(Vocabulary.empty(), svm.Machine.untrained(), memory, random_state(seed))


class Verdicts(NamedTuple):
    """One row for each mail. Above 0 is phishing."""

    vote: Floats
    margin: Floats  # the SVM's
    lead: Floats  # the network's: similarity to phishing less similarity to ham
    contributions: Singles  # the parts of the vote: each cue, the words, and the network
    term_contributions: Singles

    @classmethod
    def empty(cls, size: int) -> "Verdicts":
        vote, margin, lead = np.zeros((3, size))
        contributions, term_contributions = (
            np.zeros((size, width), np.float32) for width in (len(CUES) + 2, MAX_TERMS)
        )
        return cls(vote, margin, lead, contributions, term_contributions)


@kernel
def classify_mails(
    known: Knowledge, terms: Hashes, sizes: Ints, cues: Singles, kinds: Ints, out: Verdicts
) -> None:
    """Classify each mail, and then learn its class from `kinds`: 0 for ham, 1 for phishing, -1 for none."""
    values, sketch = np.empty(MAX_TERMS, np.float32), np.empty(SKETCH, np.int8)
    scratch = np.empty(SKETCH, np.float32)
    for mail, kind in enumerate(kinds):
        own_terms, own_cues = terms[mail, : sizes[mail]], cues[mail]
        weigh(known.vocabulary, own_terms, values)
        pnn.make_sketch(own_terms, values, own_cues, scratch, sketch)
        similarity = pnn.similarity(known.memory, 0, sketch), pnn.similarity(known.memory, 1, sketch)
        lead = out.lead[mail] = similarity[1] - similarity[0]
        network = HAM_VOTE * lead if lead < 0 else PHISHING_VOTE * max(lead - COMMERCIAL_LEAD, 0)
        out.margin[mail] = svm.margin(known.machine, own_terms, values, own_cues)
        out.vote[mail] = out.margin[mail] + network

        for i in range(len(own_cues)):
            out.contributions[mail, i] = known.machine.cues[i] * own_cues[i]
        out.contributions[mail, -2] = svm.from_words(known.machine, own_terms, values)
        out.contributions[mail, -1] = network
        for i in range(len(own_terms)):
            out.term_contributions[mail, i] = known.machine.words[own_terms[i] % SLOTS] * values[i]

        if kind >= 0:
            count_words(known.vocabulary, own_terms)
            weigh(known.vocabulary, own_terms, values)
            svm.fit(known.machine, own_terms, values, own_cues, kind)
            if similarity[kind] < NEAR_COPY:
                remember(known.memory, kind, own_terms, own_cues, sketch)
            _replay(known, values)


@helper
def _replay(known: Knowledge, values: Singles) -> None:
    """Going over both classes again keeps one from erasing the other when mail comes sorted by label."""
    vocabulary, machine, memory, random = known
    for turn in range(2 * REPLAYED):
        side = turn % 2
        if held(memory, side):
            place = int(uniform(random) * held(memory, side))
            past = memory.terms[side, place, : memory.sizes[side, place]]
            weigh(vocabulary, past, values)
            svm.fit(machine, past, values, memory.cues[side, place], side)
