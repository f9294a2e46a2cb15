"""What can go wrong with Kafka, in the same terms for every client library."""

import re

from idestream_core.errors import UserError


class KafkaFailure(UserError):
    """Unless it is Retriable, trying again cannot help."""


class Retriable(KafkaFailure):
    """It may pass. The client that raised it may hold stale addresses or a broken session: make a new one."""


class Unreachable(Retriable):
    """No broker answers."""


class OffsetsGone(Retriable):
    """The partition does not hold the offset that was asked for."""


class AlreadyThere(Retriable):
    """Another process has made the topic or its partitions."""


class Denied(KafkaFailure):
    """An ACL is missing."""


class Forbidden(KafkaFailure):
    """The cluster does not allow a topic's settings."""


class TooLarge(KafkaFailure):
    """A message is over the limit of its topic or of the client."""


class MissingAcl(Denied):
    def __init__(self, operation: str, resource: str, name: str) -> None:
        super().__init__(f"Kafka denied access: this user lacks the ACL {operation} on {resource} {name}")


class Stalled(Retriable):
    def __init__(self, partition: int, offset: int) -> None:
        super().__init__(f"Kafka sends nothing of partition {partition} from offset {offset}")


class UnpackingLimit(KafkaFailure):
    def __init__(self, topic: str, limit: int) -> None:
        super().__init__(
            f"{topic} has a compressed batch that is damaged, or cannot be unpacked in {limit >> 20} MB. "
            "Raise the client property receive.message.max.bytes, or skip it with "
            "`idestream reset --keep-model --from TIME`"
        )


CHECK_ADDRESS = "; check the address, client properties and advertised.listeners"
_CHECK_LOGIN = "check sasl.mechanism, the user and the password"
_TAKEN_OVER = "another process has taken over, or the transaction timed out"

# By the error codes of Kafka's protocol. Any other is retriable.
_BY_CODE: dict[int, tuple[type[KafkaFailure], str]] = {
    1: (OffsetsGone, "{where}: {text}"),
    **dict.fromkeys((10, 18), (TooLarge, "{where}: {text}")),
    **dict.fromkeys((22, 25, 27, 47, 90), (Retriable, _TAKEN_OVER)),
    23: (Retriable, "the group has members of another kind, such as workers of release 0.1.0; stop them"),
    26: (KafkaFailure, "{where} refused the session timeout; set the client property session.timeout.ms"),
    **dict.fromkeys((29, 30, 31, 53), (Denied, "{where} denied access: {text}")),
    **dict.fromkeys((33, 58), (KafkaFailure, f"{{where}} refused the login; {_CHECK_LOGIN}")),
    **dict.fromkeys((35, 50, 87), (KafkaFailure, "{where}: {text}")),
    **dict.fromkeys((36, 37), (AlreadyThere, "{where}: {text}")),
    **dict.fromkeys((40, 42, 44), (Forbidden, "{where}: {text}")),
}
LOGIN_REFUSED, FENCED = 58, 90


def failure(servers: str, code: int | None, text: str) -> KafkaFailure:
    kind, template = _BY_CODE.get(code or 0, (Retriable, "{where}: {text}"))
    return kind(template.format(where=f"Kafka at {servers}", text=text))


def unreachable(servers: str, cause: str | None, with_login: bool = False) -> Unreachable:
    if with_login and re.search("socket disconnected", cause or ""):
        # kafka-python often drops a refusal that arrives together with the end of the connection.
        return Unreachable(
            f"Kafka at {servers} hung up, as it does when it has refused the login; {_CHECK_LOGIN}"
        )
    detail = f" ({cause})" if cause else ""
    return Unreachable(f"cannot reach Kafka at {servers}{detail}{CHECK_ADDRESS}")
