"""What the pool needs of a backend."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from ..messages import Greeting, ToDriver, ToWorker


class Link(Protocol):
    """The driver's end of one worker's mailbox."""

    name: str

    def send(self, messages: list[ToWorker]) -> None: ...

    def receive(self) -> list[tuple[ToDriver, int]]: ...

    def close(self) -> None: ...


class Ending(NamedTuple):
    """A worker is gone. `fault` is what its log says, unless someone else ended it."""

    name: str
    fault: str | None


@dataclass
class Placement:
    """Which nodes new workers are to stay off."""

    has_choice: bool  # false where there is only one machine
    dropped: dict[str, str] = field(default_factory=dict)  # faulty nodes, each with the reason
    doubted: str = ""  # the only node in use, while one more worker is wanted elsewhere to compare it with
    nowhere_else: bool = False  # that worker was refused

    @property
    def excluded(self) -> list[str]:
        return sorted({*self.dropped, self.doubted} - {""})


class Backend(Protocol):
    workers: int
    slots: int
    orphan_exit: float
    real_time: bool
    polled: bool  # whether messages wait for the next poll, or wake their reader
    reasons: list[str]  # why workers are pending
    placement: Placement

    def now(self) -> float: ...

    def wait(self, seconds: float) -> None: ...

    def inherit(self, greeting: Greeting, offsets: Mapping[str, int]) -> list[tuple[Link, bool]]:
        """Finds the workers of earlier drivers, and tells whether each may be kept."""

    def launch(self, count: int, greeting: Greeting) -> list[Link]:
        """Asks for `count` more workers, without blocking. Returns those granted since the last call."""

    def ended(self, names: Collection[str], *, worried: bool) -> list[Ending]: ...

    def cancel(self, name: str) -> None: ...

    def close(self, *, cancel: bool) -> None: ...
