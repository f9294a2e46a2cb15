"""A stand-in for the calls of Confluent's Schema Registry that serializers and readers make."""

import base64
import json
import re
import uuid
from urllib.parse import parse_qsl, unquote, urlsplit

from tests.loopback import Handler, running

LOGIN = "reader:s3cret"


class _Handler(Handler):
    def do_POST(self):
        entry = json.loads(self.body())
        subject, schemas = unquote(urlsplit(self.path).path.split("/")[2]), self.server.schemas
        if entry.get("schemaType") == "AVRO":
            del entry["schemaType"]  # the real registry names only the other types
        known = next(
            (each for each in schemas if (each["subject"], each["schema"]) == (subject, entry["schema"])),
            None,
        )
        if known is None:
            version = 1 + sum(each["subject"] == subject for each in schemas)
            number = len(schemas) + 1
            known = entry | {
                "subject": subject,
                "version": version,
                "id": number,
                "guid": str(uuid.UUID(int=number)),
            }
            schemas.append(known)
        self.answer(200, known)

    def do_GET(self):
        self.server.reads += self.path.startswith("/schemas/")
        if self.server.down:
            return self.answer(503, {})
        if self.headers["Authorization"] != f"Basic {base64.b64encode(LOGIN.encode()).decode()}":
            return self.answer(401, {"error_code": 401})
        path = unquote(urlsplit(self.path).path)
        query = dict(parse_qsl(urlsplit(self.path).query))
        for each in self.server.schemas:
            context, _, subject = each["subject"].rpartition(":")
            if query.get("subject", None if context else subject) != subject and path.startswith("/schemas/"):
                continue  # an id is looked for under the subject, or else in the default context
            if each.get("schemaType") == "PROTOBUF" and query.get("format") != "serialized":
                each = each | {"schema": 'syntax = "proto3";'}
            names = (f"/schemas/ids/{each['id']}", f"/schemas/guids/{each['guid']}")
            if path in (*names, f"/subjects/{each['subject']}/versions/{each['version']}"):
                return self.answer(200, each)
        return self.answer(404, {"error_code": 40403 if re.match("/schemas/", path) else 404})


def schema_registry():
    """A context manager for the server, with its `url`. Set `down` to make it answer with errors."""
    return running(_Handler, schemas=[], down=False, reads=0)
