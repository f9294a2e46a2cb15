"""A limit on what kafka-python unpacks of one batch, for which it has no setting.

Snappy needs none: it shrinks nothing to less than a twentieth.
"""

import gzip
import io
from collections.abc import Callable
from typing import Any

import lz4.frame
import zstandard
from kafka.record import default_records

_STEP = 1 << 20
_OPENERS: dict[str, Callable[[io.BytesIO], Any]] = {
    "gzip_decode": gzip.open,
    "lz4_decode": lz4.frame.open,
    "zstd_decode": lambda packed: zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True),
}


class OverLimit(Exception):
    pass


def limit_unpacking(limit: int) -> None:
    """Put bounded functions in the place of the codecs, for the whole process."""

    def bounded(opener: Callable[[io.BytesIO], Any]) -> Callable[[bytes], bytearray]:
        def unpack(packed: bytes) -> bytearray:
            unpacked = bytearray()
            with opener(io.BytesIO(packed)) as source:
                while piece := source.read(_STEP):
                    unpacked += piece
                    if len(unpacked) > limit:
                        raise OverLimit
            return unpacked

        return unpack

    for name, opener in _OPENERS.items():
        setattr(default_records, name, bounded(opener))
