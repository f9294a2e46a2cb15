"""Result files that never overwrite an input, and replace an earlier result only once they are whole."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import combinations, count
from pathlib import Path
from shutil import copymode
from typing import IO

from idestream_core.errors import SettingError

STDOUT = Path("-")
_STDOUT_FILE = Path("/dev/stdout")


def check_targets(targets: Mapping[str, Path], inputs: Iterable[Path]) -> None:
    """`targets` is by option. Links and other spellings of a path are seen through."""
    files = {option: path for option, path in targets.items() if not _is_device(path)}
    for (option, path), (other_option, other) in combinations(files.items(), 2):
        if _same(path, other):
            raise SettingError(f"{option} and {other_option} both name {path}: give each its own file")
    if STDOUT in targets.values() and _STDOUT_FILE.is_file():  # the shell has redirected it
        files["stdout, sent to"] = _STDOUT_FILE.resolve()
    for source in inputs:
        for option, path in files.items():
            if _same(path, source):
                raise SettingError(f"{option} {path} would overwrite an input: choose another name")
            if path.resolve().is_relative_to(source.resolve()):
                raise SettingError(f"{option} {path} lies in the input folder {source}: choose another place")


def _same(one: Path, other: Path) -> bool:
    return one.samefile(other) if one.exists() and other.exists() else one.resolve() == other.resolve()


def _is_device(path: Path) -> bool:
    return path in (STDOUT, _STDOUT_FILE, Path("/dev/stderr")) or (path.exists() and not path.is_file())


class OutputFile:
    """Written as NAME.partial.SUFFIX until `publish`.

    A `live` file, of a stream that has no end, is written under its own name if that is free.
    """

    def __init__(self, target: Path, live: bool = False) -> None:
        self.target = target
        self.is_device = _is_device(target)
        self._final = target if self.is_device else target.resolve()
        self.path = self._final
        with self.errors_named():
            self.file = self._open(live)

    def _open(self, live: bool) -> IO[bytes]:
        if self.target == STDOUT:
            return sys.stdout.buffer
        if self.is_device:
            return self.path.open("ab")
        if self._final.exists():
            self._final.open("ab").close()  # renaming would get round a file's write protection
        for attempt in count(0 if live else 1):
            marker = {0: "", 1: ".partial"}.get(attempt, f".partial{attempt}")
            self.path = self._final.with_stem(self._final.stem + marker)
            with suppress(FileExistsError):
                file = self.path.open("xb")
                break
        if self._final.exists():
            copymode(self._final, self.path)
        return file

    @contextmanager
    def errors_named(self) -> Iterator[None]:
        """A failed write does not say which file it was, and the user knows it by its final name."""
        try:
            yield
        except OSError as error:
            error.filename = "stdout" if self.target == STDOUT else str(self.target)
            raise

    def write(self, data: bytes) -> None:
        with self.errors_named():
            rest = memoryview(data)
            while rest:  # an unbuffered stdout may take only a part
                rest = rest[self.file.write(rest) :]
            self.file.flush()

    def close(self) -> None:
        """After this, all is on the disk."""
        with self.errors_named():
            self.file.flush()
            if not self.is_device:
                os.fsync(self.file.fileno())
            if self.target != STDOUT:
                self.file.close()

    def publish(self, replace: bool) -> bool:
        """Whether it now has its own name."""
        if self.path != self._final and (replace or not self._final.exists()):
            self.path = self.path.replace(self._final)
        return self.path == self._final

    def abandon(self, keep: bool) -> None:
        """After a failure. What a pipe gave cannot be read again, so its results are worth keeping."""
        if self.target != STDOUT:
            with suppress(OSError):
                self.file.close()
        if not self.is_device and not (keep and self.path.stat().st_size):
            self.path.unlink()


def write_whole(target: Path, content: bytes) -> None:
    """Replace the file only once all is written."""
    file = OutputFile(target)
    try:
        file.write(content)
        file.close()
    except BaseException:
        file.abandon(keep=False)
        raise
    file.publish(replace=True)
