"""What can be checked of the stack without running it."""

import json
import re
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml

from deploy.grafana.build import files
from idestream_consumers.monitoring.metrics import DURATIONS, HELP
from tests.needs import need

ROOT = Path(__file__).parents[2]
SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
BOARDS = [json.loads(path.read_text()) for path in sorted((ROOT / "deploy/grafana/dashboards").iterdir())]


def succeeds(*command, **options):
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def promtool(*arguments, **options):
    succeeds(need("promtool", "apt-get install prometheus"), *arguments, **options)


def read(name):
    return yaml.safe_load((ROOT / "deploy" / name).read_text())


def test_the_committed_dashboards_are_the_built_ones():
    for path, text in files().items():
        assert path.read_text() == text, "run: python -m deploy.grafana.build"


@pytest.mark.parametrize("board", BOARDS, ids=lambda board: board["uid"])
def test_every_panel_has_a_description_a_unit_and_the_provisioned_source(board):
    (source,) = read("grafana/provisioning/datasources/prometheus.yml")["datasources"]
    assert [variable["name"] for variable in board["templating"]["list"]] == ["topic", "model", "partition"]
    for panel in (panel for panel in board["panels"] if panel["type"] != "row"):
        assert panel["description"]
        assert panel["fieldConfig"]["defaults"]["unit"]
        assert panel["datasource"] == {"type": source["type"], "uid": source["uid"]}


def test_promtool_accepts_the_configuration_and_the_alerts_behave():
    promtool("check", "config", "deploy/prometheus/prometheus.yml")
    promtool("test", "rules", "deploy/prometheus/alerts.test.yml")


def test_compose_accepts_the_file():
    succeeds(need("docker-compose", "apt-get install docker-compose"), "config", "--quiet")


def test_images_are_pinned_ports_stay_on_loopback_and_no_password_is_set():
    base = re.search(r"^FROM (.*)", (ROOT / "deploy/Dockerfile").read_text(), re.MULTILINE)[1]
    for service in SERVICES.values():
        assert re.search(r":v?\d+\.\d+\.\d+", service.get("image", base))
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))
        assert ("healthcheck" in service) == ("ports" in service)
        assert "PASSWORD" not in str(service)
    assert SERVICES["grafana"]["environment"]["GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION"] == "true"


def test_a_replay_that_cannot_download_gives_up_and_takes_no_other_service_with_it():
    replays = {name for name in SERVICES if name.startswith("replay")}
    assert {SERVICES[name]["restart"] for name in replays} == {"on-failure:3"}
    assert not any(replays & set(service.get("depends_on", ())) for service in SERVICES.values())


def test_the_image_and_make_install_have_the_fast_kafka_client():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert "fast" in re.findall(r"\w+", extras["test"][0])
    assert "ARG EXTRAS=fast\n" in (ROOT / "deploy/Dockerfile").read_text()


def test_prometheus_scrapes_every_worker_and_grafana_finds_its_files():
    (job,) = read("prometheus/prometheus.yml")["scrape_configs"]
    workers = {name: each["command"] for name, each in SERVICES.items() if name.startswith("worker")}
    assert job["static_configs"][0]["targets"] == [
        f"{name}:{line.split()[-1]}" for name, line in workers.items()
    ]
    grafana = SERVICES["grafana"]
    mounted = {volume.split(":")[1]: ROOT / volume.split(":")[0] for volume in grafana["volumes"]}
    (provider,) = read("grafana/provisioning/dashboards/idestream.yml")["providers"]
    home = Path(grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])
    assert provider["options"]["path"] == str(home.parent)
    assert (mounted[str(home.parent)] / home.name).is_file()


def test_alerts_and_docs_name_the_metrics_that_are_exported():
    exported = {*HELP, *(f"{name}_seconds" for name in DURATIONS)}
    assert (
        set(re.findall(r"idestream_(\w+)", (ROOT / "deploy/prometheus/alerts.yml").read_text())) <= exported
    )
    assert exported <= set(re.findall(r"`(\w+)`", (ROOT / "docs/dashboards.md").read_text()))
