"""TLS, logins and ACLs, on a broker with its authorizer on."""

import time

import pytest
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
)

from idestream_core.transport.clients import aws, interface
from idestream_core.transport.topics import COMPACTED
from tests.broker.fixtures import both_clients, need_programs
from tests.broker.messages import create, raw_admin, read_all, wait_until
from tests.broker.node import PROGRAMS
from tests.broker.secured import CERTIFIED_USER, KEY_PASSWORD, PASSWORD, PLAIN_USER, SCRAM_USER, SecuredBroker
from tests.broker.tokens import CLIENT_ID, CLIENT_SECRET, token_endpoint, unsigned_token

pytestmark = pytest.mark.kafka

OUTPUTS = ["{group}.assignments", "{group}.events", "{group}.rejects", "{group}.checkpoints"]
LEAST_ACLS = [  # as docs/managed-kafka.md lists them
    ("Read", "topic", "{topic}"),
    ("DescribeConfigs", "topic", "{topic}"),
    ("Read", "group", "{group}"),
    *((operation, "topic", name) for name in OUTPUTS for operation in ("Write", "DescribeConfigs")),
    ("Read", "topic", "{group}.checkpoints"),
    ("Write", "transactional ids with the prefix", "{group}.{topic}."),
]
CREATE = [("Create", "topic", name) for name in OUTPUTS]


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    need_programs(PROGRAMS | {"openssl": "openssl"})
    with SecuredBroker(tmp_path_factory.mktemp("keys")) as node:
        yield node


@pytest.fixture
def site(site_at, secured):
    with site_at(secured.address) as site:
        site.feed(250)
        yield site


def named(site, rule):
    return (*rule[:2], rule[2].format(topic=site.topic, group=site.group))


def change_acls(site, user, rules, granted=True):
    acls = []
    for operation, resource, name in (named(site, rule) for rule in rules):
        pattern = (
            ResourcePattern(ResourceType.TRANSACTIONAL_ID, name, ACLResourcePatternType.PREFIXED)
            if "prefix" in resource
            else ResourcePattern(ResourceType[resource.upper()], name)
        )
        allowed = ACLOperation[operation.replace("Configs", "_Configs").upper()]
        acls.append(ACL(f"User:{user}", "*", allowed, ACLPermissionType.ALLOW, pattern))
    with raw_admin(site.connection) as admin:
        admin.create_acls(acls) if granted else admin.delete_acls(acls)
        wait_until(lambda: bool(admin.describe_acls(acls[-1])[0]) == granted)


@pytest.fixture
def login(secured, tmp_path, library):
    """The options that lead a worker to a secured port."""

    def options(protocol, *lines):
        path = tmp_path / "client.properties"
        path.write_text("\n".join([f"security.protocol={protocol}", *lines]))
        return [
            "--bootstrap-servers",
            secured.addresses[protocol],
            "--client-properties",
            str(path),
            "--client",
            library,
        ]

    return options


@pytest.fixture
def trust(secured):
    return f"ssl.ca.location={secured.keys}/ca.crt"


@pytest.fixture
def plain(login, trust):
    jaas = f'sasl.jaas.config=PlainLoginModule required \\\n  username="{PLAIN_USER}" password="{PASSWORD}";'
    return login("SASL_SSL", trust, "sasl.mechanism=PLAIN", jaas)


@both_clients
@pytest.mark.parametrize("mechanism", ["SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_scram_with_the_password_from_the_environment(site, login, trust, monkeypatch, mechanism):
    change_acls(site, SCRAM_USER, LEAST_ACLS + CREATE)
    monkeypatch.setenv("IDESTREAM_KAFKA_SASL_PASSWORD", PASSWORD)

    site.drain(*login("SASL_SSL", trust, f"sasl.mechanism={mechanism}", f"sasl.username={SCRAM_USER}"))

    assert len(site.output("assignments")) == 250


@both_clients
def test_mutual_tls_with_an_encrypted_key(site, secured, login, trust):
    change_acls(site, CERTIFIED_USER, LEAST_ACLS + CREATE)
    files = [
        f"ssl.certificate.location={secured.keys}/{CERTIFIED_USER}.crt",
        f"ssl.key.location={secured.keys}/{CERTIFIED_USER}.key",
    ]

    assert "cannot load the PEM file" in site.consume(*login("SSL", trust, *files)).err
    site.drain(*login("SSL", trust, *files, f"ssl.key.password={KEY_PASSWORD}"))

    assert len(site.output("assignments")) == 250


def test_oauth_from_a_java_clients_file_and_tokens_that_are_renewed(site, login, trust, monkeypatch):
    change_acls(site, CLIENT_ID, LEAST_ACLS + CREATE)

    def oauth(secret):
        return login(
            "SASL_SSL",
            trust,
            "sasl.mechanism=OAUTHBEARER",
            f"sasl.oauthbearer.token.endpoint.url={endpoint.url}",
            "sasl.login.callback.handler.class=org.apache.kafka.OAuthBearerLoginCallbackHandler",
            f"sasl.jaas.config=LoginModule required clientId='{CLIENT_ID}' clientSecret='{secret}';",
        )

    with token_endpoint(lifetime=4) as endpoint:
        worker = site.spawn(*oauth(CLIENT_SECRET), "--client", "confluent")
        wait_until(lambda: site.offsets() == {0: 250})
        first_tokens = endpoint.issued
        wait_until(lambda: endpoint.issued > 2 * first_tokens)
        site.feed(250)
        wait_until(lambda: site.offsets() == {0: 500})
        worker.stop()
        assert "waiting to try again" not in worker.log

        monkeypatch.setattr(interface, "CONNECT_SECONDS", 1.5)
        [line] = site.consume(*oauth("tr0ub4dor"), "--client", "confluent").err.splitlines()
        assert "token" in line
        assert "tr0ub4dor" not in line
        assert "--client confluent" in site.consume(*oauth(CLIENT_SECRET), "--client", "kafka-python").err


@both_clients
def test_an_aws_token_reaches_the_broker_as_oauth(site, login, trust, monkeypatch):
    """Only MSK can check AWS's signature, so the broker gets a token of its own kind in that one's place."""
    change_acls(site, CLIENT_ID, LEAST_ACLS + CREATE)
    monkeypatch.setattr(aws, "iam_tokens", lambda *_: lambda: (unsigned_token(3600), time.time() + 3600))

    site.drain(*login("SASL_SSL", trust, "sasl.mechanism=AWS_MSK_IAM"))

    assert len(site.output("assignments")) == 250


def test_no_secret_reaches_a_log_a_page_or_a_topic(site, plain):
    change_acls(site, PLAIN_USER, LEAST_ACLS + CREATE)
    worker = site.spawn(*plain)
    wait_until(lambda: site.offsets() == {0: 250})
    pages = [worker.get(path) for path in ("", "metrics", "sheet")]
    worker.stop()

    assert [status for status, _ in pages] == [200] * 3
    assert PASSWORD not in worker.log + str(pages)
    for topic in OUTPUTS:
        assert PASSWORD not in str(read_all(site.connection, topic.format(group=site.group)))


@both_clients
def test_a_failed_login_or_handshake_is_named_in_one_line(site, login, trust, monkeypatch):
    wrong = ["sasl.mechanism=PLAIN", f"sasl.username={PLAIN_USER}", "sasl.password=tr0ub4dor"]
    [line] = site.consume(*login("SASL_SSL", trust, *wrong)).err.splitlines()
    assert "refused the login" in line
    assert "tr0ub4dor" not in line

    monkeypatch.setattr(interface, "CONNECT_SECONDS", 1.5)
    [line] = site.consume(*login("SASL_SSL", *wrong)).err.splitlines()
    assert "certificate verify failed" in line


@both_clients
def test_the_documented_acls_suffice_and_each_missing_one_is_named(site, plain):
    change_acls(site, PLAIN_USER, LEAST_ACLS)
    assert f"ACL Create on topic {site.group}.assignments" in site.consume(*plain).err
    for name in OUTPUTS:
        create(site.connection, name.format(group=site.group), 1, COMPACTED if "checkpoints" in name else {})

    for rule in LEAST_ACLS:
        change_acls(site, PLAIN_USER, [rule], granted=False)
        assert "ACL {} on {} {}".format(*named(site, rule)) in site.consume(*plain).err
        change_acls(site, PLAIN_USER, [rule])

    site.drain(*plain)
    assert len(site.output("assignments")) == 250
    assert site.reset(*plain).code == 0


@both_clients
def test_an_acl_that_is_withdrawn_stops_a_running_worker_with_its_name(site, plain):
    change_acls(site, PLAIN_USER, LEAST_ACLS + CREATE)
    worker = site.spawn(*plain)
    wait_until(lambda: site.offsets() == {0: 250})

    change_acls(site, PLAIN_USER, [("Write", "topic", "{group}.assignments")], granted=False)
    site.feed(250)

    assert worker.wait(120) == 1
    assert f"ACL Write on topic {site.group}.assignments" in worker.log.splitlines()[-1]
    assert site.offsets() == {0: 250}


@both_clients
def test_the_documented_acls_suffice_for_produce_a_dry_run_and_merge(site, plain, cli, tmp_path):
    site.drain()
    create(site.connection, f"{site.group}.clusters", 1, COMPACTED)
    (source := tmp_path / "in.jsonl").write_text('{"a": 1}\n')
    of_map = [(operation, "topic", "{group}.clusters") for operation in ("Read", "Write", "DescribeConfigs")]
    needs = {
        ("consume", "--dry-run", "--topic", site.topic): [("Read", "topic", "{topic}")],
        ("produce", source, "--topic", site.topic): [("Write", "topic", "{topic}")],
        ("merge", "--group", site.group, "--until-idle", 0.1): [
            ("Read", "topic", "{group}.checkpoints"),
            *of_map,
        ],
    }
    for command, rules in needs.items():
        assert "ACL {} on {} {}".format(*named(site, rules[0])) in cli(*command, *plain).err
        change_acls(site, PLAIN_USER, rules)
        assert cli(*command, *plain).code == 0
        change_acls(site, PLAIN_USER, rules, granted=False)
