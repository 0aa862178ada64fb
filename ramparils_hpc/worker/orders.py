"""What a worker does with its driver's messages. Real and simulated workers share this."""

from abc import ABC, abstractmethod
from collections import deque
from typing import NamedTuple

from ..messages import Beat, Cancel, Greeting, Quit, Recall, Returned, StartControl, StartRun, ToDriver, ToWorker
from ..records import CONTROL, RunKey
from ..target.curve import Curve


class Order(NamedTuple):
    """A run that a worker is to do. A control run is stopped after `patience` seconds of wall time."""

    key: RunKey
    cap: float | None
    purpose: str
    alone: bool
    info: str
    active: dict[str, str]
    patience: float | None = None
    pace: Curve = ()

    def is_for(self, key: RunKey) -> bool:
        """Whether a message about this key concerns the order.

        A control may have the key of an ordinary run, and is never cancelled.
        """
        return self.key == key and self.purpose != CONTROL


class OrderTaker(ABC):
    def __init__(self, poll_interval: float) -> None:
        self.queue: deque[Order] = deque()
        self.poll_interval = poll_interval
        self._active: dict[str, str] = {}

    def obey(self, message: ToWorker) -> None:
        match message:
            case StartRun(key, cap, purpose, alone, info, changes, pace):
                if changes:
                    self._active = {name: v for name, v in (self._active | changes).items() if v is not None}
                self.queue.append(Order(key, cap, purpose, alone, info, self._active, pace=pace))
            case Cancel(key) | Recall(key):
                if waiting := next((order for order in self.queue if order.is_for(key)), None):
                    self.queue.remove(waiting)
                    self.hand_back(waiting)
                elif isinstance(message, Cancel):
                    self.stop_run(key)
            case StartControl(key, patience, info, active):
                self.queue.appendleft(Order(key, None, CONTROL, False, info, active, patience))
            case Beat(interval):
                self.poll_interval = interval
            case Quit():
                self.quit()
            case Greeting():
                self.queue.clear()
                self._active = {}
                self.greet(message)

    def hand_back(self, order: Order) -> None:
        self.say(Returned(order.key, order.purpose))

    @abstractmethod
    def say(self, message: ToDriver) -> None: ...

    @abstractmethod
    def greet(self, greeting: Greeting) -> None:
        """Answers a new driver with a Hello."""

    @abstractmethod
    def stop_run(self, key: RunKey) -> None:
        """Stops the run if it is in progress. It is reported as capped."""

    @abstractmethod
    def quit(self) -> None:
        """Stops all runs, and says Bye."""
