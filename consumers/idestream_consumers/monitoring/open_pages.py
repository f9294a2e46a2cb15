"""The pages that are open on a run, so that each can be given its final figures before the server goes."""

import secrets
import threading
import time
from typing import Literal

Ending = Literal["finished", "stopped"]

STATUS_SECONDS = 1.0  # a page's question for the status waits this long for the end
GONE_SECONDS = 10.0  # without a question, after which a page counts as closed; a busy browser takes seconds
ENDING_SECONDS = 5.0  # that the end of a run waits at most


class OpenPages:
    def __init__(self) -> None:
        self.run = secrets.token_hex(8)
        self._ending: Ending | None = None
        self._last_seen: dict[str, float] = {}  # by page
        self._change = threading.Condition()

    def wait(self, page: str) -> Ending | None:
        """How the run has ended, if it has. A browser slows a hidden tab's timers, but not this wait."""
        with self._change:
            known = page in self._last_seen
            self._last_seen = self._present() | {page: time.monotonic()}
            if known:
                self._change.wait_for(lambda: self._ending, STATUS_SECONDS)
            return self._ending

    def leave(self, page: str) -> None:
        with self._change:
            self._last_seen.pop(page, None)
            self._change.notify_all()

    def end(self, ending: Ending) -> None:
        """Returns when every open page has left, which is at once if there is none."""
        with self._change:
            self._ending, self._last_seen = ending, self._present()
            self._change.notify_all()
            self._change.wait_for(lambda: not self._last_seen, ENDING_SECONDS)

    def _present(self) -> dict[str, float]:
        return {
            page: seen for page, seen in self._last_seen.items() if time.monotonic() - seen < GONE_SECONDS
        }
