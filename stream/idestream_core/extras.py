"""Optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager

from idestream_core.errors import UserError


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import into the command that mends it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UserError(
            f'{error.name} is not installed; in the idestream folder, run: pip install ".[{extra}]"'
        ) from error
