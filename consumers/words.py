"""Events and numbers in plain words."""

from stream.events import Event


def describe_event(event: Event) -> str:
    return f"{event.type} at row {event.row:,}"
