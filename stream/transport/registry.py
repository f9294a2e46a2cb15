"""Schema Registry."""

from stream.errors import UserError


class RegistryUnavailable(Exception):
    """The registry did not answer. Nothing is wrong with the messages: try them again later."""


class SchemaRegistry:
    def __init__(self, url: str, login: str | None = None) -> None:
        raise UserError("Schema Registry framing is not read yet")
