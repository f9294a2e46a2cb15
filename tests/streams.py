"""Generated streams in the forms that tests need."""

import csv

from idestream_producers.generated import NOISE, generate

__all__ = ["NOISE", "generate", "names", "records", "write_csv"]


def names(dims):
    return tuple(f"f{index}" for index in range(dims))


def records(stream, labelled=True):
    """The stream as dicts of f0, f1, ... and label."""
    fields = names(stream.x.shape[1])
    return [
        dict(zip(fields, row, strict=True)) | ({"label": label} if labelled else {})
        for row, label in zip(stream.x.tolist(), stream.labels.tolist(), strict=True)
    ]


def write_csv(path, stream, labelled=True):
    rows = records(stream, labelled)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path
