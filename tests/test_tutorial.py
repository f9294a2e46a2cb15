"""docs/tutorial.md, block by block. Only its addresses and its names of topics are replaced."""

import os
import re
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from tests.broker.messages import wait_until
from tests.broker.node import free_ports
from tests.needs import need

ROOT = Path(__file__).parents[1]
IN_ANOTHER_TERMINAL = ("python examples/webhook.py", "idestream consume")


class Terminals(ExitStack):
    """Shells in one folder. All that they print goes to one log."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.log, self.running = folder, folder / "terminals.log", []

    def start(self, *command):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        with self.log.open("a") as log:
            process = subprocess.Popen(
                command, cwd=self.folder, env=os.environ | {"PATH": path}, stdout=log, stderr=log
            )
        self.enter_context(process)
        self.callback(process.kill)
        return process

    def run(self, commands):
        if commands.startswith(IN_ANOTHER_TERMINAL):
            self.running.append(self.start("bash", "-c", f"exec {commands}"))
        else:
            assert self.start("bash", "-e", "-o", "pipefail", "-c", commands).wait() == 0, (
                self.log.read_text()
            )

    def expect(self, shown):
        """The outline of each line must be among those printed."""

        def lacking():
            assert all(process.poll() is None for process in self.running), self.log.read_text()
            printed = set(map(outline, self.log.read_text().splitlines()))
            return [line for line in shown.splitlines() if line and outline(line) not in printed]

        if self.running:
            with suppress(AssertionError):
                wait_until(lambda: not lacking())
        assert not lacking(), self.log.read_text()


def outline(line):
    """Without its times, its spacing, and any number of more than one digit."""
    line = re.sub(r"\d{4}-\d\d-\d\d[ T][\d:.]+|-?\d[\d,.]*\d|(?<= in )\d", "N", line)
    return " ".join(line.split())


@pytest.mark.kafka
def test_the_tutorial_runs_and_prints_what_it_shows(broker, unique, tmp_path):
    need("kcat", "apt-get install kcat")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    own = {
        "localhost:9092": broker.address,
        "9000": str(free_ports(1)[0]),
        "--port 8000": "--port 0",
        "--topic pump": f"--topic {unique('pump')}",
        "pump-watch": unique("pump-watch"),
    }
    page = re.sub(
        rf"({'|'.join(own)})\b", lambda found: own[found[0]], (ROOT / "docs/tutorial.md").read_text()
    )
    with Terminals(tmp_path) as terminals:
        for language, block in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
            if language == "text":
                terminals.expect(block)
            elif language == "python":
                assert terminals.start(sys.executable, "-c", block).wait() == 0, terminals.log.read_text()
            elif block != "make kafka\n":
                terminals.run(block)
        worker = terminals.running[-1]
        worker.send_signal(signal.SIGINT)
        assert worker.wait() == 0
    assert "pressure" in (tmp_path / "report.html").read_text()
