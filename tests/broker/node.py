"""Run Apache Kafka from its Maven artifacts. Only the standard library is needed."""

import hashlib
import os
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import ExitStack
from pathlib import Path

HOST = "127.0.0.1"
POM = Path(__file__).with_name("pom.xml")
PROGRAMS = {"java": "default-jre-headless", "mvn": "maven"}  # and their Debian packages
START_SECONDS = 180  # a few seconds on an idle machine
# The quick compiler alone starts sooner and leaves the cores to the program under test.
JVM = ["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-Xshare:auto"]
SETTINGS = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "log.cleaner.backoff.ms": 1000,
    "log.cleaner.dedupe.buffer.size": 8 << 20,
    "log.index.size.max.bytes": 1 << 20,
    "num.io.threads": 2,
    "num.network.threads": 1,
}


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


def new_cluster_id():
    return uuid.uuid4().hex[:22]


def jars():
    """The folder of Kafka's jars, fetched once per user."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "idestream"
    folder = cache / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:12]}"
    if not folder.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            fetched = Path(scratch, "jars")
            goal = ["dependency:copy-dependencies", f"-DoutputDirectory={fetched}"]
            subprocess.run(["mvn", "--quiet", "--batch-mode", "--file", POM, *goal], check=True)
            if not folder.exists():
                fetched.rename(folder)
    return folder


class Broker:
    """One node whose data lasts until `close`. `listeners` maps further security protocols to ports."""

    def __init__(
        self, port=None, listeners=None, settings=None, controller_port=None, cluster_id=None, heap="512m"
    ):
        spare, controller = free_ports(2)
        controller = controller_port or controller
        self._cluster_id, self._heap = cluster_id or new_cluster_id(), heap
        ports = {"PLAINTEXT": port or spare, **(listeners or {})}
        self.address = f"{HOST}:{ports['PLAINTEXT']}"
        self.folder = Path(tempfile.mkdtemp(prefix="idestream-kafka-"))
        self.process = None
        self._config = self.folder / "server.properties"
        self._log = self.folder / "server.log"
        urls = ",".join(f"{name}://{HOST}:{n}" for name, n in {**ports, "CONTROLLER": controller}.items())
        own = {
            "listeners": urls,
            "advertised.listeners": urls,
            "listener.security.protocol.map": ",".join(
                ["CONTROLLER:PLAINTEXT", *(f"{p}:{p}" for p in ports)]
            ),
            "controller.quorum.voters": f"1@{HOST}:{controller}",
            "log.dirs": self.folder / "data",
        }
        self._config.write_text("".join(f"{k}={v}\n" for k, v in (SETTINGS | own | (settings or {})).items()))

    def _java(self, *arguments):
        return ["java", f"-Xmx{self._heap}", *JVM, "-cp", jars() / "*", *arguments]

    def start(self):
        if not (self.folder / "data").exists():
            storage = ["format", "--cluster-id", self._cluster_id, "--config", self._config]
            subprocess.run(self._java("kafka.tools.StorageTool", *storage), check=True, capture_output=True)
        with self._log.open("w") as log:
            self.process = subprocess.Popen(self._java("kafka.Kafka", self._config), stdout=log, stderr=log)
        deadline = time.monotonic() + START_SECONDS
        while "Kafka Server started" not in (text := self._log.read_text()):
            if self.process.poll() is not None or time.monotonic() > deadline:
                errors = [line for line in text.splitlines() if "ERROR" in line or "Exception" in line]
                raise RuntimeError(f"Kafka did not start on {self.address}:\n" + "\n".join(errors[:5]))
            time.sleep(0.2)

    def stop(self, kill=False):
        if self.process is not None:
            self.process.kill() if kill else self.process.terminate()
            self.process.wait()

    def close(self):
        self.stop(kill=True)
        shutil.rmtree(self.folder)

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_):
        self.close()
