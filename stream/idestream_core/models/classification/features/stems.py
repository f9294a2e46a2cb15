"""The stems in a text that `words.letters` made, as numbers, for kernels."""

import numpy as np
from numpy.typing import NDArray

from idestream_core.jit.kernels import helper
from idestream_core.models.classification.features.words import STEM

Text = NDArray[np.uint8]

SLOTS = 2**17  # for hashed terms: several times the stems in everyday use
SPACE = ord(" ")


def stem_number(word: bytes) -> int:
    return int.from_bytes(word[:STEM])


@helper
def next_word(text: Text, at: int) -> tuple[int, int, int]:
    """The stem number, start and end of the first word from `at` on. The stem is 0 if there is none."""
    while at < len(text) and text[at] == SPACE:
        at += 1
    stem, start = 0, at
    while at < len(text) and text[at] != SPACE:
        stem = stem << 8 | text[at] if at - start < STEM else stem
        at += 1
    return stem, start, at


@helper
def term_hash(stem: int) -> int:
    """Knuth's multiplicative hash, to 24 bits."""
    return int(np.int64(np.uint64(stem) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(40)))
