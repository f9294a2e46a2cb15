"""The fixtures that release 0.1.0 wrote, and what must hold of them today."""

import json
import lzma
from pathlib import Path

import click
import numpy as np
import pyarrow.parquet as pq
import pytest

from idestream.options import model_options

FIXTURES = Path(__file__).parent / "fixtures"
REDESIGNED = ("ide", "birch", "consensus")  # their clusters last, but their scores are new
AGREEMENT = 0.98  # the clusters lie far apart, but a record with a gap may be in doubt


class Stored:
    def __init__(self, kind, name):
        self.folder = FIXTURES / kind / name
        self.facts = json.loads((self.folder / "facts.json").read_text())

    def unpacked(self, name):
        return lzma.decompress((self.folder / f"{name}.xz").read_bytes())

    def table(self, name):
        return pq.read_table(self.folder / f"{name}.parquet")

    @property
    def settings(self):
        command = click.command()(model_options(lambda settings: settings))
        return command.main(list(self.facts["options"]), standalone_mode=False)


def cases(kind):
    return sorted(folder.name for folder in (FIXTURES / kind).iterdir())


def assert_same_clusters(snapshot, released):
    """Ids are equal, centres lie within a twentieth of a standard deviation, and weights within 1%."""
    clusters = {cluster.id: cluster for cluster in snapshot.clusters}
    assert sorted(clusters) == sorted(old["id"] for old in released)
    for old in released:
        new = clusters[old["id"]]
        assert new.weight == pytest.approx(old["weight"], rel=0.01)
        assert np.all(np.abs(new.centre - old["centre"]) <= 0.05 * np.array(old["spread"]) + 1e-9)


def assert_same_ids(model, ids, released, next_id):
    """A cluster that the release founded later may have another id today, but never one that was used."""
    ids, released = np.asarray(ids), np.asarray(released)
    if model not in REDESIGNED:
        assert ids.tolist() == released.tolist()
        return
    known = (released >= 0) & (released < next_id)
    if known.any():
        assert (ids == released)[known].mean() >= AGREEMENT
    later = released >= next_id
    if later.any():
        assert (ids >= next_id)[later].mean() >= 0.9
