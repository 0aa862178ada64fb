"""A thread in which the surrogate is fitted, so that the slots never wait for that."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

# Rest per second of work. On a laptop, that second is taken from the solvers.
REST = 3.0


class BackgroundThread:
    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(1)
        self._closed = threading.Event()
        self._rested = 0.0

    def submit[T](self, work: Callable[[], T]) -> Future[T]:
        return self._executor.submit(self._rest_and_do, work)

    def _rest_and_do[T](self, work: Callable[[], T]) -> T:
        if self._closed.wait(self._rested - time.monotonic()):
            raise InterruptedError
        began = time.thread_time()
        result = work()
        self._rested = time.monotonic() + REST * (time.thread_time() - began)
        return result

    def close(self) -> None:
        self._closed.set()
        self._executor.shutdown(wait=False)
