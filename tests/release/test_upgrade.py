"""A running group of release 0.1.0, installed from the repository's history, is upgraded under load."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from tests.broker.messages import read_table
from tests.consumers.kafka.site import ROOT
from tests.needs import need

pytestmark = [pytest.mark.kafka, pytest.mark.soak]

RELEASE = "299164b"
ENDLESS = 100_000  # records in a phase of the stream, so that its clusters stay
PARTITIONS = 2  # one with JSON and one with Arrow frames
COMPARED = 1000  # the last records before the upgrade, whose ids must go on
OVERLAP_SECONDS = 15  # for which a new worker runs beside an old one
# The release has no option --client.
LAUNCHER = "import os, sys; a = sys.argv[1:]; i = a.index('--client'); os.execv(a[0], a[:i] + a[i + 2:])"


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """The release's `idestream` program. RELEASED_IDESTREAM names one that is installed already."""
    if program := os.environ.get("RELEASED_IDESTREAM"):
        return program
    folder, uv = tmp_path_factory.mktemp("release"), Path(sys.executable).with_name("uv")
    archive = folder / "idestream-0.1.0.tar.gz"
    git = need("git", "apt-get install git")
    subprocess.run(
        [git, "archive", "--prefix=idestream/", "--output", archive, RELEASE], cwd=ROOT, check=True
    )
    subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, folder / "venv"], check=True)
    subprocess.run([uv, "pip", "install", "--quiet", "--python", folder / "venv", archive], check=True)
    return folder / "venv/bin/idestream"


def answers_of(site, partition):
    return read_table(site.connection, f"{site.group}.assignments", partition)


@pytest.mark.parametrize(
    ("ending", "overlap"),
    [("terminate", False), ("kill", False), ("terminate", True)],
    ids=["stopped", "killed", "one by one"],
)
def test_an_upgrade_loses_and_repeats_nothing_and_keeps_the_ids(site, released, ending, overlap):
    site.create(PARTITIONS)
    old = []
    for _ in range(2):  # in turn, so that only the first compiles
        old.append(site.spawn(program=("-c", LAUNCHER, str(released))))
        old[-1].wait_ready()
    with site.load(rate=1000, phase=ENDLESS):
        while len(offsets := site.offsets()) < PARTITIONS or offsets[0] < 3 * COMPARED:
            site.wait_for_commits()
        before = [len(answers_of(site, partition)) for partition in range(PARTITIONS)]
        new = []
        for worker in old:
            getattr(worker, ending)()
            worker.wait()
            if overlap:
                new.append(site.spawn())
                time.sleep(OVERLAP_SECONDS)
        new = new or [site.spawn() for _ in old]
        for _ in range(10):
            site.wait_for_commits()
    for worker in new:
        worker.stop()
    site.drain()

    for partition, count in enumerate(before):
        answers = answers_of(site, partition)
        records = len(read_table(site.connection, site.topic, partition))
        assert answers["row"].to_pylist() == list(range(records))
        assert records > count + COMPARED
        ids, ordinary = answers["cluster"].to_numpy(), ~answers["outlier"].to_numpy()
        earlier, later = (ids[rows][ordinary[rows]] for rows in np.s_[count - COMPARED : count, count:])
        assert np.isin(later, earlier).mean() > 0.99
        print(f"\nPartition {partition}: {count:,} records before the upgrade, {records - count:,} after")
