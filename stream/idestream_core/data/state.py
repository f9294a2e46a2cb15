"""Saved state: JSON and raw arrays behind a version and a checksum. Nothing is ever unpickled.

Layout: magic (8 bytes), version (4), length of the JSON (8), SHA-256 of the rest (32), JSON, arrays.
"""

import hashlib
import json
import math
import struct
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from idestream_core.errors import StateError

State = dict[str, Any]  # values are JSON, numpy arrays without objects, or lists and dicts of these

FORMAT_VERSION = 2  # format 1 has the same layout of bytes; `migration` upgrades what they hold
_MAGIC = b"IDESTRM\n"
_HEADER = struct.Struct("<8sIQ32s")
_ARRAY = "\0array"  # no column name holds a NUL, so this key cannot clash with one


def dumps(state: State) -> bytes:
    """Serialise a state; equal states give equal bytes.

    >>> loads(dumps({"seen": 3, "mean": np.array([1.5, 2.0])}))
    {'mean': array([1.5, 2. ]), 'seen': 3}
    """
    arrays = bytearray()

    def place(value: object) -> object:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray) or value.dtype.hasobject:
            raise TypeError(f"state holds arrays and JSON only, not {type(value).__name__}")
        entry = {_ARRAY: [_described(value.dtype), value.shape, len(arrays)]}
        arrays.extend(value.tobytes())
        return entry

    text = json.dumps(state, default=place, sort_keys=True, separators=(",", ":")).encode()
    body = text + arrays
    return _HEADER.pack(_MAGIC, FORMAT_VERSION, len(text), hashlib.sha256(body).digest()) + body


@lru_cache(maxsize=256)
def _described(dtype: np.dtype[Any]) -> str:
    """A record's fields are one text, since parsing them anew for each device would take the most time."""
    description = dtype_to_descr(dtype)
    return description if isinstance(description, str) else json.dumps(description, separators=(",", ":"))


def _dtype(description: str | list[Any]) -> np.dtype[Any]:
    """Format 1 has a record's fields as a list."""
    return _parsed(description) if isinstance(description, str) else descr_to_dtype(description)


@lru_cache(maxsize=256)
def _parsed(description: str) -> np.dtype[Any]:
    return descr_to_dtype(json.loads(description)) if description.startswith("[") else np.dtype(description)


def format_of(data: bytes) -> int:
    """The format in which a state was written, which this release can read."""
    if len(data) < _HEADER.size or not data.startswith(_MAGIC):
        raise StateError("this is not a saved idestream state")
    version: int = _HEADER.unpack_from(data)[1]
    if version > FORMAT_VERSION:
        raise StateError(f"the state has format {version}, newer than this release's {FORMAT_VERSION}")
    if version < 1:
        raise StateError("the state is corrupt: there is no format 0")
    return version


def loads(data: bytes) -> State:
    """The state as it was written, in whichever format."""
    format_of(data)
    _, _, text_size, checksum = _HEADER.unpack_from(data)
    body = memoryview(data)[_HEADER.size :]
    if hashlib.sha256(body).digest() != checksum:
        raise StateError("the state is corrupt: its checksum does not match")

    def fetch(entry: dict[str, Any]) -> object:
        if _ARRAY not in entry:
            return entry
        descr, shape, offset = entry[_ARRAY]
        flat = np.frombuffer(body[text_size:], _dtype(descr), math.prod(shape), offset)
        return flat.reshape(shape).copy()

    try:
        state: State = json.loads(bytes(body[:text_size]), object_hook=fetch)
    except (ValueError, TypeError) as error:
        raise StateError(f"the state is corrupt: {error}") from error
    return state
