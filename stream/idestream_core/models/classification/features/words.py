"""Text to words, the same for mail and reviews."""

import re
import unicodedata
from functools import lru_cache

STEM = 6  # bytes: joins the forms of a word in most European languages, and is a pair of CJK characters

_LOWER_OR_SPACE = bytes(byte if byte > 127 or chr(byte).isalpha() else 32 for byte in range(256)).lower()
# Chinese and Japanese have no spaces, so there each pair of characters stands for a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_PAIRS = re.compile(f"(?=([{_UNSPACED}]{{2}}))")
_BEYOND_ASCII = re.compile("[^\0-\x7f]{1,1000}")
_SILENT = {"Mn", "Cf"}  # accents, and invisible characters that are put inside words to hide them


@lru_cache(maxsize=1024)
def _fold(run: str) -> str:
    plain = "".join(
        character if character.isalpha() else " "
        for character in unicodedata.normalize("NFKD", run).lower()
        if unicodedata.category(character) not in _SILENT
    )
    pairs = _PAIRS.findall(plain)
    return f" {' '.join(pairs)} " if pairs else plain


def letters(text: str) -> bytes:
    """The text in lower case and UTF-8, without accents, and with spaces for all that is not a letter."""
    text = text.replace("\xa0", " ")  # often all that is not ASCII
    if not text.isascii():
        text = _BEYOND_ASCII.sub(lambda run: _fold(run[0]), text)
    return text.encode().translate(_LOWER_OR_SPACE)


def words(text: str) -> list[bytes]:
    """
    >>> words("Vérifiez: PAY 2day!")
    [b'verifiez', b'pay', b'day']
    """
    return letters(text).split()
