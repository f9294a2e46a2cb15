"""One pass over a mail's words: its terms, and the cues in what it says."""

import math

import numpy as np
from numpy.typing import NDArray

from idestream_core.arrays import Ints, Singles
from idestream_core.jit.kernels import helper, hot_kernel, inlined
from idestream_core.models.classification.features.mail.cues import CUE_INDEX, CUES
from idestream_core.models.classification.features.mail.lexicon import CALENDAR, THEMES
from idestream_core.models.classification.features.stems import Text, next_word, stem_number, term_hash

MAX_TERMS = 160  # distinct words kept, from the start: the rest is mostly quotation and small print
OPENING = 120  # words: a lure comes at once, while a long honest mail touches every theme somewhere
SHORT, LONG = 150, 600  # words between which a mail goes from a note to an article
FULL_THEME = 3  # distinct words at which a theme counts fully
BITMAP = 2**17  # places for telling which of a mail's words were seen before; few of them clash

_SUBJECT_BAIT = ("account", "act", "threat", "prize", "payment")
_SUBJECT, _LONG_TEXT = CUE_INDEX["lure_in_subject"], CUE_INDEX["long_text"]
_IN_CALENDAR = 1 << len(CUES)
_HONEST = sum(1 << index for index, cue in enumerate(CUES.values()) if cue.weight < 0)


def _lexicon() -> Ints:
    """A hash table of stems, each beside a bit for every cue that it counts towards."""
    meanings = dict.fromkeys(CALENDAR, _IN_CALENDAR)
    for theme in THEMES.keys() - {"office"}:
        for stem in THEMES[theme]:
            bits = 1 << CUE_INDEX[theme] | (theme in _SUBJECT_BAIT) << _SUBJECT
            meanings[stem] = meanings.get(stem, 0) | bits
    table = np.zeros((_TABLE, 2), np.int64)
    for stem, bits in meanings.items():
        place = stem_number(stem) % _TABLE
        while table[place, 0]:
            place = (place + 1) % _TABLE
        table[place] = stem_number(stem), bits
    return table


_TABLE = 4093  # a prime, several times the lexicon's size
LEXICON = _lexicon()


@inlined
def _look_up(lexicon: Ints, stem: int) -> int:
    place = stem % _TABLE
    while lexicon[place, 0] and lexicon[place, 0] != stem:
        place = (place + 1) % _TABLE
    return int(lexicon[place, 1])


@helper
def _count_towards_cues(
    meanings: int, start: int, pressure_weight: float, cues: Singles, cue_starts: NDArray[np.int32]
) -> None:
    """Strengthen each cue that the word at `start` has a bit for, up to `FULL_THEME` words a cue."""
    for cue in range(len(cues)):
        if meanings >> cue & 1 and not cue_starts[cue, -1]:
            hits = (cue_starts[cue, 0] > 0) + (cue_starts[cue, 1] > 0)
            cue_starts[cue, hits] = start + 1
            share = 1.0 if cue == _SUBJECT else (hits + 1) / FULL_THEME
            # One word can make a lure, but it takes several to make a conversation.
            cues[cue] = share**2 if _HONEST >> cue & 1 else math.sqrt(share) * pressure_weight


@hot_kernel
def read_words(
    text: Text,
    subject_end: int,
    pressure_weight: float,
    lexicon: Ints,
    seen: NDArray[np.uint64],
    terms: NDArray[np.uint32],
    size: int,
    starts: NDArray[np.int32],
    cues: Singles,
    cue_starts: NDArray[np.int32],
) -> tuple[int, int]:
    """Add to the `size` terms and set the cues. Returns the new size and the number of words.

    `pressure_weight` scales the cues for phishing. `starts` gets each term's place in the text, and
    `cue_starts` the places, plus 1, of the words behind each cue. `seen` is scratch.
    """
    for i in range(len(seen)):
        seen[i] = 0
    count = 0
    stem, start, end = next_word(text, 0)
    while stem:
        count += 1
        term = term_hash(stem)
        cell, bit = term % BITMAP // 64, np.uint64(1) << np.uint64(term % 64)
        if not seen[cell] & bit:
            seen[cell] |= bit
            meanings = _look_up(lexicon, stem)
            if size < MAX_TERMS and not meanings & _IN_CALENDAR:
                terms[size], starts[size] = term, start
                size += 1
            if start >= subject_end:
                meanings &= ~(1 << _SUBJECT) if count <= OPENING else _HONEST
            if meanings:
                _count_towards_cues(meanings, start, pressure_weight, cues, cue_starts)
        stem, start, end = next_word(text, end)
    if count > SHORT:
        cues[_LONG_TEXT] = min(1.0, math.log(count / SHORT) / math.log(LONG / SHORT))
    return size, count
