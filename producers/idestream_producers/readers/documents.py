"""Mail and pictures as records: `name`, the file's bytes as `mail` or `image`, and `label` if there is one.

A folder or archive holds one sub-folder or one mbox for each label. Anything flatter is unlabelled.
"""

from __future__ import annotations

import codecs
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from idestream_core.data.batch import Batch, Fault
from idestream_core.data.columnar import from_bytes, from_texts
from idestream_core.errors import UserError
from idestream_core.models.classification.features.files import with_line_feeds
from idestream_producers.readers.content import plain_name, plain_suffix, unreadable_as_error
from idestream_producers.readers.members import Member, is_archive, members

log = logging.getLogger(__name__)

Form = Literal["mail", "mbox", "image"]

MAX_BYTES = 40 * 2**20  # above the 35 MB that the large mail providers accept, and any camera's JPEG
BATCH_BYTES = 4 * 2**20
BATCH_RECORDS = {"mail": 512, "image": 32}  # a fraction of a second's work, so that progress shows
PEEKED_FILES = 20  # a collection may open with a few notes and licences
HEAD_BYTES = 2**16  # signatures and spam reports can fill many kilobytes before the From header

PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".gif", ".bmp", ".webp", ".tif", ".tiff", ".avif", ".heic")
_FORM_OF_SUFFIX: dict[str, Form] = {".eml": "mail", ".mbox": "mbox", ".mbx": "mbox"}
_FORM_OF_SUFFIX |= dict.fromkeys(PICTURE_SUFFIXES, "image")
_TOO_LARGE = Fault("too_large", f"it is larger than {MAX_BYTES // 2**20} MB")
_NOTES = ("", ".txt", ".md", ".msf", ".db", ".ini", ".log", ".xmp")
_MAILDIR_PARTS = {"cur", "new", "tmp"}
_HEADER = rb"[!-9;-~]+:"
_MAIL_START = re.compile(rb"(?:%b.*\n(?:[ \t].*\n)*)*?(?:from|received|message-id):" % _HEADER, re.IGNORECASE)
# Not every writer escapes "From " in a body, so a separator must also be followed by a header.
_SEPARATOR = re.compile(rb"\n(?:\xef\xbb\xbf)?From [^\n]{0,998}\n(?=%b)" % _HEADER)
_SEPARATOR_BYTES = 2048  # the most that a separator and the next header's name can span
_ESCAPED_FROM = re.compile(rb"\n>(>*From )")


class Document(NamedTuple):
    name: str
    data: bytes | Fault
    label: str | None


def holds_documents(path: Path) -> bool:
    """Whether most of the first files are mail or pictures, not counting notes beside them."""
    with unreadable_as_error(str(path)), closing(members(path)) as files:
        peeked = [(member.name, _form(member)) for member in islice(files, PEEKED_FILES)]
    tables = sum(not form and plain_suffix(name) not in _NOTES for name, form in peeked)
    return sum(bool(form) for _, form in peeked) > tables


def read_documents(path: Path) -> Iterator[Batch]:
    """Stream the records of a file, folder or archive. Nothing is extracted to disk."""
    with unreadable_as_error(str(path)):
        listed = {member.name: _form(member) for member in members(path)}
        columns = Counter(_column(form) for form in listed.values() if form)
        column = max(columns, key=columns.__getitem__, default="mail")
        forms = {name: form for name, form in listed.items() if form and _column(form) == column}
        if others := [name for name in listed if name not in forms]:
            log.info("%s: left out %d file(s) with no %s, such as %r", path, len(others), column, others[0])
        labels = _labels(forms, is_archive(path)) if path.is_dir() or is_archive(path) else {}
        yield from _batches(_documents(path, forms, labels), column, any(labels.values()))


def _column(form: Form) -> str:
    return "image" if form == "image" else "mail"


def _form(member: Member) -> Form | None:
    """By suffix or else by content, since Maildirs and mail programs use none."""
    if form := _FORM_OF_SUFFIX.get(plain_suffix(member.name)):
        return form
    with member.open() as file:
        head = file.read(HEAD_BYTES).removeprefix(codecs.BOM_UTF8)
    if _SEPARATOR.match(b"\n" + head):
        return "mbox"
    return "mail" if _MAIL_START.match(head) else None


def _labels(forms: dict[str, Form], archive: bool) -> dict[str, str | None]:
    """Each file's label: the top folder or mbox that it is in, below any folders that wrap them all."""

    def trail(name: str) -> list[str]:
        *folders, _ = PurePosixPath(name).parts
        if forms[name] == "image":
            return folders
        if folders and folders[-1] in _MAILDIR_PARTS:
            return [folder.removesuffix(".mbox") for folder in folders[:-1]]
        own = [plain_name(name).stem] if forms[name] == "mbox" else []
        return [folder.removesuffix(".mbox") for folder in folders] + own

    def level(depth: int) -> dict[str, str | None]:
        return {name: parts[depth] if depth < len(parts) else None for name, parts in trails.items()}

    trails = {name: trail(name) for name in forms}
    for depth in range(max(map(len, trails.values()), default=0)):
        if len(set(level(depth).values())) > 1:
            return level(depth)
    # All are in one place. An archive's top folder is its wrapping, not a label.
    return level(1 if archive else 0)


def _documents(path: Path, forms: dict[str, Form], labels: dict[str, str | None]) -> Iterator[Document]:
    for member in members(path):
        if member.name not in forms:
            continue
        label = labels.get(member.name)
        if forms[member.name] != "mbox":
            yield Document(member.name, _content(member), label)
            continue
        with member.open() as file:
            for number, message in enumerate(_messages(file), 1):
                yield Document(f"{member.name}#{number}", message, label)


def _content(member: Member) -> bytes | Fault:
    try:
        with unreadable_as_error("the file"), member.open() as file:
            data = file.read(MAX_BYTES + 1)
    except UserError as error:
        return Fault("unreadable", str(error))
    return data if len(data) <= MAX_BYTES else _TOO_LARGE


def _messages(file: IO[bytes]) -> Iterator[bytes | Fault]:
    """Split an mbox as it streams by, which the standard library cannot do."""
    pending, too_large = bytearray(b"\n"), False
    while True:
        chunk = file.read(BATCH_BYTES)
        pending += with_line_feeds(chunk)
        *complete, rest = (
            _SEPARATOR.split(pending) if chunk else [*_SEPARATOR.split(pending.removesuffix(b"\n")), b""]
        )
        for message in complete:
            if too_large or len(message) > MAX_BYTES:
                yield _TOO_LARGE
            elif message.strip():
                yield _ESCAPED_FROM.sub(rb"\n\1", message)
            too_large = False
        if not chunk:
            return
        too_large |= len(rest) > MAX_BYTES + _SEPARATOR_BYTES
        pending = bytearray(rest[-_SEPARATOR_BYTES:] if too_large else rest)


def _batches(documents: Iterable[Document], column: str, labelled: bool) -> Iterator[Batch]:
    def batch() -> Batch:
        names, contents, labels = zip(*held, strict=True)
        files = [data if isinstance(data, bytes) else None for data in contents]
        table = {"name": from_texts(names), column: from_bytes(files)}
        if labelled:
            table["label"] = from_texts(labels)
        faults = {index: data for index, data in enumerate(contents) if isinstance(data, Fault)}
        return Batch(len(held), pa.table(table), faults, files=np.array(names, object))

    held: list[Document] = []
    size = 0
    for document in documents:
        held.append(document)
        size += len(document.data) if isinstance(document.data, bytes) else 0
        if size >= BATCH_BYTES or len(held) == BATCH_RECORDS[column]:
            yield batch()
            held, size = [], 0
    if held:
        yield batch()
