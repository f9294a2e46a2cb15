"""Schemas from a Schema Registry, which also says what format a message has."""

from __future__ import annotations

import base64
import re
import uuid
from collections.abc import Iterator, Sequence
from functools import lru_cache
from http import HTTPStatus
from typing import Protocol
from urllib.parse import quote, unquote, urlencode, urlsplit

import msgspec

from idestream_core.arrays import Ints
from idestream_core.data.batch import Batch
from idestream_core.data.records import MAX_RECORD_BYTES
from idestream_core.errors import SettingError, UserError
from idestream_core.transport.scanning.json import read_json
from idestream_core.transport.wire import Format

SCHEMA_HEADER = "__value_schema_id"  # where newer serializers can put the schema's id
PREFIX_BYTES = 5  # a zero, and the id
_TIMEOUT = 5  # seconds; well under a consumer's poll interval, so that waiting costs no partition
_KEPT_SCHEMAS = 1024  # a topic has a handful
_NOT_THERE = (b"40401", b"40403")  # the registry's error codes for a subject and for a schema
_SERIALIZED = {"format": "serialized"}  # Protobuf as a descriptor, which needs no compiler


class RegistryUnavailable(Exception):
    """The registry did not answer. Nothing is wrong with the messages: try them again later."""


class UnknownSchema(Exception):
    """The registry has no such schema, so the message only looks framed."""


class Schema(Protocol):
    format: Format

    def batches(
        self, schema_id: bytes, start: int, values: Sequence[bytes], offsets: Ints, /
    ) -> Iterator[Batch]:
        """Each record begins `start` bytes into its value."""


class _JsonSchema:
    """Its records are not checked against it."""

    format: Format = "json-schema"

    def batches(
        self, _schema_id: bytes, start: int, values: Sequence[bytes], offsets: Ints
    ) -> Iterator[Batch]:
        return read_json([value[start:] for value in values], offsets)


class _Reference(msgspec.Struct):
    name: str
    subject: str
    version: int


class _Answer(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str = "AVRO"
    subject: str = ""
    references: list[_Reference] | None = None


class SchemaRegistry:
    """`login` is "user:password". It may also be part of the address; no message shows it."""

    def __init__(self, url: str, login: str | None = None, topic: str | None = None) -> None:
        scheme, _, rest = url.partition("://")
        in_url, _, place = rest.rpartition("@")
        self.url = f"{scheme}://{place.rstrip('/')}"
        try:
            parts = urlsplit(self.url)
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid:
            raise SettingError("--schema-registry must be one address, such as https://registry.example:8081")
        self._login = login or unquote(in_url)
        self._subject = {"subject": f"{topic}-value"} if topic else {}
        self.schema = lru_cache(_KEPT_SCHEMAS)(self._fetch)

    def _fetch(self, schema_id: bytes) -> Schema | None:
        """The schema for a message's prefix or header: a zero and a number, or a one and a GUID.

        None if it is of a kind that is not read.
        """
        if schema_id[:1] == b"\1" and len(schema_id) >= 17:
            path = f"/schemas/guids/{uuid.UUID(bytes=schema_id[1:17])}"
        else:
            number = int.from_bytes(schema_id[1:PREFIX_BYTES], signed=True)
            if number <= 0:
                raise UnknownSchema
            path = f"/schemas/ids/{number}"
        try:  # each context has its own ids, and the subject finds ours
            answer = self._get(path, query := self._subject)
        except UnknownSchema:
            answer = self._get(path, query := {})  # a subject may be named after its record, not its topic
        try:
            return self._parse(answer, path, query)
        except ValueError as error:
            raise UserError(f"the schema at {self.url}{path} cannot be read: {error}") from error

    def _parse(self, answer: _Answer, path: str, query: dict[str, str]) -> Schema | None:
        if answer.schema_type == "AVRO":
            from idestream_core.transport.avro import AvroSchema

            return AvroSchema([text for _, text in self._with_references("", answer, {}, set())])
        if answer.schema_type == "PROTOBUF":
            from idestream_core.transport.protobuf import ProtobufSchema

            answer = self._get(path, query | _SERIALIZED)
            return ProtobufSchema(self._with_references("<value>.proto", answer, _SERIALIZED, set()))
        return _JsonSchema() if answer.schema_type == "JSON" else None

    def _with_references(
        self, name: str, answer: _Answer, query: dict[str, str], seen: set[str]
    ) -> list[tuple[str, str]]:
        """The schema's name and text, after those of the schemas that it refers to."""
        found = []
        context = re.match(r":\.[^:]*:", answer.subject)  # a reference without one is in its schema's
        for reference in answer.references or ():
            subject = (context[0] if context and reference.subject[:2] != ":." else "") + reference.subject
            path = f"/subjects/{quote(subject, safe='')}/versions/{reference.version}"
            if path not in seen:
                seen.add(path)
                referred = self._get(path, query | {"deleted": "true"})
                found += self._with_references(reference.name, referred, query, seen)
        return [*found, (name, answer.schema)]

    def _get(self, path: str, query: dict[str, str]) -> _Answer:
        from http.client import HTTPException
        from urllib.error import HTTPError
        from urllib.request import Request, urlopen

        url = f"{self.url}{path}?{urlencode(query)}".rstrip("?")
        request = Request(url, headers={"Accept": "application/vnd.schemaregistry.v1+json"})
        if self._login:
            request.add_unredirected_header(
                "Authorization", f"Basic {base64.b64encode(self._login.encode()).decode()}"
            )
        try:
            try:
                with urlopen(request, timeout=_TIMEOUT) as response:
                    return msgspec.json.decode(response.read(MAX_RECORD_BYTES), type=_Answer)
            except HTTPError as refusal:
                with refusal:
                    raise self._explain(refusal.code, refusal.read(MAX_RECORD_BYTES)) from None
        except (OSError, HTTPException, msgspec.DecodeError) as error:
            reason = getattr(error, "reason", error)
            raise RegistryUnavailable(
                f"the schema registry at {self.url} does not answer: {reason}"
            ) from error

    def _explain(self, status: int, body: bytes) -> Exception:
        if status == HTTPStatus.NOT_FOUND and any(code in body for code in _NOT_THERE):
            return UnknownSchema()
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            return UserError(
                f"the schema registry at {self.url} refuses the login; check --schema-registry-login"
            )
        return RegistryUnavailable(f"the schema registry at {self.url} answers with HTTP {status}")
