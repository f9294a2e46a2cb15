"""Our services' own command lines on a real broker, scraped by a real Prometheus."""

import json
import math
import re
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from urllib.error import URLError
from urllib.parse import urlencode
from urllib.request import urlopen

import pytest
import yaml

from idestream_core.transport.topics import ensure_topic
from tests.broker.node import HOST, free_ports
from tests.deploy.test_files import BOARDS, ROOT, SERVICES, promtool, read
from tests.needs import need, need_data

pytestmark = pytest.mark.kafka
PATIENCE = 300  # seconds; only a failure takes so long


def free_address():
    return f"{HOST}:{free_ports(1)[0]}"


def fetch(address, path):
    with urlopen(f"http://{address}/{path}", timeout=60) as reply:
        return reply.read().decode()


class Stack(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.processes, self.workers = folder, {}, {}
        self.prometheus = free_address()

    def start(self, name, command):
        log = self.enter_context((self.folder / name).open("w"))
        process = self.enter_context(subprocess.Popen(command, cwd=ROOT, stdout=log, stderr=log))
        self.callback(process.kill)
        self.processes[name] = process

    def start_service(self, name, broker, unique):
        """Only addresses, and the names of topics and groups, differ from the compose file."""
        words = SERVICES[name]["command"].split()
        host, port = free_address().split(":")
        own = {"--bootstrap-servers": broker, "--host": host, "--port": port}
        for at, word in enumerate(words):
            if word in own or word in ("--topic", "--group"):
                words[at + 1] = own.get(word) or unique(words[at + 1])
        if "--port" in words:
            self.workers[name] = f"{host}:{port}"
        self.start(name, [sys.executable, "-m", "idestream", *words])

    def start_prometheus(self):
        settings = read("prometheus/prometheus.yml")
        settings["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        settings["rule_files"] = [str(ROOT / "deploy/prometheus/alerts.yml")]
        settings["scrape_configs"][0]["static_configs"] = [{"targets": list(self.workers.values())}]
        (self.folder / "settings.yml").write_text(yaml.safe_dump(settings))
        options = [f"--config.file={self.folder}/settings.yml", f"--storage.tsdb.path={self.folder}/data"]
        self.start("prometheus", ["prometheus", *options, f"--web.listen-address={self.prometheus}"])

    def has_data(self, query):
        with suppress(URLError):  # it is still starting, or the query is wrong
            found = json.loads(fetch(self.prometheus, f"api/v1/query?{urlencode({'query': query})}"))
            return any(math.isfinite(float(series["value"][1])) for series in found["data"]["result"])

    def await_data(self, queries):
        deadline = time.monotonic() + PATIENCE
        while queries := [query for query in queries if not self.has_data(query)]:
            for name, process in self.processes.items():
                assert process.poll() is None, (self.folder / name).read_text()
            assert time.monotonic() < deadline, f"no data for {queries}"
            time.sleep(1)


def queries(topic):
    """Of every panel and variable, and of the drift annotation, as Grafana would fill them in."""
    found = [target["expr"] for board in BOARDS for p in board["panels"] for target in p.get("targets", [])]
    variables = [variable["query"] for board in BOARDS for variable in board["templating"]["list"]]
    found += [re.fullmatch(r"label_values\((.*), \w+\)", query)[1] for query in variables]
    found.append(BOARDS[0]["annotations"]["list"][0]["expr"])
    values = {"topic": topic, "model": ".*", "partition": ".*", "__rate_interval": "1m", "__range": "15m"}
    return [re.sub(r"\$(\w+)", lambda name: values[name[1]], query) for query in found]


def test_the_services_run_and_every_query_of_every_panel_has_data(broker, connection, unique, tmp_path):
    need("prometheus", "apt-get install prometheus")
    for file in ("kddcup.data_10_percent.gz", "covtype.data.gz", "household_power_consumption.zip"):
        need_data(file)
    topics = [
        unique(name) for name in re.search("for topic in (.*);", SERVICES["topics"]["command"][-1])[1].split()
    ]
    with connection.admin() as admin, connection.producer() as producer:
        for topic in topics:
            ensure_topic(admin, topic, 1, {}, "Write")
        producer.send(topics[0], 0, [(None, b"not JSON", [])])
        producer.flush(60)
    with Stack(tmp_path) as stack:
        for name in (name for name, service in SERVICES.items() if "build" in service):
            stack.start_service(name, broker.address, unique)
        stack.start_prometheus()
        running = [f'idestream_clusters{{topic="{topic}"}} > 0' for topic in topics]
        stack.await_data([*running, *queries(topics[0]), 'ALERTS{alertname="StreamDrifted"}'])
        for name, address in stack.workers.items():
            promtool("check", "metrics", input=fetch(address, "metrics"))
            probe = SERVICES[name]["healthcheck"]["test"][-1].replace("127.0.0.1:8000", address)
            subprocess.run([sys.executable, "-c", probe], check=True)
            assert "Cluster shares over time" in fetch(address, "")
