"""The bytes of a file or pipe: decompressed, and for text, as blocks of whole UTF-8 lines."""

from __future__ import annotations

import bz2
import codecs
import gzip
import io
import json
import lzma
import re
import select
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import PurePosixPath
from tarfile import TarError
from tempfile import TemporaryFile
from typing import IO, Any
from zipfile import BadZipFile

import pyarrow as pa

from idestream_core.data.records import MAX_FIELDS, MAX_RECORD_BYTES
from idestream_core.errors import SettingError, UserError

BLOCK_BYTES = 2 << 20  # large enough to hide the cost per batch, small enough to stay in the cache
LARGE_BLOCK = 1 << 20  # bytes; a smaller block is not worth loading a compiled scanner for
WIDE_LINE, SAMPLED_LINES = 800, 20  # bytes, about a hundred numbers; and lines that show it
WIDE_BLOCKS = 4  # a batch has a cost for each column, so such lines are read this many blocks at a time
HEAD_BYTES = 512  # a tar archive names its format late
LONGEST_LINE = MAX_RECORD_BYTES
IDLE_SECONDS = 0.25  # a pipe that is silent for this long has said all that it has for now
PACKED_SUFFIXES = {".gz", ".bz2", ".xz", ".zst", ".lz4"}

_LONE_RETURN = re.compile(rb"\r(?!\n)")


@contextmanager
def unreadable_as_error(name: str) -> Iterator[None]:
    try:
        yield
    except (EOFError, OSError, zlib.error, TarError, lzma.LZMAError, BadZipFile, pa.ArrowException) as error:
        damaged = not (isinstance(error, OSError) and error.errno)
        raise UserError(
            f"{name} {'is damaged or cut off' if damaged else 'cannot be read'}: {error}"
        ) from error


def check_width(columns: int, name: str) -> None:
    if columns > MAX_FIELDS:
        raise UserError(f"{name} has {columns:,} columns, and the limit is {MAX_FIELDS:,}")


class Content:
    def __init__(self, file: IO[bytes], name: str) -> None:
        self.name = name
        self._original: Any = file if hasattr(file, "peek") else io.BufferedReader(file)
        self._file = decompressed(self._original)
        self.head: bytes = self._file.peek(HEAD_BYTES)[:HEAD_BYTES]

    @contextmanager
    def seekable(self) -> Iterator[IO[bytes]]:
        """For formats that keep their index at the end. All but a plain file go through a temporary one."""
        if (
            self._file is self._original
            and isinstance(self._file, io.BufferedReader)
            and self._file.seekable()
        ):
            yield self._file
            return
        with TemporaryFile() as copy:
            copy.writelines(self._chunks())
            copy.seek(0)
            yield copy

    def text_blocks(self, encoding: str | None) -> Iterator[bytes]:
        """Every line ends in LF. An empty block says that a pipe is idle.

        A line too long to hold comes in pieces: those are the only blocks that do not end a line.
        """
        rest, in_pieces = b"", False
        for chunk in self._utf8_chunks(encoding):
            # A CR at the very end may have its LF in the next chunk.
            end = max(chunk.rfind(b"\n"), chunk.rfind(b"\r", 0, -1)) + 1
            if end or (chunk and rest.endswith(b"\r")):
                yield _plain_lines(rest + memoryview(chunk)[:end])
                rest, in_pieces = b"", False
            rest += chunk[end:]
            if (in_pieces or len(rest) > LONGEST_LINE) and rest and not rest.endswith(b"\r"):
                yield rest.removeprefix(codecs.BOM_UTF8)
                rest, in_pieces = b"", True
            if not chunk:
                yield b""
        if in_pieces or rest.removeprefix(codecs.BOM_UTF8):
            yield _plain_lines(rest + b"\n")

    def _utf8_chunks(self, encoding: str | None) -> Iterator[bytes]:
        """UTF-8 passes unchecked, so that a bad byte costs one record and not the file."""
        chunks = self._chunks()
        first = next(chunks, b"")
        try:
            codec = codecs.lookup(encoding or json.detect_encoding(first)).name
            "".encode(codec)  # refuses codecs that are not for text
        except LookupError:
            raise SettingError(f"--encoding: there is no encoding {encoding!r}") from None
        if codec.startswith("utf-8"):
            yield from chain([first], chunks)
            return
        decoder = codecs.getincrementaldecoder(codec)()
        try:
            yield from (decoder.decode(chunk).encode() for chunk in chain([first], chunks))
        except UnicodeError:
            raise UserError(f"{self.name} is not {codec} text: name its encoding with --encoding") from None

    def _chunks(self) -> Iterator[bytes]:
        if self._file is self._original and not self._file.seekable():
            return self._arriving_chunks()
        return self._stored_chunks()

    def _stored_chunks(self) -> Iterator[bytes]:
        size = BLOCK_BYTES
        while chunk := self._file.read(size):
            yield chunk
            is_wide = chunk.count(b"\n", 0, SAMPLED_LINES * WIDE_LINE) < SAMPLED_LINES
            size = BLOCK_BYTES * (WIDE_BLOCKS if is_wide else 1)

    def _arriving_chunks(self) -> Iterator[bytes]:
        """Whatever a pipe holds, with no wait for a full block."""
        while chunk := self._file.read1(BLOCK_BYTES):
            parts, size = [chunk], len(chunk)
            while chunk and size < BLOCK_BYTES and self._ready(0):
                parts.append(chunk := self._file.read1(BLOCK_BYTES))
                size += len(chunk)
            yield b"".join(parts)
            if not chunk:
                return
            while not self._ready(IDLE_SECONDS):
                yield b""

    def _ready(self, seconds: float) -> bool:
        return bool(select.select([self._file], [], [], seconds)[0])


def _plain_lines(text: bytes) -> bytes:
    if not text.isascii():  # files that were joined end to end each bring their mark
        text = text.removeprefix(codecs.BOM_UTF8).replace(b"\n" + codecs.BOM_UTF8, b"\n")
    return _LONE_RETURN.sub(b"\n", text).replace(b"\r", b"") if b"\r" in text else text


def plain_name(name: str) -> PurePosixPath:
    """
    >>> plain_name("Day 1.CSV.GZ").name
    'Day 1.CSV'
    """
    path = PurePosixPath(name)
    return path.with_suffix("") if path.suffix.lower() in PACKED_SUFFIXES else path


def plain_suffix(name: str) -> str:
    return plain_name(name).suffix.lower()


def decompressed(file: Any) -> Any:
    head = file.peek(8)
    if head.startswith(b"\x1f\x8b"):
        return gzip.open(file)
    if head.startswith(b"BZh") and head[4:10] == b"1AY&SY":
        return bz2.open(file)
    if head.startswith(b"\xfd7zXZ"):
        return lzma.open(file)
    for magic, codec in ((b"\x28\xb5\x2f\xfd", "zstd"), (b"\x04\x22\x4d\x18", "lz4")):
        if head.startswith(magic):
            return io.BufferedReader(pa.CompressedInputStream(file, codec))
    return file
