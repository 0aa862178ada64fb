"""Signals are noted here and acted on between two turns of the driver, never in the middle of a write."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def catching(*, survive_hangup: bool) -> Iterator[list[int]]:
    """Gives the list to which the signals that arrive are added."""
    caught: list[int] = []

    def note(number: int, _: object) -> None:
        if not (number == signal.SIGHUP and survive_hangup):
            caught.append(number)

    numbers = [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        numbers.append(signal.SIGHUP)
    main = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, note) for number in numbers if main}
    try:
        yield caught
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler or signal.SIG_DFL)
