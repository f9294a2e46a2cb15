"""What a benchmark module uses: timing, and the tables that it hands back."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple


class Table(NamedTuple):
    """Replaces the text between `<!-- table:NAME -->` and `<!-- /table -->` wherever the docs have them."""

    name: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]

    def markdown(self) -> str:
        lines = [self.header, ["---"] * len(self.header), *self.rows]
        return "\n".join("| " + " | ".join(map(_cell, line)) + " |" for line in lines)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3f}"
    if isinstance(value, int):
        return f"{value:,}"
    return "" if value is None else str(value)


def cpu_seconds(job: Callable[[], object], repeats: int = 3) -> float:
    """The least CPU time of several runs, counting all threads of this process and no children."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return min(times)


def rate(per_second: float) -> str:
    """
    >>> rate(1_930_000), rate(52_400), rate(87.3)
    ('1.93M', '52.4k', '87.3')
    """
    per_second = float(f"{per_second:.3g}")
    unit, suffix = (1e6, "M") if per_second >= 1e6 else (1e3, "k") if per_second >= 1e3 else (1, "")
    return f"{per_second / unit:.3g}{suffix}"


def ratio(ours: float, theirs: float) -> str:
    """How many times faster, from two rates. Rounded down, so that a target is never met by rounding."""
    return (
        f"{int(ours / theirs * 10) / 10:.1f}x" if ours >= theirs else f"{int(ours / theirs * 100) / 100:.2f}x"
    )
