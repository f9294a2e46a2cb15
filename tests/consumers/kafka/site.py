"""An input topic and a group of workers on it, as an operator would run them."""

import itertools
import os
import re
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
from kafka import TopicPartition

from idestream_core.transport.client import close_clients, with_retries
from idestream_core.transport.clients.failures import Unreachable
from idestream_core.transport.encoding import encode_records
from idestream_producers.generated import phases
from tests.broker.messages import (
    create,
    raw_admin,
    read_json,
    read_table,
    send,
    wait_until,
    with_default_client,
)
from tests.streams import names

ROOT = Path(__file__).parents[3]
QUICK = {"IDESTREAM_KAFKA_SESSION_TIMEOUT_MS": "2000", "IDESTREAM_KAFKA_HEARTBEAT_INTERVAL_MS": "200"}
DIMS = 4
CHUNK = 250  # records that are sent at a time


def drifting(seed, phase=1500):
    """Endless tables of CHUNK records, whose clusters are replaced after each `phase` records."""
    for x, _ in phases("jumps", DIMS, seed, phase, noise=0.01):
        for start in range(0, phase, CHUNK):
            yield pa.table(dict(zip(names(DIMS), x[start : start + CHUNK].T, strict=True)))


def ids(outputs):
    return {output["cluster"] for output in outputs} - {-1}


class Process(subprocess.Popen):
    """A worker in a process of its own."""

    def __init__(self, arguments, log, environment):
        self._log = log
        with log.open("w") as file:
            super().__init__(
                [sys.executable, *arguments], stdout=file, stderr=file, cwd=ROOT, env=environment
            )

    @property
    def log(self):
        return self._log.read_text()

    def get(self, path):
        """The status and text of one of its pages."""
        url = wait_until(lambda: re.search(r"http://127\.0\.0\.1:\d+/", self.log))[0]
        try:
            with urllib.request.urlopen(url + path) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, ""

    def wait_ready(self):
        wait_until(lambda: self.poll() is not None or self.get("readyz")[0] == 200)
        assert self.poll() is None, self.log

    def stop(self):
        self.terminate()
        assert self.wait(120) == 0, self.log


class Site:
    def __init__(self, connection, cli, folder, topic, group):
        self.connection, self.topic, self.group = connection, topic, group
        self.source = TopicPartition(topic, 0)
        self.partitions = 1
        self.workers = []
        self._cli, self._folder = cli, folder
        self._streams = {}
        self._admin = with_default_client(connection).clients.admin()

    def close(self):
        for worker in self.workers:
            worker.kill()
            worker.wait()
        close_clients(self._admin)

    def create(self, partitions=1, settings=None, replicas=1):
        self.partitions = partitions
        create(self.connection, self.topic, partitions, settings, replicas)

    def send(self, values, partition=0):
        self.partitions = max(self.partitions, partition + 1)
        send(self.connection, self.topic, values, partition)

    def messages(self, records, partition=0, format="json", phase=1500):
        """The next records of this partition's drifting stream."""
        stream = self._streams.setdefault(partition, drifting(partition, phase))
        tables = itertools.islice(stream, records // CHUNK)
        return [message for table in tables for message in encode_records(table, format)]

    def feed(self, records, partition=0):
        self.send(self.messages(records, partition), partition)

    @contextmanager
    def load(self, rate=2000, total=None, phase=1500):
        """Keep all partitions supplied, the even ones with JSON and the odd ones with Arrow frames.

        What is left of a `total` is sent at full speed when the block ends.
        """
        done = threading.Event()

        def supply(producer):
            started = time.monotonic()
            for turn in range(total // CHUNK) if total else itertools.count():
                if done.wait(max(0, started + turn * CHUNK / rate - time.monotonic())) and not total:
                    return
                partition = turn % self.partitions
                format = ("json", "arrow")[partition % 2]
                producer.send(self.topic, partition, self.messages(CHUNK, partition, format, phase))
                if total and turn % 100 == 0:
                    producer.flush(120)

        with with_default_client(self.connection).producer() as producer:
            thread = threading.Thread(target=supply, args=[producer])
            thread.start()
            try:
                yield
            finally:
                done.set()
                thread.join()
            producer.flush(120)

    def arguments(self, command, group=None):
        servers = self.connection.bootstrap_servers
        return [
            command,
            "--bootstrap-servers",
            servers,
            "--topic",
            self.topic,
            "--group",
            group or self.group,
            "--client",
            self.connection.library or "confluent",
        ]

    def consume(self, *options, group=None):
        """Run a worker in this process until the topic is drained."""
        return self._cli(*self.arguments("consume", group), "--until-idle", 0.01, *options)

    def drain(self, *options, group=None):
        finished = self.consume(*options, group=group)
        assert finished.code == 0, finished.err
        return finished

    def reset(self, *options):
        return self._cli(*self.arguments("reset"), *options)

    def spawn(self, *options, program=("-m", "idestream"), environment=QUICK):
        arguments = [*program, *self.arguments("consume"), "--port", "0", *options]
        log = self._folder / f"{self.group}-{len(self.workers)}.log"
        self.workers.append(Process(arguments, log, os.environ | environment))
        return self.workers[-1]

    def delete_input_before(self, offset):
        """As retention does."""
        with raw_admin(self.connection) as admin:
            admin.delete_records({self.source: offset})

    def offsets(self):
        def ask():
            return self._admin.committed(self.group, self.topic, range(self.partitions))

        try:
            found = with_retries(ask)
        except Unreachable:  # the question went to a coordinator that a test has killed
            close_clients(self._admin)
            self._admin = with_default_client(self.connection).clients.admin()
            found = with_retries(ask)
        return {partition: committed.offset for partition, committed in found.items()}

    def ends(self):
        return self._admin.offsets(self.topic, range(self.partitions), "latest")

    def wait_for_commits(self):
        """Until every partition has moved on."""
        before = self.offsets()

        def moved():
            now = self.offsets()
            assert any(worker.poll() is None for worker in self.workers), self.workers[-1].log
            return all(now.get(p, 0) > before.get(p, 0) for p in range(self.partitions))

        wait_until(moved)

    def output(self, name, group=None):
        return read_json(self.connection, f"{group or self.group}.{name}")

    def audit(self, *options):
        """Finish the topic, and count how the output departs from that of an undisturbed group."""
        undisturbed = f"{self.group}-undisturbed"
        self.drain(*options)
        self.drain(*options, group=undisturbed)
        counts = Counter(lost=0, repeated=0, differing=0)
        for partition in range(self.partitions):
            got, due = (
                read_table(self.connection, f"{g}.assignments", partition) for g in (self.group, undisturbed)
            )
            counts["records"] += len(due)
            counts.update(_departures(got, due))
        for name in ("events", "rejects"):
            due = self.output(name, undisturbed)
            counts[name] = len(due)
            counts["differing"] += sum(a != b for a, b in itertools.zip_longest(self.output(name), due))
        return counts

    def assert_undisturbed(self, *options):
        counts = self.audit(*options)
        assert counts["records"] > 0
        assert counts["events"] > 0
        assert (counts["lost"], counts["repeated"], counts["differing"]) == (0, 0, 0)
        return counts


def _departures(got, due):
    rows, first = np.unique(got["row"].to_numpy(), return_index=True)
    _, ours, theirs = np.intersect1d(rows, due["row"].to_numpy(), return_indices=True)
    same = np.diff(first[ours], prepend=-1) > 0  # in order, too
    for name in due.column_names:
        same &= got[name].to_numpy()[first[ours]] == due[name].to_numpy()[theirs]
    return {
        "lost": len(due) - len(theirs),
        "repeated": len(got) - len(theirs),
        "differing": int((~same).sum()),
    }
