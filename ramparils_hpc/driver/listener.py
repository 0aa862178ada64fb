"""What a driver tells whoever shows or logs its course."""

from typing import Protocol

from ..records import Run
from ..request import Request
from ..search.state import Event, NewIncumbent
from ..space.model import Config


class Listener(Protocol):
    def log(self, text: str) -> None:
        """Takes a line for the log."""

    def say(self, text: str) -> None:
        """Takes a line that the user should see."""

    def call(self, request: Request) -> None:
        """A run has been handed to a worker."""

    def result(self, run: Run, config: Config | None, cause: str) -> None: ...

    def voided(self, voided: list[tuple[Run, str]]) -> None: ...

    def event(self, event: Event) -> None: ...

    def new_incumbent(self, entry: NewIncumbent) -> None: ...

    def describe_crash(self, run: Run, config: Config | None, cause: str) -> str: ...
