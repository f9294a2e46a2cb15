"""Fetches a data set once, and keeps it only if its content is what the catalogue expects."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator, Sequence
from http.client import HTTPException
from pathlib import Path
from shutil import copyfileobj
from tempfile import TemporaryDirectory
from typing import IO
from urllib.parse import urlsplit
from urllib.request import urlopen
from zipfile import ZipFile

from tqdm import tqdm

from idestream_core.errors import UserError
from idestream_producers.readers.content import decompressed, unreadable_as_error

TIMEOUT_SECONDS = 6  # of silence from a host; two hosts with two addresses each still fail within 30 s


class DownloadError(UserError):
    """No host gave the data set."""


def download(name: str, urls: Sequence[str], sha256: str, target: Path) -> Path:
    """IDESTREAM_MIRROR, the address of a folder that holds the files, replaces the publishers."""
    mirror = os.environ.get("IDESTREAM_MIRROR")
    problems = []
    for url in [f"{mirror.rstrip('/')}/{target.name}"] if mirror else urls:
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(dir=target.parent) as folder:
                fetched = Path(folder) / target.name
                _fetch(url, fetched)
                if sha256 not in content_hashes(fetched):
                    raise UserError("its content is not the published one")
                return fetched.replace(target)
        except (OSError, HTTPException, ValueError, UserError) as error:
            problems.append(f"{urlsplit(url).hostname}: {getattr(error, 'reason', error)}")
    raise DownloadError(
        f"{name} is not here and could not be downloaded ({'; '.join(problems)}). "
        f"Put {target.name} in a folder, and set IDESTREAM_DATA to that folder"
    )


def _fetch(url: str, path: Path) -> None:
    with urlopen(url, timeout=TIMEOUT_SECONDS) as response, path.open("wb") as file:
        size = int(response.headers.get("Content-Length", 0))
        with tqdm.wrapattr(response, "read", total=size, desc=f"Downloading {path.name}") as counted:
            copyfileobj(counted, file)


def content_hashes(path: Path) -> Iterator[str]:
    """Publishers repack their archives, so the hash is of what is inside."""

    def content_hash(file: IO[bytes]) -> str:
        return hashlib.file_digest(decompressed(file), "sha256").hexdigest()

    with unreadable_as_error(path.name), path.open("rb") as file:
        if not file.peek(2).startswith(b"PK"):
            yield content_hash(file)
            return
        with ZipFile(file) as archive:
            yield from (content_hash(archive.open(name)) for name in archive.namelist())
