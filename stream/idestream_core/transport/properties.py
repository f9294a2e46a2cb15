"""Client properties, spelt as for the Java client, librdkafka or kafka-python, under librdkafka's names.

No message here quotes a value, since any of them may be a secret.
"""

import re
from collections.abc import Mapping
from pathlib import Path

from idestream_core.errors import SettingError

ENVIRONMENT_PREFIX = "IDESTREAM_KAFKA_"
REGISTRY_PREFIX = "schema.registry."
REGISTRY_URL, REGISTRY_LOGIN = f"{REGISTRY_PREFIX}url", f"{REGISTRY_PREFIX}login"

_ALIASES = {
    "sasl.mechanisms": "sasl.mechanism",
    "sasl.plain.username": "sasl.username",
    "sasl.plain.password": "sasl.password",
    "ssl.cafile": "ssl.ca.location",
    "ssl.truststore.location": "ssl.ca.location",
    "ssl.certfile": "ssl.certificate.location",
    "ssl.keyfile": "ssl.key.location",
    "ssl.password": "ssl.key.password",
    "compression.codec": "compression.type",
    "basic.auth.user.info": REGISTRY_LOGIN,
    "schema.registry.basic.auth.user.info": REGISTRY_LOGIN,
}
_JAAS_OPTIONS = {
    "username": "sasl.username",
    "password": "sasl.password",
    "clientId": "sasl.oauthbearer.client.id",
    "clientSecret": "sasl.oauthbearer.client.secret",
    "scope": "sasl.oauthbearer.scope",
    "principal": "sasl.kerberos.principal",
    "keyTab": "sasl.kerberos.keytab",
    "serviceName": "sasl.kerberos.service.name",
    "awsProfileName": "aws.profile",
    "awsRoleArn": "aws.role.arn",
}
# Vendors' files carry these. The command's own options decide, or they name Java's classes.
_UNUSED = re.compile(
    r"bootstrap\.servers|group\.id|auto\.offset\.reset|(key|value)\.(de)?serializer"
    r"|sasl\.(client|login)\.callback\.handler\.class|(schema\.registry\.)?basic\.auth\.credentials\.source"
)
# By name, the values that are allowed. Those with none, or with one that we set anyway, guard exactly-once.
_GUARDS = {
    "acks": "all|-1",
    "request.required.acks": "all|-1",
    "enable.idempotence": "true",
    "enable.auto.commit": "false",
    "isolation.level": "read_committed",
    "group.protocol": "classic",
    **dict.fromkeys(
        (
            "transactional.id",
            "group.instance.id",
            "partition.assignment.strategy",
            "enable.partition.eof",
            "delivery.report.only.error",
            "allow.auto.create.topics",
            "metadata.broker.list",
        ),
        "(?!)",
    ),
}
_VALUES = {
    "security.protocol": "PLAINTEXT|SSL|SASL_PLAINTEXT|SASL_SSL",
    "compression.type": "none|gzip|snappy|lz4|zstd",
    "client.dns.lookup": "use_all_dns_ips|resolve_canonical_bootstrap_servers_only",
}
_JAAS_OPTION = re.compile(r"""(\w+)\s*=\s*(["'])(.*?)(?<!\\)\2""")
_LINE = re.compile(r"\s*([\w.-]+)\s*[=:]\s*(.*?)\s*")


def load_properties(path: Path | None, environment: Mapping[str, str]) -> dict[str, str]:
    """Variables overrule the file. The client library refuses a name that it does not know.

    >>> load_properties(None, {"IDESTREAM_KAFKA_SESSION_TIMEOUT_MS": "45000"})
    {'session.timeout.ms': '45000'}
    """
    given = _read(path) if path else []
    given += [
        (name.removeprefix(ENVIRONMENT_PREFIX), value)
        for name, value in environment.items()
        if name.startswith(ENVIRONMENT_PREFIX)
    ]
    properties: dict[str, str] = {}
    for written, value in given:
        name = re.sub(r"[_-]", ".", written.lower())
        for field, text in _translate(_ALIASES.get(name, name), value).items():
            allowed = r"\d+" if field.endswith((".ms", ".bytes", ".size")) else _VALUES.get(field, "(?s).*")
            if not re.fullmatch(_GUARDS.get(field, allowed), text):
                raise SettingError(f"the client property {written} has a value that is not supported")
            if field not in _GUARDS:
                properties[field] = text
    if "sasl.oauthbearer.token.endpoint.url" in properties:
        properties.setdefault("sasl.oauthbearer.method", "oidc")
    _check_login(properties)
    return properties


def _read(path: Path) -> list[tuple[str, str]]:
    try:
        text = re.sub(r"\\\n\s*", "", path.read_text(encoding="utf-8-sig"))  # lines may be continued
    except UnicodeDecodeError:
        raise SettingError(f"{path} is not UTF-8 text") from None
    pairs = []
    for number, line in enumerate(text.splitlines(), 1):
        if line.strip() and not line.lstrip().startswith(("#", "!")):
            if not (found := _LINE.fullmatch(line)):
                raise SettingError(f"{path}, line {number}: expected NAME=VALUE")
            pairs.append((found[1], found[2]))
    return pairs


def _translate(name: str, value: str) -> dict[str, str]:
    match name:
        case _ if _UNUSED.fullmatch(name):
            return {}
        case "sasl.jaas.config":
            return _from_jaas(value)
        case "ssl.endpoint.identification.algorithm" | "ssl.check.hostname":
            is_off = value.lower() in ("", "none", "false", "0")
            return {"ssl.endpoint.identification.algorithm": "none" if is_off else "https"}
        case "ssl.truststore.type" | "ssl.keystore.type" if value.upper() == "PEM":
            return {}
        case (
            "ssl.truststore.type" | "ssl.keystore.type" | "ssl.truststore.password" | "ssl.keystore.password"
        ):
            raise SettingError(f"{name}: JKS and PKCS12 stores are not supported; export them as PEM files")
        case "ssl.keystore.location":
            return {"ssl.certificate.location": value}
        case "security.protocol" | "sasl.mechanism":
            return {name: value.upper()}
        case _ if name.startswith(REGISTRY_PREFIX) and name not in (REGISTRY_URL, REGISTRY_LOGIN):
            raise SettingError(
                f"the client property {name} is not supported; the registry takes a URL and a login"
            )
        case _:
            return {name: value}


def _from_jaas(text: str) -> dict[str, str]:
    """
    >>> _from_jaas("OAuthBearerLoginModule required clientId='a' extension_logicalCluster='lkc-1';")
    {'sasl.oauthbearer.client.id': 'a', 'sasl.oauthbearer.extensions': 'logicalCluster=lkc-1'}
    """
    options = {name: value for name, _, value in _JAAS_OPTION.findall(text)}
    found = {_JAAS_OPTIONS[name]: value for name, value in options.items() if name in _JAAS_OPTIONS}
    extensions = [
        f"{name.removeprefix('extension_')}={value}"
        for name, value in options.items()
        if name.startswith("extension_")
    ]
    return found | ({"sasl.oauthbearer.extensions": ",".join(extensions)} if extensions else {})


def _check_login(properties: Mapping[str, str]) -> None:
    protocol = properties.get("security.protocol", "PLAINTEXT")
    for layer in ("sasl", "ssl"):
        # Otherwise records would travel in the clear while the user believes them protected.
        if layer.upper() not in protocol and any(name.startswith(layer) for name in properties):
            raise SettingError(f"{layer}.* properties are set, but security.protocol is {protocol}")
    needs_password = properties.get("sasl.mechanism", "PLAIN").startswith(("PLAIN", "SCRAM"))
    if (
        "SASL" in protocol
        and needs_password
        and not {"sasl.mechanism", "sasl.username", "sasl.password"} <= properties.keys()
    ):
        raise SettingError(f"{protocol} needs sasl.mechanism, sasl.username and sasl.password")
