"""Reads ahead in a thread: parsing overlaps learning, and a silent source never blocks the runner."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from queue import Empty, Full, Queue
from threading import Event, Thread

from idestream_core.data.batch import Batch

AHEAD = 2  # batches; more would only cost memory
POLL_SECONDS = 0.1  # for which either side waits before it checks whether to stop


def read_ahead(read: Callable[[], Iterable[Batch]]) -> Generator[Batch | None, None, None]:
    """The source's batches, and None whenever it keeps us waiting. Close the generator when done."""
    queue: Queue[Batch | BaseException] = Queue(AHEAD)
    closed = Event()

    def offer(item: Batch | BaseException) -> bool:
        while not closed.is_set():
            with suppress(Full):
                queue.put(item, timeout=POLL_SECONDS)
                return True
        return False

    def fill() -> None:
        try:
            for batch in read():
                if not offer(batch):
                    return
            offer(StopIteration())
        except BaseException as error:
            offer(error)

    thread = Thread(target=fill, name="reader", daemon=True)
    thread.start()
    try:
        while True:
            try:
                item = queue.get(timeout=POLL_SECONDS)
            except Empty:
                yield None
                continue
            if isinstance(item, StopIteration):
                return
            if isinstance(item, BaseException):
                raise item
            yield item
    finally:
        closed.set()
        thread.join(5 * POLL_SECONDS)  # long enough to leave Arrow; a thread that waits on a pipe is left
