"""Avro records, read by their writer's schema. What reading does not need cannot refuse one."""

from __future__ import annotations

import io
import json
from collections.abc import Callable, Iterator, Sequence
from decimal import MAX_PREC, Context, Decimal
from typing import Any

import fastavro
from fastavro.read import LOGICAL_READERS

from idestream_core.arrays import Ints
from idestream_core.data.batch import Batch, Fault
from idestream_core.data.records import MAX_RECORD_BYTES, TOO_DEEP, TOO_LARGE, object_batches
from idestream_core.transport.scanning.avro import scan_avro
from idestream_core.transport.wire import Format

_MAX_RECURSIVE_BYTES = 2000  # each byte can nest a recursive record once more, and fastavro has no limit
_LENIENT = "lenient-"  # before a logical type, so that fastavro's own readers stay as they are
_NEEDED = {"type", "name", "namespace", "fields", "items", "values", "symbols", "size", "scale"}
_EXACT = Context(MAX_PREC)
_LONGEST_DECIMAL = 1000  # bytes; printing one takes quadratic time


def _decimal(data: bytes, schema: dict[str, Any], _: object) -> Decimal | None:
    """Whatever precision the schema claims."""
    if len(data) > _LONGEST_DECIMAL:
        return None
    return Decimal(int.from_bytes(data, signed=True)).scaleb(-int(schema.get("scale", 0)), _EXACT)


def _or_missing(read: Callable[..., object]) -> Callable[..., object]:
    """Producers write a time such as the largest long for "never"."""

    def read_or_miss(*arguments: object) -> object:
        try:
            return read(*arguments)
        except (ValueError, ArithmeticError, TypeError):
            return None

    return read_or_miss


LOGICAL_READERS.update(
    {
        name.replace("-", f"-{_LENIENT}", 1): _or_missing(_decimal if name.endswith("decimal") else read)
        for name, read in LOGICAL_READERS.items()
        if not name.endswith("uuid")  # it is text as it stands
    }
)


class AvroSchema:
    """`texts` holds the schemas that it refers to, and then itself. A wrong one raises ValueError."""

    format: Format = "avro"

    def __init__(self, texts: Sequence[str]) -> None:
        self._named: dict[str, Any] = {}
        try:
            for text in texts:
                self._parsed = fastavro.parse_schema(_for_reading(json.loads(text)), self._named)
        except (fastavro.schema.SchemaParseException, LookupError, TypeError) as error:
            raise ValueError(error) from error
        self._is_recursive = _recurs(self._parsed, self._named, ())
        self._limit = _MAX_RECURSIVE_BYTES if self._is_recursive else MAX_RECORD_BYTES

    def batches(
        self, _schema_id: bytes, start: int, values: Sequence[bytes], offsets: Ints
    ) -> Iterator[Batch]:
        if not self._is_recursive and (batch := scan_avro(self._parsed, self._named, start, values, offsets)):
            return iter([batch])
        return object_batches((self.read(value[start:]) for value in values), offsets, values)

    def read(self, data: bytes) -> object:
        """The record, or a Fault."""
        if len(data) > self._limit:
            detail = f"the record is larger than the {self._limit:,} bytes allowed for its schema"
            return TOO_LARGE._replace(detail=detail)
        source = io.BytesIO(data)
        try:
            record = fastavro.schemaless_reader(source, self._parsed, None, handle_unicode_errors="replace")
            if source.tell() == len(data):
                return record
        except RecursionError:
            return TOO_DEEP
        except (EOFError, ValueError, LookupError, ArithmeticError, MemoryError):
            pass
        return Fault("bad_avro", "the message does not fit the Avro schema that it names")


def _for_reading(schema: Any) -> Any:
    """Without defaults, aliases and the like, which the registry does not check and fastavro does.

    >>> _for_reading({"name": "at", "type": {"type": "int", "logicalType": "date"}, "default": "never"})
    {'name': 'at', 'type': {'type': 'int', 'logicalType': 'lenient-date'}}
    """
    if isinstance(schema, list):
        return list(map(_for_reading, schema))
    if not isinstance(schema, dict):
        return schema
    kept = {key: _for_reading(value) for key, value in schema.items() if key in _NEEDED}
    return kept | ({"logicalType": f"{_LENIENT}{schema['logicalType']}"} if "logicalType" in schema else {})


def _recurs(schema: Any, named: dict[str, Any], within: tuple[str, ...]) -> bool:
    """Whether a record of this schema can hold another of its own type."""
    if isinstance(schema, str):
        return schema in within or (schema in named and _recurs(named[schema], named, within))
    if isinstance(schema, list):
        return any(_recurs(option, named, within) for option in schema)
    if "fields" in schema:
        return any(_recurs(field["type"], named, (*within, schema["name"])) for field in schema["fields"])
    return any(_recurs(schema[part], named, within) for part in ("items", "values") if part in schema)
