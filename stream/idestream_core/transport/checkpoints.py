"""A partition's state in the compacted checkpoint topic.

Every transaction ends with a `progress` message. Now and then the pipeline's parts precede it, cut into
chunks with keys `NAME/0`, `NAME/1`, ... The group's offsets can expire or be moved, so `progress` decides.
"""

from __future__ import annotations

import json
import zlib
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import msgspec

from idestream_core.data import state
from idestream_core.errors import StateError
from idestream_core.transport.summaries import SUMMARY_PREFIX

PROGRESS_KEY = b"progress"
Entry = tuple[bytes, bytes | None]  # a message's key and value; None deletes the key


class Progress(msgspec.Struct, frozen=True, kw_only=True):
    """Where a transaction left a partition."""

    group: str
    topic_id: str
    offset: int  # of the next input message
    checkpoint_offset: int  # the saved parts have seen the messages before this one
    rows: int = 0
    next_ids: dict[str, int] = {}
    fingerprint: str | None = None  # of the pipeline at `offset`; None at the start and after a reset
    digest: int = 0  # of the chunks, so that a lost or stale one is noticed
    learn: bool = True  # from the messages since `checkpoint_offset`
    answered: int = 0  # a reset has moved the group back from this offset
    repeat: int = 0  # how many resets have done that


class CommitMetadata(msgspec.Struct, frozen=True):
    """The metadata of a committed offset. It marks the group as ours, and outlives a corrupt checkpoint."""

    read_from: int  # the checkpoint topic holds nothing of use before this offset
    rows: int = 0
    next_ids: dict[str, int] = {}
    saved: bool = True  # False where only the start of a new group is fixed
    writer: str | None = None  # the end of its transactional id; None in release 0.1.0

    def encode(self) -> str:
        return msgspec.json.encode({"idestream": self}).decode()

    @classmethod
    def decode(cls, metadata: str) -> CommitMetadata | None:
        """
        >>> CommitMetadata.decode(CommitMetadata(5).encode() + "stray").read_from
        5
        >>> CommitMetadata.decode("another application's") is None
        True
        """
        try:
            parsed, _ = json.JSONDecoder().raw_decode(metadata)
            return msgspec.convert(parsed, dict[str, CommitMetadata]).get("idestream")
        except ValueError:
            return None


class _Chunk(NamedTuple):
    checksum: int
    offset: int  # it is at this offset or a later one


class CheckpointLog:
    """Knows which chunks one partition of the checkpoint topic holds.

    >>> log = CheckpointLog(chunk_bytes=4)
    >>> entries = log.save({"main": b"0123456789"}, whole=True)
    >>> [key for key, _ in entries]
    [b'main/0', b'main/1', b'main/2']
    >>> log.save({"main": b"012"}, whole=False)
    [(b'main/0', b'012'), (b'main/1', None), (b'main/2', None)]
    """

    def __init__(self, chunk_bytes: int) -> None:
        self.end = 0  # whatever is written next lands at this offset or a later one
        self.last_valid_progress: Progress | None = None
        self._chunk_bytes = chunk_bytes
        self._chunks: dict[bytes, _Chunk] = {}
        self._values: dict[bytes, bytes] = {}  # only while restoring
        self._digest = 0

    @property
    def first_offset(self) -> int:
        """A restore may begin here, so its time does not depend on how far compaction has come."""
        return min((chunk.offset for chunk in self._chunks.values()), default=self.end)

    def add(self, key: bytes, value: bytes | None, offset: int) -> None:
        """Take in a message that was read back."""
        if key.startswith(SUMMARY_PREFIX):
            return
        if value is None:
            self._values.pop(key, None)
        else:
            self._values[key] = value
        if key != PROGRESS_KEY:
            self._track(key, value, offset)
        elif value is not None:
            with suppress(StateError):
                self.last_valid_progress = self.progress()

    def progress(self) -> Progress | None:
        """The last progress that was read back."""
        if PROGRESS_KEY not in self._values:
            if self._chunks:
                raise StateError("the state is corrupt: it does not say how far the partition was read")
            return None
        try:
            return msgspec.convert(state.loads(self._values[PROGRESS_KEY]), Progress)
        except msgspec.ValidationError as error:
            raise StateError(f"the state is corrupt: {error}") from None

    def take_parts(self, progress: Progress) -> dict[str, bytes]:
        """The parts that were read back, which are then let go."""
        if progress.digest != self._digest:
            raise StateError("the state is corrupt: a message of it is missing or was changed")
        pieces: defaultdict[str, dict[int, bytes]] = defaultdict(dict)
        for key in self._chunks:
            name, _, index = key.rpartition(b"/")
            pieces[name.decode()][int(index)] = self._values.pop(key)
        return {name: b"".join(found[i] for i in range(len(found))) for name, found in pieces.items()}

    def save(self, parts: Mapping[str, bytes | None], whole: bool) -> list[Entry]:
        """The messages that store `parts`. If they are the `whole` state, all else is deleted."""
        entries: dict[bytes, bytes | None] = dict.fromkeys(self._chunks) if whole else {}
        for name, data in parts.items():
            index = 0
            for start in range(0, len(data or b""), self._chunk_bytes):
                entries[f"{name}/{index}".encode()] = data and data[start : start + self._chunk_bytes]
                index += 1
            while (key := f"{name}/{index}".encode()) in self._chunks:
                entries[key] = None
                index += 1
        for key, value in entries.items():
            self._track(key, value, self.end)
        return list(entries.items())

    def progress_entry(self, progress: Progress) -> Entry:
        """The message that ends a transaction."""
        with_digest = msgspec.structs.replace(progress, digest=self._digest)
        return PROGRESS_KEY, state.dumps(msgspec.to_builtins(with_digest))

    def _track(self, key: bytes, value: bytes | None, offset: int) -> None:
        if old := self._chunks.pop(key, None):
            self._digest ^= old.checksum
        if value is not None:
            self._chunks[key] = chunk = _Chunk(zlib.crc32(value, zlib.crc32(key)), offset)
            self._digest ^= chunk.checksum
