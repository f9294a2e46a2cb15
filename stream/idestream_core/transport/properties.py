"""Client properties, spelt as for the Java client, librdkafka or kafka-python.

No message here quotes a value, since any of them may be a secret.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import msgspec

from idestream_core.errors import SettingError

ENVIRONMENT_PREFIX = "IDESTREAM_KAFKA_"


class Properties(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """What a user may set, under kafka-python's names. A field with one choice guards exactly-once."""

    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] | None = None
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] | None = None
    sasl_plain_username: str | None = None
    sasl_plain_password: str | None = None
    ssl_cafile: str | None = None
    ssl_certfile: str | None = None
    ssl_keyfile: str | None = None
    ssl_password: str | None = None
    ssl_check_hostname: bool | None = None
    client_id: str | None = None
    client_rack: str | None = None
    client_dns_lookup: Literal["use_all_dns_ips", "resolve_canonical_bootstrap_servers_only"] | None = None
    compression_type: Literal["none", "gzip", "snappy", "lz4", "zstd"] | None = None
    request_timeout_ms: int | None = None
    metadata_max_age_ms: int | None = None
    connections_max_idle_ms: int | None = None
    session_timeout_ms: int | None = None
    heartbeat_interval_ms: int | None = None
    max_poll_interval_ms: int | None = None
    transaction_timeout_ms: int | None = None
    max_request_size: int | None = None
    acks: Literal["all", "-1"] | None = None


_ALIASES = {
    "sasl_mechanisms": "sasl_mechanism",
    "sasl_username": "sasl_plain_username",
    "sasl_password": "sasl_plain_password",
    "ssl_ca_location": "ssl_cafile",
    "ssl_certificate_location": "ssl_certfile",
    "ssl_key_location": "ssl_keyfile",
    "ssl_key_password": "ssl_password",
    "ssl_truststore_location": "ssl_cafile",
    "ssl_keystore_location": "ssl_certfile",
}
_JAAS_OPTION = re.compile(r"""(username|password)\s*=\s*(["'])(.*?)(?<!\\)\2""")
_LINE = re.compile(r"\s*([\w.-]+)\s*[=:]\s*(.*?)\s*")


def load_properties(path: Path | None, environment: Mapping[str, str]) -> dict[str, Any]:
    """Keyword arguments for kafka-python's clients. Variables overrule the file.

    >>> load_properties(None, {"IDESTREAM_KAFKA_SESSION_TIMEOUT_MS": "45000"})
    {'session_timeout_ms': 45000}
    """
    given = _read(path) if path else []
    given += [
        (name.removeprefix(ENVIRONMENT_PREFIX), value)
        for name, value in environment.items()
        if name.startswith(ENVIRONMENT_PREFIX)
    ]
    properties: dict[str, Any] = {}
    for name, value in given:
        for field, text in _translate(name, value).items():
            try:
                properties |= msgspec.to_builtins(msgspec.convert({field: text}, Properties, strict=False))
            except msgspec.ValidationError:
                fault = "has a value that is" if field in Properties.__struct_fields__ else "is"
                raise SettingError(
                    f"the client property {name} {fault} not supported; docs/kafka.md lists those that are"
                ) from None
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


def _translate(name: str, value: str) -> dict[str, object]:
    match re.sub(r"[.-]", "_", name.lower()):
        case "bootstrap_servers":
            return {}  # vendors' files carry it; --bootstrap-servers decides
        case "sasl_jaas_config":
            return {f"sasl_plain_{key}": text for key, _, text in _JAAS_OPTION.findall(value)}
        case "ssl_endpoint_identification_algorithm":
            return {"ssl_check_hostname": value.lower() not in ("", "none")}
        case "ssl_truststore_type" | "ssl_keystore_type" if value.upper() == "PEM":
            return {}
        case (
            "ssl_truststore_type" | "ssl_keystore_type" | "ssl_truststore_password" | "ssl_keystore_password"
        ):
            raise SettingError(f"{name}: JKS and PKCS12 stores are not supported; export them as PEM files")
        case "security_protocol" | "sasl_mechanism" | "sasl_mechanisms" as field:
            return {_ALIASES.get(field, field): value.upper()}
        case field:
            return {_ALIASES.get(field, field): value}


def _check_login(properties: Mapping[str, Any]) -> None:
    protocol = properties.get("security_protocol", "PLAINTEXT")
    for layer in ("sasl", "ssl"):
        # Otherwise records would travel in the clear while the user believes them protected.
        if layer.upper() not in protocol and any(name.startswith(layer) for name in properties):
            raise SettingError(f"{layer}.* properties are set, but security.protocol is {protocol}")
    login = {"sasl_mechanism", "sasl_plain_username", "sasl_plain_password"}
    if "SASL" in protocol and not login <= properties.keys():
        raise SettingError(f"{protocol} needs sasl.mechanism, sasl.username and sasl.password")
