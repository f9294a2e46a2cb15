"""The Kubernetes example: its schema, and its worker's command line on a real broker."""

import copy
import re
from urllib.error import HTTPError
from urllib.request import urlopen

import kubernetes_validate
import pytest
import yaml

from tests.broker.messages import wait_until
from tests.deploy.test_files import ROOT

DEPLOYMENT, SERVICE = yaml.safe_load_all((ROOT / "deploy/kubernetes/worker.yaml").read_text())
POD = DEPLOYMENT["spec"]["template"]
(WORKER,) = POD["spec"]["containers"]
OPTIONS = dict(argument.split("=") for argument in WORKER["args"][1:])
PROBES = [WORKER[f"{kind}Probe"]["httpGet"] for kind in ("startup", "liveness", "readiness")]


@pytest.mark.parametrize("version", ["1.31", "1.35"])
def test_the_strict_schema_accepts_the_example_and_refuses_a_misspelt_field(version):
    for resource in (DEPLOYMENT, SERVICE):
        kubernetes_validate.validate(resource, version, strict=True)
    misspelt = copy.deepcopy(DEPLOYMENT)
    misspelt["spec"]["template"]["spec"]["containers"][0]["readynessProbe"] = {}
    with pytest.raises(kubernetes_validate.ValidationError, match="readynessProbe"):
        kubernetes_validate.validate(misspelt, version, strict=True)


def test_the_probes_the_service_and_prometheus_use_the_metrics_port_only():
    port = OPTIONS["--metrics-port"]
    assert WORKER["ports"] == [{"name": "metrics", "containerPort": int(port)}]
    assert {probe["port"] for probe in PROBES} == {"metrics"}
    assert [each["targetPort"] for each in SERVICE["spec"]["ports"]] == ["metrics"]
    assert POD["metadata"]["annotations"]["prometheus.io/port"] == port
    assert "--host" not in OPTIONS
    assert SERVICE["spec"]["selector"] == POD["metadata"]["labels"]


def status(url):
    try:
        with urlopen(url, timeout=60) as reply:
            return reply.status
    except HTTPError as error:
        error.close()
        return error.code


@pytest.mark.kafka
def test_the_worker_answers_probes_on_its_metrics_port_and_keeps_the_page_off_it(site):
    site.create()
    site.feed(500)
    own = {"--port": "0", "--metrics-port": "0", "--metrics-host": "127.0.0.1"}
    assert OPTIONS.keys() == {"--bootstrap-servers", "--topic", "--group", *own}
    worker = site.spawn(*(f"{option}={value}" for option, value in own.items()))
    worker.wait_ready()
    page, metrics = (
        wait_until(lambda label=label: re.search(rf"{label}: (http://[\d.:]+)", worker.log))[1]
        for label in ("Live page", "Metrics")
    )
    for path in ("/metrics", *(probe["path"] for probe in PROBES)):
        assert status(metrics + path) == 200
    for path in ("/", "/sheet", "/api/clusters", "/api/changes"):
        assert (status(page + path), status(metrics + path)) == (200, 404)
    worker.stop()
