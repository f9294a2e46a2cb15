import pytest

from idestream_core.errors import SettingError
from idestream_core.transport.client import Connection
from idestream_core.transport.properties import load_properties

LOGIN = {
    "security_protocol": "SASL_SSL",
    "sasl_mechanism": "PLAIN",
    "sasl_plain_username": "ada",
    "sasl_plain_password": "s3=cr#et",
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
        "".join(f"{name} = {value}\n" for name, value in LOGIN.items()),
        "\ufeff# a vendor's file\r\nbootstrap.servers=elsewhere:9092\r\n\r\nsecurity.protocol: SASL_SSL\r\n"
        "sasl.mechanism=PLAIN\r\nsasl.jaas.config=PlainLoginModule required \\\r\n"
        "    username='ada' \\\r\n    password=\"s3=cr#et\";\r\n",
    ],
    ids=["librdkafka", "kafka-python", "java"],
)
def test_each_clients_spelling_gives_the_same_login(load, text):
    assert load(text) == LOGIN


def test_variables_overrule_the_file(load):
    assert load("client.id=file", IDESTREAM_KAFKA_CLIENT_ID="variable") == {"client_id": "variable"}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("sasl.pasword=hunter2", "sasl.pasword is not supported"),
        ("hunter2", "line 1"),
        ("session.timeout.ms=hunter2", "session.timeout.ms has a value"),
        ("acks=1", "acks has a value"),
        ("enable.auto.commit=true", "not supported"),
        ("sasl.mechanism=GSSAPI", "not supported"),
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


def test_a_connection_does_not_print_its_secrets():
    assert "s3=" not in repr(Connection("localhost:9092", LOGIN))


@pytest.mark.parametrize("servers", ["", "host:port", "host:99999", "kafka://host:9092", "a:1,"])
def test_a_malformed_address_is_refused(servers):
    with pytest.raises(SettingError, match="HOST:PORT"):
        Connection(servers)
