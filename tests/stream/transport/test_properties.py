import base64
import time
from urllib.parse import parse_qsl, urlsplit

import pytest

from idestream_core.errors import SettingError
from idestream_core.transport.client import Connection
from idestream_core.transport.clients.aws import iam_tokens
from idestream_core.transport.properties import load_properties
from tests.broker.fixtures import both_clients

LOGIN = {
    "security.protocol": "SASL_SSL",
    "sasl.mechanism": "PLAIN",
    "sasl.username": "ada",
    "sasl.password": "s3=cr#et",
}


@pytest.fixture
def load(tmp_path):
    def load(text, **variables):
        (tmp_path / "client.properties").write_bytes(text.encode())
        return load_properties(tmp_path / "client.properties", variables)

    return load


@pytest.mark.parametrize(
    "text",
    [
        "security.protocol=sasl_ssl\nsasl.mechanisms=PLAIN\nsasl.username=ada\nsasl.password=s3=cr#et\n",
        "security_protocol = SASL_SSL\nsasl_mechanism = PLAIN\n"
        "sasl_plain_username = ada\nsasl_plain_password = s3=cr#et",
        "\ufeff# a vendor's file\r\nbootstrap.servers=elsewhere:9092\r\n\r\nsecurity.protocol: SASL_SSL\r\n"
        "sasl.mechanism=PLAIN\r\nsasl.jaas.config=PlainLoginModule required \\\r\n"
        "    username='ada' \\\r\n    password=\"s3=cr#et\";\r\n",
    ],
    ids=["librdkafka", "kafka-python", "java"],
)
def test_each_clients_spelling_gives_the_same_login(load, text):
    assert load(text) == LOGIN


def test_variables_overrule_the_file(load):
    assert load("client.id=file", IDESTREAM_KAFKA_CLIENT_ID="variable") == {"client.id": "variable"}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("hunter2", "line 1"),
        ("session.timeout.ms=hunter2", "session.timeout.ms has a value"),
        ("acks=1", "acks has a value"),
        ("enable.auto.commit=true", "not supported"),
        ("isolation.level=read_uncommitted", "not supported"),
        ("transactional.id=hunter2", "not supported"),
        ("ssl.truststore.password=hunter2", "PEM"),
        ("sasl.password=hunter2", "security.protocol is PLAINTEXT"),
        ("ssl.ca.location=ca.pem", "security.protocol is PLAINTEXT"),
        ("security.protocol=SASL_SSL\nsasl.password=hunter2", "needs sasl.mechanism"),
    ],
)
def test_a_bad_property_is_named_without_its_value(load, text, words):
    with pytest.raises(SettingError, match=words) as refused:
        load(text)
    assert "hunter2" not in str(refused.value)


@both_clients
@pytest.mark.parametrize("text", ["client.idd=hunter2", "socket.keepalive.enable=hunter2"])
def test_what_the_library_does_not_take_is_named_without_its_value(load, library, text):
    with pytest.raises(SettingError, match=rf"{text.partition('=')[0]} .*not supported") as refused:
        Connection("127.0.0.1:9", load(text), library).clients.admin()
    assert "hunter2" not in str(refused.value)


def test_a_vendors_file_may_hold_the_registrys_settings(load):
    text = """bootstrap.servers=pkc.example:9092
    acks=all
    key.serializer=org.apache.kafka.common.serialization.StringSerializer
    schema.registry.url=https://psrc.example
    basic.auth.credentials.source=USER_INFO
    basic.auth.user.info=key:secret"""
    assert load(text) == {
        "schema.registry.url": "https://psrc.example",
        "schema.registry.login": "key:secret",
    }


def test_a_java_clients_kerberos_login_gets_librdkafkas_names(load):
    jaas = 'Krb5LoginModule required useKeyTab=true keyTab="/k.keytab" principal="ada@PLANT";'
    found = load(f"security.protocol=SASL_SSL\nsasl.mechanism=GSSAPI\nsasl.jaas.config={jaas}")
    assert (found["sasl.kerberos.keytab"], found["sasl.kerberos.principal"]) == ("/k.keytab", "ada@PLANT")
    with pytest.raises(SettingError, match="lacks Kerberos"):  # the wheel is built without it
        Connection("127.0.0.1:9", found, "confluent").clients.admin()


def test_aws_iam_signs_for_the_region_of_the_brokers(load, monkeypatch, tmp_path):
    """Signing is local, and nothing connects."""
    made_up = {"ACCESS_KEY_ID": "MADEUP", "SECRET_ACCESS_KEY": "made-up", "EC2_METADATA_DISABLED": "true"}
    for name, value in (
        made_up | dict.fromkeys(["CONFIG_FILE", "SHARED_CREDENTIALS_FILE"], tmp_path / "no")
    ).items():
        monkeypatch.setenv(f"AWS_{name}", str(value))
    properties = load(
        "security.protocol=SASL_SSL\nsasl.mechanism=AWS_MSK_IAM\nsasl.jaas.config=IAMLoginModule required;"
    )

    token, expiry = iam_tokens("b-1.plant.c2.kafka.eu-west-1.amazonaws.com:9098", properties)()

    query = dict(parse_qsl(urlsplit(base64.urlsafe_b64decode(token + "==").decode()).query))
    assert query["Action"] == "kafka-cluster:Connect"
    assert query["X-Amz-Credential"].startswith("MADEUP/")
    assert "/eu-west-1/kafka-cluster/" in query["X-Amz-Credential"]
    assert 0 < expiry - time.time() <= 900


def test_a_connection_does_not_print_its_secrets():
    assert "s3=" not in repr(Connection("localhost:9092", LOGIN))


@pytest.mark.parametrize("servers", ["", "host:port", "host:99999", "kafka://host:9092", "a:1,"])
def test_a_malformed_address_is_refused(servers):
    with pytest.raises(SettingError, match="HOST:PORT"):
        Connection(servers)
