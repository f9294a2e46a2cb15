"""Where records lie along a chart: at their own time if that runs forward, and else at their row."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from idestream_core.columns.times import ELAPSED, LOCAL, NO_TIME, UNIVERSAL

if TYPE_CHECKING:
    from idestream_consumers.reporting.history.changes import Moment
    from idestream_core.arrays import Floats, Ints

KINDS = {LOCAL: "local", UNIVERSAL: "utc", ELAPSED: "seconds"}
SMOOTHED = 5  # a median of so many times passes over a late record, and leaves times in order as they are
# Time runs forward if all but this share of the records are within this share of its span from their turn.
OUT_OF_TURN, SLACK = 0.05, 0.01


class Axis(NamedTuple):
    kind: str  # "rows", "seconds", or for milliseconds since 1970 "local" or "utc"
    rows: Ints  # of the records that it was laid along
    x: Floats

    @classmethod
    def along(cls, rows: Ints, times: Ints, style: int) -> Axis:
        known = times != NO_TIME
        if known.sum() > 1:
            filled = np.interp(rows, rows[known], times[known])
            filled[known] = times[known]
            windows = np.lib.stride_tricks.sliding_window_view(
                np.pad(filled, SMOOTHED // 2, "edge"), SMOOTHED
            )
            smooth = np.sort(windows)[:, SMOOTHED // 2]
            forward = np.maximum.accumulate(smooth)
            span, weights = forward[-1] - forward[0], np.diff(rows, prepend=rows[0] - 1)
            if span > 0 and weights[forward - smooth > SLACK * span].sum() <= OUT_OF_TURN * weights.sum():
                return cls(KINDS[style], rows, forward / _unit(KINDS[style]))
        return cls("rows", rows, rows.astype(np.float64))

    def place(self, rows: Ints, times: Ints) -> Floats:
        """Other records of the same stream."""
        if self.kind == "rows":
            return rows.astype(np.float64)
        return np.where(times == NO_TIME, np.interp(rows, self.rows, self.x), times / _unit(self.kind))

    def at(self, moment: Moment) -> float:
        return float(self.place(np.array([moment.row]), np.array([moment.time]))[0])


def _unit(kind: str) -> float:
    return 1e6 if kind == "seconds" else 1e3
