"""Messages in Schema Registry framing: the registry names the format, and fastavro reads Avro."""

from __future__ import annotations

import base64
import io
import json
import uuid
from collections.abc import Callable
from functools import lru_cache, partial
from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urlsplit

import msgspec

from idestream_core.data.batch import Fault
from idestream_core.data.records import MAX_RECORD_BYTES, TOO_DEEP, TOO_LARGE
from idestream_core.errors import SettingError, UserError

SCHEMA_HEADER = "__value_schema_id"  # where newer serializers can put the schema's id
PREFIX_BYTES = 5  # a zero, and the id
_TIMEOUT = 5  # seconds; well under a consumer's poll interval, so that waiting costs no partition
_KEPT_SCHEMAS = 1024  # a topic has a handful
_NO_SUCH_SCHEMA = 40403  # the registry's error code
_MAX_RECURSIVE_BYTES = 2000  # each byte can nest a recursive record once more, and fastavro has no limit


class RegistryUnavailable(Exception):
    """The registry did not answer. Nothing is wrong with the messages: try them again later."""


class UnknownSchema(Exception):
    """The registry has no such schema, so the message only looks framed."""


class Schema(NamedTuple):
    kind: str  # "AVRO", "JSON" or "PROTOBUF"
    read: Callable[[bytes], object] | None = None  # for Avro: the record, or a Fault


class _Reference(msgspec.Struct):
    subject: str
    version: int


class _Answer(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str = "AVRO"
    references: list[_Reference] | None = None


class SchemaRegistry:
    """`login` is "user:password". It may also be part of the address; no message shows it."""

    def __init__(self, url: str, login: str | None = None) -> None:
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
        self.schema = lru_cache(_KEPT_SCHEMAS)(self._fetch)

    def _fetch(self, schema_id: bytes) -> Schema:
        """The schema for a message's prefix or header: a zero and a number, or a one and a GUID."""
        if schema_id[:1] == b"\1" and len(schema_id) >= 17:
            path = f"/schemas/guids/{uuid.UUID(bytes=schema_id[1:17])}"
        else:
            number = int.from_bytes(schema_id[1:PREFIX_BYTES], signed=True)
            if number <= 0:
                raise UnknownSchema
            path = f"/schemas/ids/{number}"
        answer = self._get(path)
        if answer.schema_type != "AVRO":
            return Schema(answer.schema_type)
        import fastavro

        named: dict[str, Any] = {}
        try:
            for text in self._with_references(answer, set()):
                parsed = fastavro.parse_schema(json.loads(text), named)
        except (ValueError, fastavro.schema.SchemaParseException) as error:
            raise UserError(f"the Avro schema at {self.url}{path} cannot be read: {error}") from error
        limit = _MAX_RECURSIVE_BYTES if _recurs(parsed, named, ()) else MAX_RECORD_BYTES
        return Schema("AVRO", partial(_read_avro, fastavro.schemaless_reader, parsed, limit))

    def _with_references(self, answer: _Answer, seen: set[str]) -> list[str]:
        """The schema's text, after those of the schemas that it refers to."""
        texts = []
        for reference in answer.references or ():
            path = f"/subjects/{quote(reference.subject, safe='')}/versions/{reference.version}?deleted=true"
            if path not in seen:
                seen.add(path)
                texts += self._with_references(self._get(path), seen)
        return [*texts, answer.schema]

    def _get(self, path: str) -> _Answer:
        from http.client import HTTPException
        from urllib.error import HTTPError
        from urllib.request import Request, urlopen

        request = Request(self.url + path, headers={"Accept": "application/vnd.schemaregistry.v1+json"})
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
        if status == HTTPStatus.NOT_FOUND and str(_NO_SUCH_SCHEMA).encode() in body:
            return UnknownSchema()
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            return UserError(
                f"the schema registry at {self.url} refuses the login; check --schema-registry-login"
            )
        return RegistryUnavailable(f"the schema registry at {self.url} answers with HTTP {status}")


def _recurs(schema: Any, named: dict[str, Any], within: tuple[str, ...]) -> bool:
    """Whether a record of this schema can hold another of its own type."""
    if isinstance(schema, str):
        return schema in within or (schema in named and _recurs(named[schema], named, within))
    if isinstance(schema, list):
        return any(_recurs(option, named, within) for option in schema)
    if "fields" in schema:
        return any(_recurs(field["type"], named, (*within, schema["name"])) for field in schema["fields"])
    return any(_recurs(schema[part], named, within) for part in ("items", "values") if part in schema)


def _read_avro(read: Callable[..., object], schema: Any, limit: int, data: bytes) -> object:
    if len(data) > limit:
        return TOO_LARGE._replace(
            detail=f"the record is larger than the {limit:,} bytes allowed for its schema"
        )
    source = io.BytesIO(data)
    try:
        record = read(source, schema)
        if source.tell() == len(data):
            return record
    except RecursionError:
        return TOO_DEEP
    except (EOFError, ValueError, LookupError, ArithmeticError, MemoryError):
        pass
    return Fault("bad_avro", "the message does not fit the Avro schema that it names")
