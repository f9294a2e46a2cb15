"""What a cell means: a number, a text or nothing, whether it came typed or as text."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from idestream_core.arrays import Flags, Floats
from idestream_core.data.columnar import Column, from_numpy, from_texts, to_numpy, whole

NUMBER = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"
_NUMBER_CHARACTERS = "0123456789+-.e"
# What stands for a missing value. The first words do so anywhere; the others may be a label or a device.
_NO_VALUE = ("", "?", "NA", "N/A", "#N/A", "<NA>", "NaN", "null", r"\N")
_NO_NUMBER = [*_NO_VALUE, "None", "-", "--", "---", "----", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!"]
_NO_NUMBER += [sign + word for sign in ("", "+", "-") for word in ("NaN", "Inf", "Infinity")]
# For readers, which match exactly. It leaves out spellings such as "Na", which may be a column's name.
MISSING = frozenset(spelling for word in _NO_NUMBER for spelling in (word, word.lower(), word.upper()))
_NO_NAME = frozenset(map(str.lower, _NO_VALUE))
_WORDS = from_texts(["false", "true", *map(str.lower, _NO_NUMBER)])  # a truth's place is its value
NULL_TEXT = pa.nulls(1, pa.string())[0]
EXACT_INTEGERS = 2**53  # a float holds every whole number below this
NONE = "none"  # no number, but a fair value of a category, such as a discount
LONGEST_CATEGORY = 200  # characters that tell a category's values apart; a browser's name is shorter
_NO_CATEGORY = frozenset(map(str.lower, _NO_NUMBER)) - {NONE}


class Numbers(NamedTuple):
    values: Floats  # not finite where the cell is empty or holds text
    text: Flags | None = None  # None if no cell holds text


def is_numeric(kind: pa.DataType) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind))


def as_numbers(column: Column) -> Numbers:
    """
    >>> as_numbers(from_texts([" 1.5", "?", "TRUE", "high", None]))
    Numbers(values=array([1.5, nan, 1. , nan, nan]), text=array([False, False, False,  True, False]))
    """
    array = whole(column)
    if is_numeric(array.type) or pa.types.is_boolean(array.type) or array.null_count == len(array):
        typed = array if array.null_count < len(array) else pa.nulls(len(array), pa.float64())
        return Numbers(to_numpy(typed.cast(pa.float64(), safe=False), np.nan))
    if pa.types.is_timestamp(array.type) or pa.types.is_date(array.type) or pa.types.is_nested(array.type):
        return Numbers(np.full(len(array), np.nan), to_numpy(array.is_valid()))
    texts = as_text(array)
    if re.match(NUMBER, texts[0].as_py() or "0"):  # a cast that fails on every cell is slow
        with suppress(pa.ArrowInvalid):
            return Numbers(to_numpy(texts.cast(pa.float64()), np.nan))
    return _parse(texts)


def _parse(texts: pa.Array) -> Numbers:
    plain = pc.ascii_lower(pc.utf8_trim_whitespace(texts))
    word = to_numpy(pc.index_in(plain, value_set=_WORDS), -1)
    values = np.where((word == 0) | (word == 1), word, np.nan)
    text = (word < 0) & to_numpy(plain.is_valid())
    # Trimming shows at a fifth of the pattern's cost that a column of dates or names holds no number.
    if (text & (to_numpy(pc.binary_length(pc.ascii_trim(plain, _NUMBER_CHARACTERS))) == 0)).any():
        numbers = pc.if_else(pc.match_substring_regex(plain, NUMBER), plain, NULL_TEXT).cast(pa.float64())
        values = np.where(text, to_numpy(numbers, np.nan), values)
        text &= np.isnan(values)
    return Numbers(values, text if text.any() else None)


def text_of(value: object) -> str | None:
    """One value as text. A whole number reads the same as an integer and as a float.

    >>> [text_of(value) for value in (3.0, 0.25, True, [1.0, "a"], float("nan"))]
    ['3', '0.25', 'true', '[1,"a"]', None]
    """
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, float):
        if _is_whole(value):
            return str(int(value))
        return None if value != value else repr(value)
    if isinstance(value, list):
        value = [int(each) if isinstance(each, float) and _is_whole(each) else each for each in value]
    encoded = msgspec.json.encode(value, enc_hook=str).decode()
    return encoded.strip('"')  # dates and bytes are encoded as strings


def _is_whole(value: float) -> bool:
    return value.is_integer() and abs(value) < EXACT_INTEGERS


@lru_cache(maxsize=4096)
def _category_of(text: str) -> str | None:
    text = unicodedata.normalize("NFKC", text).strip()
    plain = text.lower()
    if plain in _NO_CATEGORY:
        return None
    if plain in ("false", "true"):
        return str(int(plain == "true"))
    return text_of(float(text)) if re.match(NUMBER, text) else text


def category_of(text: str | None) -> str | None:
    """A cell as the value of a category. A number reads the same however it is written.

    >>> [category_of(text) for text in (" tcp", "404.0", "None", "N/A")]
    ['tcp', '404', 'None', None]
    """
    return None if text is None else _category_of(text.strip()[:LONGEST_CATEGORY].rstrip())


def as_text(column: Column) -> pa.Array:
    """Any column as strings, with its nulls."""
    array = whole(column)
    kind = array.type
    if pa.types.is_string(kind):
        return array
    if pa.types.is_dictionary(kind):
        return as_text(array.dictionary).take(array.indices)
    if pa.types.is_timestamp(kind) and kind.tz:  # the same instant, without a need for zone rules
        local = array.view(pa.timestamp(kind.unit)).cast(pa.string())
        return pc.binary_replace_slice(local, 99, 99, "Z")
    if pa.types.is_floating(kind):
        numbers = array.cast(pa.float64())
        values = to_numpy(numbers)
        if ((values == np.rint(values)) & (np.abs(values) < EXACT_INTEGERS)).all():
            return numbers.cast(pa.int64()).cast(pa.string())
        coded = numbers.dictionary_encode()
        return _spell(coded.dictionary.to_pylist()).take(coded.indices)
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):  # lists, and bytes that are not text
        return array.cast(pa.string())
    return _spell(array.to_pylist())


def _spell(values: Sequence[object]) -> pa.Array:
    return from_texts([text_of(value) for value in values])


def as_names(column: Column) -> pa.Array:
    """Labels or devices as text. Outer spaces and a whole number's ".0" do not count.

    >>> as_names(from_texts([" a", "5.0", "007", "?"])).to_pylist()
    ['a', '5', '007', None]
    """
    texts = as_text(column)
    if pa.types.is_integer(column.type):
        return texts
    coded = texts.dictionary_encode()
    written = coded.dictionary.to_pylist()
    names = list(map(_name, written))
    return texts if names == written else from_texts(names).take(coded.indices)


def _name(text: str) -> str | None:
    text = text.strip()
    if text.endswith(".0") and text[:-2].removeprefix("-").isdecimal():
        return text[:-2]
    return None if text.lower() in _NO_NAME else text


def column_of(values: Sequence[object]) -> pa.Array:
    """Parsed values as one column: typed if they are all of a kind, else text."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds <= {int, float} or kinds == {bool}:
        with suppress(OverflowError):
            numbers = np.array(values, np.float64)
            if int not in kinds or not (np.abs(numbers) >= EXACT_INTEGERS).any():
                return from_numpy(numbers == 1 if bool in kinds else numbers, np.isnan(numbers))
    return _spell(values) if kinds != {str} else from_texts(values)  # type: ignore[arg-type]
