"""The driver's view of one worker."""

from dataclasses import dataclass, field
from itertools import filterfalse
from typing import NamedTuple

from ..backends.base import Link
from ..messages import Node, StartRun, ToWorker
from ..records import Run, RunKey
from ..request import Request
from ..target.identity import Identity

PENDING, UP, CLOSING = "pending", "up", "closing"


@dataclass(slots=True)
class Flight:
    """A run that a worker has been given and has not answered for."""

    member: Member
    purpose: str
    since: float
    alone: bool = False
    recalled: bool = False


class Report(NamedTuple):
    """A result as it comes from a worker."""

    run: Run
    cause: str = ""  # of a crash, with the last output
    solver: Identity | None = None  # the solver's files when the run had ended
    solver_at_start: Identity | None = None  # and when the worker started


@dataclass(eq=False)
class Control:
    """A control run on its way. It ends with a report, or is lost with its worker."""

    key: RunKey
    report: Report | None = None
    lost: bool = False


@dataclass(eq=False)
class Member:
    link: Link
    heard: float
    state: str = PENDING
    node: Node | None = None
    inherited: bool = False
    dismissed: bool = False
    productive: bool = False
    runs: dict[RunKey, Flight] = field(default_factory=dict)  # in the order given, without cancelled ones
    controls: list[Control] = field(default_factory=list)
    solver: Identity | None = None
    solver_at_start: Identity | None = None
    outbox: list[ToWorker] = field(default_factory=list)
    active: dict[str, str] = field(default_factory=dict)  # the parameters last sent
    used: float = 0.0
    told: float = 0.0
    next_read: float = 0.0
    reserved: bool = False  # for a run that must be alone

    @property
    def slots(self) -> int:
        return self.node.slots if self.node else 0

    @property
    def host(self) -> str:
        return self.node.host if self.node else ""

    def end_control(self, key: RunKey, report: Report | None) -> None:
        """Takes the result of a control. One that an earlier driver asked for is ignored."""
        if control := next((control for control in self.controls if control.key == key), None):
            self.controls.remove(control)
            control.lost = report is None or self.dismissed
            control.report = None if control.lost else report

    def give(self, request: Request, info: str, flight: Flight) -> None:
        key, active = request.key, request.config.active
        changes: dict[str, str | None] = {}
        if active is not self.active:
            sent = self.active
            changes = {name: value for name, value in active.items() if sent.get(name) != value}
            changes |= dict.fromkeys(filterfalse(active.__contains__, sent))
        self.outbox.append(StartRun(key, request.cap, flight.purpose, flight.alone, info, changes, request.pace))
        self.runs[key], self.active = flight, active
        self.reserved |= flight.alone
