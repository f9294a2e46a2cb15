"""When a partition's next checkpoint is due."""

import time

SOONEST_SECONDS = 5
SAVING_SHARE = 0.05  # of a worker's time, at most: a large state is saved less often
REPLAY_SECONDS = 5  # the most work that a replay should have to repeat
LATEST_SECONDS = 600
RETENTION_SHARE = 0.1  # of the input's retention, which must still hold what a replay needs


class CheckpointSchedule:
    """A checkpoint waits until the input has brought as many bytes as the last one took.

    So checkpoints stay in proportion to the input, unless a replay would take long or reach far back.
    """

    def __init__(self, size: int, retention_seconds: float | None) -> None:
        self._longest = min(LATEST_SECONDS, RETENTION_SHARE * (retention_seconds or float("inf")))
        self.saved(size, 0)

    def saved(self, size: int, seconds: float) -> None:
        now = time.monotonic()
        self._soonest = now + max(SOONEST_SECONDS, seconds / SAVING_SHARE)
        self._latest = now + self._longest
        self._owed_bytes, self._replay_seconds = size, 0.0

    def worked(self, size: int, seconds: float) -> None:
        self._owed_bytes -= size
        self._replay_seconds += seconds

    @property
    def due(self) -> bool:
        now = time.monotonic()
        is_wanted = self._owed_bytes <= 0 or self._replay_seconds > REPLAY_SECONDS or now >= self._latest
        return is_wanted and now >= self._soonest
