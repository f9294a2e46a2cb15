"""Text to words, the same for mail and reviews."""

import re
import string
import unicodedata

_SPACES = bytes(byte if chr(byte) in string.ascii_lowercase or byte > 127 else 32 for byte in range(256))
# Chinese and Japanese have no spaces, so there each pair of characters stands for a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_PAIRS = re.compile(f"(?=([{_UNSPACED}]{{2}}))")
_BEYOND_ASCII = re.compile("[^\0-\x7f]+")
_SILENT = {"Mn", "Cf"}  # accents, and invisible characters that are put inside words to hide them


def _fold(match: re.Match[str]) -> str:
    letters = "".join(
        character if character.isalpha() else " "
        for character in unicodedata.normalize("NFKD", match[0]).lower()
        if unicodedata.category(character) not in _SILENT
    )
    pairs = _PAIRS.findall(letters)
    return f" {' '.join(pairs)} " if pairs else letters


def words(text: str) -> list[bytes]:
    """The words in lower case and UTF-8, without accents, digits or punctuation.

    >>> words("Vérifiez: 𝗣𝗮𝘆 2day!")
    [b'verifiez', b'pay', b'day']
    """
    if not text.isascii():
        text = _BEYOND_ASCII.sub(_fold, text)
    return text.encode().lower().translate(_SPACES).split()
