"""Prints the readings of a made-up pump as CSV, ten a second, ending now. For docs/tutorial.md.

python examples/pump.py history   # twenty minutes, with a leak that is mended
python examples/pump.py latest    # two minutes, in which a bearing begins to fail
"""

import sys
from datetime import UTC, datetime, timedelta

import numpy as np

COLUMNS = ("flow", "pressure", "current", "vibration")
MODES = np.array(
    [[0.5, 1.0, 2.0, 0.4], [40.0, 3.2, 11.0, 2.0], [65.0, 4.6, 17.0, 2.9]]
)  # idle, normal, boost
NOISE = np.array([0.1, 0.05, 0.2, 0.08])
ROUND = np.repeat([0, 1, 2, 1], [50, 80, 40, 30])  # the mode of each reading of a working cycle
STEP = timedelta(seconds=0.1)
# The number of readings, and the fault: its rows, its column and how far it moves that column.
FILES = {
    "history": (12_000, slice(7000, 9000), "pressure", -0.5),
    "latest": (1200, slice(800, None), "vibration", 1.0),
}


def main(name: str) -> None:
    size, rows, column, shift = FILES[name]
    noise = np.random.default_rng(size).normal(0, NOISE, (size, len(COLUMNS)))
    readings = MODES[np.resize(ROUND, size)] + noise
    readings[rows, COLUMNS.index(column)] += shift
    start = datetime.now(UTC).replace(microsecond=0) - size * STEP
    print("time", *COLUMNS, sep=",")
    for row, values in enumerate(readings.round(2)):
        print((start + row * STEP).isoformat(timespec="milliseconds"), *values, sep=",")


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1] not in FILES:
        sys.exit(__doc__)
    main(sys.argv[1])
