"""Threads and Ctrl-C for the commands that run on a live stream."""

import signal
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from queue import Empty, Full, Queue
from threading import Event, Thread
from types import TracebackType
from typing import Generic, Self, TypeVar

Item = TypeVar("Item")

POLL_SECONDS = 0.1


@contextmanager
def catch_interrupt() -> Iterator[Event]:
    """The first Ctrl-C or SIGTERM sets the event. A second one raises `KeyboardInterrupt`."""
    interrupted = Event()

    def handle_signal(signal_number: int, frame: object) -> None:
        if interrupted.is_set():
            raise KeyboardInterrupt
        interrupted.set()

    numbers = (signal.SIGINT, signal.SIGTERM)
    previous_handlers = [signal.signal(number, handle_signal) for number in numbers]
    try:
        yield interrupted
    finally:
        for number, handler in zip(numbers, previous_handlers, strict=True):
            signal.signal(number, handler)


class BackgroundIterator(Generic[Item]):
    """Advances `items` in a thread, at most `capacity` ahead. No item is dropped.

    With `join`, leaving the `with` block waits for the item in progress. Without it the thread is
    abandoned, which suits one that may be blocked in a read.
    """

    def __init__(self, items: Iterable[Item], capacity: int, join: bool = True) -> None:
        self._queue: Queue[Item] = Queue(capacity)
        self._thread = Thread(target=self._produce, args=(items,), daemon=True)
        self._join = join
        self._is_closed = False
        self._error: BaseException | None = None
        self.has_blocked = False
        """Whether the thread has had to wait for the consumer."""

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._is_closed = True
        if self._join:
            self._thread.join()

    @property
    def backlog(self) -> int:
        return self._queue.qsize()

    def iterate_batches(self, max_size: int, timeout: float = POLL_SECONDS) -> Iterator[list[Item]]:
        """Yield the items that are ready, or none after `timeout`. Reraises the thread's error."""
        while (is_running := self._thread.is_alive()) or self.backlog:
            batch = []
            with suppress(Empty):
                batch.append(self._queue.get(is_running, timeout))
                while len(batch) < max_size:
                    batch.append(self._queue.get_nowait())
            yield batch
        if self._error is not None:
            raise self._error

    def _produce(self, items: Iterable[Item]) -> None:
        try:
            for item in items:
                self.has_blocked |= self._queue.full()
                while not self._is_closed:
                    with suppress(Full):
                        self._queue.put(item, timeout=POLL_SECONDS)
                        break
                if self._is_closed:
                    return
        except BaseException as error:
            self._error = error
