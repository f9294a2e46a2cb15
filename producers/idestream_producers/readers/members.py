"""The files in a folder or archive, one after another, read in place."""

from __future__ import annotations

import tarfile
import zipfile
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from idestream_core.errors import UserError
from idestream_producers.readers.content import BLOCK_BYTES, PACKED_SUFFIXES, decompressed

MAX_FILES = 2_000_000  # their names are held in memory; ImageNet has 1.3 million
MAX_EXPANSION = 200  # mail packs about 10 to 1, and pictures hardly at all
SMALL_BYTES = 2**28  # an archive may always unpack to this much

_ENCRYPTED = 0x1
_ZIP_METHODS = {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA}
_TAR_ENDINGS = (".tar", ".tgz", *(f".tar{suffix}" for suffix in PACKED_SUFFIXES))


class Member(NamedTuple):
    name: str  # its path inside the folder or archive
    size: int
    open_raw: Callable[[], Any]

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Its content, decompressed. In an archive, this works only until the next member is asked for."""
        with self.open_raw() as raw:
            yield decompressed(raw)


def is_archive(path: Path) -> bool:
    return path.is_file() and path.name.lower().endswith((".zip", *_TAR_ENDINGS))


def members(path: Path) -> Generator[Member, None, None]:
    """Every file but hidden ones. A plain file is its own only member."""
    if path.is_file() and not is_archive(path):
        yield Member(_printable(path.name), path.stat().st_size, partial(path.open, "rb"))
        return
    room = max(SMALL_BYTES, MAX_EXPANSION * path.stat().st_size) if is_archive(path) else float("inf")
    for count, member in enumerate(_archived(path) if is_archive(path) else in_folder(path), 1):
        room -= member.size
        if room < 0:
            raise UserError(
                f"{path} unpacks to over {MAX_EXPANSION} times its size; unpack it if you trust it"
            )
        if count > MAX_FILES:
            raise UserError(f"{path} holds more than {MAX_FILES:,} files; split it")
        name = PurePosixPath(_printable(member.name).lstrip("/"))
        if not any(part.startswith(".") or part == "__MACOSX" for part in name.parts):
            yield member._replace(name=str(name))


def _printable(name: str) -> str:
    return name.encode(errors="backslashreplace").decode()


def in_folder(folder: Path) -> Iterator[Member]:
    for file in files_below(folder):
        yield Member(file.relative_to(folder).as_posix(), 0, partial(file.open, "rb"))


def files_below(folder: Path) -> list[Path]:
    """In order, and through links. A file that is there itself is not listed again, as `latest.csv`, say."""
    found = dict(_walk(folder, ()))
    own = {path.resolve() for path, linked in found.items() if not linked} if any(found.values()) else ()
    return [path for path, linked in found.items() if not (linked and path.resolve() in own)]


def _walk(folder: Path, above: tuple[Path, ...], linked: bool = False) -> Iterator[tuple[Path, bool]]:
    """Each file that is not hidden, and whether the way to it has a link. A link that leads back is left."""
    place = folder.resolve()
    if any(visited.is_relative_to(place) for visited in above):
        return
    for path in sorted(path for path in folder.iterdir() if not path.name.startswith(".")):
        if path.is_dir():
            yield from _walk(path, (*above, place), linked or path.is_symlink())
        elif path.is_file():
            yield path, linked or path.is_symlink()


def in_zip(archive: zipfile.ZipFile, place: str) -> Iterator[Member]:
    for info in archive.infolist():
        if info.flag_bits & _ENCRYPTED:
            raise UserError(f"{place} is protected by a password: unpack it first")
        if info.compress_type not in _ZIP_METHODS:  # Windows packs large files with Deflate64
            raise UserError(f"{place} is packed by a method that cannot be read here: unpack it first")
        if not info.is_dir():
            yield Member(info.filename, info.file_size, partial(archive.open, info))


def in_tar(archive: tarfile.TarFile) -> Iterator[Member]:
    for entry in archive:
        if entry.isfile():
            yield Member(entry.name, entry.size, partial(archive.extractfile, entry))
    if any(archive.fileobj.read(BLOCK_BYTES)):  # tarfile takes a damaged header for the end
        raise tarfile.ReadError("there is data after its last readable file")


def _archived(path: Path) -> Iterator[Member]:
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as zipped:
            yield from in_zip(zipped, str(path))
    else:
        with path.open("rb") as raw, tarfile.open(fileobj=decompressed(raw), mode="r|") as tar:
            yield from in_tar(tar)
