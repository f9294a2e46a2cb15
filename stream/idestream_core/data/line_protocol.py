"""InfluxDB's line protocol, which Telegraf writes unless it is told otherwise."""

from __future__ import annotations

import re
from typing import Any

_WORD = r"(?:[^\\,=\s]|\\.)++"
_NUMBER = r"[-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?"
_VALUE = rf'"(?:[^"\\]|\\.)*+"|[-+]?[0-9]{{1,20}}[iu]|{_NUMBER}|(?i:true|false|t|f)'
_FIELD = rf"{_WORD}=(?:{_VALUE})"
_LINE = re.compile(
    rf"(\w(?:{_WORD})?)((?:,{_WORD}={_WORD})*+) ({_FIELD}(?:,{_FIELD})*+)(?: (-?[0-9]{{1,20}}))?\s*"
)
_TAGS = re.compile(rf",({_WORD})=({_WORD})")
_FIELDS = re.compile(rf"({_WORD})=({_VALUE})")
_ESCAPE = re.compile(r'\\([,= "\\])')


def parse_line(line: str) -> dict[str, Any] | None:
    """The measurement as Telegraf writes it in JSON, or None if this is not line protocol.

    >>> parse_line("cpu,host=a user=1.5,cores=4i 1700000000")
    {'fields': {'user': 1.5, 'cores': 4}, 'name': 'cpu', 'tags': {'host': 'a'}, 'timestamp': 1700000000}
    """
    if not (found := _LINE.fullmatch(line)):
        return None
    name, tags, fields, timestamp = found.groups()
    return {
        "fields": {_plain(key): _value(text) for key, text in _FIELDS.findall(fields)},
        "name": _plain(name),
        "tags": {_plain(key): _plain(text) for key, text in _TAGS.findall(tags)},
        "timestamp": timestamp and int(timestamp),
    }


def _plain(text: str) -> str:
    return _ESCAPE.sub(r"\1", text) if "\\" in text else text


def _value(text: str) -> object:
    if text[0] == '"':
        return _plain(text[1:-1])
    if text[0] in "tTfF":
        return text[0] in "tT"
    return int(text[:-1]) if text[-1] in "iu" else float(text)
