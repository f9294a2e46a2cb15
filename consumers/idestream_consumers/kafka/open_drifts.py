"""The `drift` events that have not recovered. They are stored beside the checkpoint, a part for each device,
so that the next worker's page and metrics still show them.
"""

from __future__ import annotations

from collections.abc import Iterable

import msgspec

from idestream_core.data.state import dumps, loads
from idestream_core.drift.open_drifts import MOST_OPEN
from idestream_core.models.events import Event

PREFIX = "drifts/"  # and the device's name, if there is one


class OpenDriftEvents:
    def __init__(self, parts: dict[str, bytes], max_devices: int) -> None:
        """Takes its own parts out of `parts`."""
        stored = {
            name: msgspec.convert(loads(parts.pop(name))["events"], list[Event])
            for name in list(parts)
            if name.startswith(PREFIX)
        }
        self._by_part = dict(sorted(stored.items(), key=lambda part: part[1][-1].row))
        self._max_devices = max_devices
        self._changed: set[str] = set()

    @property
    def events(self) -> list[Event]:
        """Oldest first."""
        return sorted((each for own in self._by_part.values() for each in own), key=lambda event: event.row)

    def observe(self, events: Iterable[Event]) -> None:
        for event in events:
            if event.type not in ("drift", "recovered"):
                continue
            self._changed.add(name := PREFIX + (event.device or ""))
            own = self._by_part.pop(name, [])
            if event.type == "drift":
                self._by_part[name] = own = [*own, event]
                del own[1 : 1 - MOST_OPEN]  # as the monitor does
            elif earlier := [drift for drift in own if drift.row < (event.drift_row or 0)]:
                self._by_part[name] = earlier
            if len(self._by_part) > self._max_devices:
                self._changed.add(oldest := next(iter(self._by_part)))
                del self._by_part[oldest]

    def parts(self, changed_only: bool) -> dict[str, bytes | None]:
        """None stands for a part that no longer exists."""
        names, self._changed = self._changed.union(() if changed_only else self._by_part), set()
        return {
            name: dumps({"events": msgspec.to_builtins(own)}) if (own := self._by_part.get(name)) else None
            for name in sorted(names)
        }
