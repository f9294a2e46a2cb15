"""The names that a group of workers uses on a cluster."""

from __future__ import annotations

from dataclasses import dataclass

from idestream_core.errors import SettingError

ROLES = ("assignments", "events", "rejects", "checkpoints")


@dataclass(frozen=True)
class Layout:
    group: str
    topic: str
    assignments: str
    events: str
    rejects: str
    checkpoints: str

    @classmethod
    def of(cls, group: str, topic: str, **names: str | None) -> Layout:
        """
        >>> layout = Layout.of("plant", "sensors", events="alerts")
        >>> layout.assignments, layout.events
        ('plant.assignments', 'alerts')
        """
        if not group:
            raise SettingError("--group cannot be empty")
        topics = [topic, *(names.get(role) or f"{group}.{role}" for role in ROLES)]
        if repeated := [name for name in topics if topics.count(name) > 1]:
            raise SettingError(
                f"the topic {repeated[0]} is named twice; the input and each output need their own"
            )
        return cls(group, *topics)

    def options(self) -> list[str]:
        """
        >>> Layout.of("plant", "sensors", events="alerts").options()
        ['--topic', 'sensors', '--group', 'plant', '--events-topic', 'alerts']
        """
        options = ["--topic", self.topic, "--group", self.group]
        for role in ROLES:
            if (name := getattr(self, role)) != f"{self.group}.{role}":
                options += [f"--{role}-topic", name]
        return options

    def transactional_id(self, writer: str) -> str:
        return f"{self.group}.{self.topic}.{writer}"
