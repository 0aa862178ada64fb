"""Hands runs to workers, late and with a small prefetch, and takes back what they report."""

import math
import secrets
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from itertools import islice

from ..backends.base import Backend
from ..mailbox import BEAT
from ..messages import (
    Beat,
    Bye,
    Cancel,
    Closing,
    Crowded,
    Died,
    Done,
    Gone,
    Greeting,
    Hello,
    LowerBound,
    Recall,
    Returned,
    SolverSeen,
    StartControl,
    ToDriver,
)
from ..records import CONTROL, CRASHED, Run, RunKey
from ..request import Request
from ..space.model import Config
from ..target.target import Target
from .member import CLOSING, PENDING, UP, Control, Flight, Member, Report
from .roster import Roster

FASTEST_POLL, SLOWEST_POLL = 0.02, 1.5
POLLS_PER_RUN, POLLS_PER_SECOND = 40, 500
LOCAL_LATENCY, LOCAL_WAIT = 0.01, 0.25
PREFETCH = 2.5  # times the runs that end, on average, during one round trip
# A run whose workers keep dying is tried alone, so that only the guilty one is blamed in the end.
STRIKES_TO_ISOLATE, STRIKES_TO_BLAME = 2, 5


class Pool:
    def __init__(
        self,
        backend: Backend,
        target: Target,
        cutoff: float,
        info: Mapping[str, str],
        idle_exit: float = math.inf,
        say: Callable[[str], None] = lambda _: None,
        alert: Callable[[str], None] = lambda _: None,
    ) -> None:
        self._info = info
        self.backend = backend
        self._token = secrets.token_hex(8)
        greeting = Greeting(self._token, target, backend.orphan_exit)
        self.roster = Roster(backend, greeting, idle_exit, say, alert, self._lose)
        self.flights: dict[RunKey, Flight] = {}
        self.results: list[Report] = []
        self.crowded: list[Run] = []  # killed, perhaps for their neighbours' memory, and to be run again alone
        self.paused: set[str] = set()  # the hosts that get no runs but controls
        self.bounds: list[LowerBound] = []
        self.prefetching = True
        self.lost = 0
        self._typical = cutoff / 10
        self._seen = 0
        self._strikes: Counter[RunKey] = Counter()

    @property
    def interval(self) -> float:
        """The seconds between two looks at a mailbox. It grows with run time and workers, to spare the file server."""
        wanted = max(self._typical / POLLS_PER_RUN, len(self.roster.members) / POLLS_PER_SECOND, FASTEST_POLL)
        return min(wanted, SLOWEST_POLL) if self.backend.polled else LOCAL_WAIT

    @property
    def pause(self) -> float:
        """The seconds between two turns of the driver. While all workers are queued, it grows with their wait."""
        members = self.roster.members.values()
        if not members or not self.backend.polled or any(member.node for member in members):
            return self.interval
        return max(self.interval, min(member.next_read for member in members) - self.backend.now())

    def _depth(self, slots: int) -> int:
        """How many runs a worker is given: one per slot, and enough queued to last until its next orders arrive."""
        latency = 2 * self.interval if self.backend.polled else LOCAL_LATENCY
        return slots + self.prefetching * min(math.ceil(PREFETCH * slots * latency / self._typical), max(slots, 64))

    @property
    def usable(self) -> list[Member]:
        return (
            [member for member in self.roster.up if member.host not in self.paused] if self.paused else self.roster.up
        )

    @property
    def slots(self) -> int:
        return sum(member.slots for member in self.usable)

    @property
    def capacity(self) -> int:
        return sum(self._depth(slots) * n for slots, n in Counter(m.slots for m in self.usable).items())

    @property
    def busy(self) -> int:
        return sum(min(len(member.runs), member.slots) for member in self.roster.members.values())

    def seconds_in_progress(self) -> float:
        now = self.backend.now()
        return sum(now - f.since for m in self.roster.members.values() for f in islice(m.runs.values(), m.slots))

    def open(self, offsets: Mapping[str, int]) -> None:
        """Collects what earlier workers finished, and gives the live ones a moment to say what they are running."""
        self.roster.inherit(offsets)
        self._wait_while(lambda m: m.node is not None and m.state != UP, 2 * SLOWEST_POLL + 2)

    def close(self, *, dismiss: bool) -> None:
        """Ends the workers. Without `dismiss`, they go on and wait for the next driver."""
        try:
            if dismiss:
                for member in self.roster.members.values():
                    self.roster.dismiss(member)
                self._wait_while(lambda m: m.node is not None, 2 * self.interval + 2)
        finally:
            self.roster.close(cancel=dismiss)

    def _wait_while(self, condition: Callable[[Member], bool], patience: float) -> None:
        give_up = self.backend.now() + patience
        while True:
            self._flush()
            self.poll()
            if self.backend.now() > give_up or not any(map(condition, self.roster.members.values())):
                return
            self.backend.wait(min(self.interval, 0.1))

    def poll(self) -> None:
        """Reads the workers' messages, and adds what they report to `results` and `bounds`."""
        now = self.backend.now()
        for member in list(self.roster.members.values()):
            if now >= member.next_read:
                self._read(member, now)
        for member, fault in self.roster.ended():
            self._read(member, now)
            self.roster.retire(member, "it ended", fault, died=fault is not None)

    def _read(self, member: Member, now: float) -> None:
        for message, offset in member.link.receive():
            member.heard = now
            self._handle(member, message, offset)
        if member.node is None and self.backend.polled:
            member.next_read = now + min((now - member.heard) / 20, SLOWEST_POLL)

    def _handle(self, member: Member, message: ToDriver, offset: int) -> None:
        match message:
            case Done(run, cause):
                placed = run._replace(worker=member.link.name, offset=offset)
                self._take_result(member, Report(placed, cause, member.solver, member.solver_at_start))
            case LowerBound():
                self.bounds.append(message)
            case Returned(key, purpose) if purpose == CONTROL:
                member.end_control(key, None)
            case Returned(key):
                self._land(member, key)
            case Crowded(run):
                self.crowded.append(run._replace(worker=member.link.name, offset=offset))
                self._land(member, run.key)
                self._strikes[run.key] = max(self._strikes[run.key], STRIKES_TO_ISOLATE)
            case SolverSeen(files):
                member.solver, member.solver_at_start = files, member.solver_at_start or files
            case Hello(token, node, keys):
                self.roster.welcome(member, node, ours=token == self._token)
                for key in keys if token == self._token else ():
                    if key not in self.flights:
                        self.flights[key] = member.runs[key] = Flight(member, "search", member.heard)
            case Closing():
                member.state = CLOSING
            case Bye(reason) | Died(reason):
                self.roster.farewell(member, reason, died=isinstance(message, Died))
            case Gone(reason):
                self.backend.cancel(member.link.name)
                self.roster.retire(member, reason, None, died=False)

    def _take_result(self, member: Member, report: Report) -> None:
        run, key = report.run, report.run.key
        if run.purpose == CONTROL:
            member.end_control(key, report)
            return
        self.results.append(report)
        self._land(member, key)
        self._strikes.pop(key, None)
        self._seen += 1
        self._typical += (max(run.wall_time, 1e-4) - self._typical) / min(self._seen + 1, 50)
        self.roster.credit(member)

    def _land(self, member: Member, key: RunKey) -> None:
        member.runs.pop(key, None)
        flight = self.flights.get(key)
        if flight and flight.member is member:
            del self.flights[key]
            member.reserved &= not flight.alone

    def _lose(self, member: Member, died: bool) -> None:
        """Forgets a worker that is gone. Its runs need no repair, since the search still wants them."""
        self.lost += min(len(member.runs), member.slots)
        for key, flight in islice(member.runs.items(), member.slots * died):
            self._strikes[key] += len(member.runs) == 1 or self._strikes[key] < STRIKES_TO_ISOLATE
            if self._strikes[key] >= STRIKES_TO_BLAME:
                run = Run(*key, "CRASHED", CRASHED, math.nan, False, math.nan, "", 0.0, 0.0, flight.purpose)
                self.results.append(
                    Report(run, f"its worker died {self._strikes.pop(key)} times, perhaps out of memory")
                )
        self.flights = {key: flight for key, flight in self.flights.items() if flight.member is not member}
        for control in member.controls:
            control.lost = True
        member.runs.clear()
        member.reserved = False

    def cancel(self, keys: Iterable[RunKey]) -> None:
        """Asks a worker to stop the run.

        It counts as in flight until the worker answers, so it never runs in two places.
        """
        for key in keys:
            member = self.flights[key].member
            if member.runs.pop(key, None):
                member.outbox.append(Cancel(key))

    def start_control(self, member: Member, key: RunKey, config: Config, patience: float) -> Control:
        """Starts a control run in the worker's next free slot. It is stopped after `patience` seconds."""
        member.controls.append(control := Control(key))
        member.outbox.append(StartControl(key, patience, self._info.get(key.instance, ""), config.active))
        return control

    def pause_host(self, host: str) -> None:
        self.paused.add(host)
        self.cancel([key for key, flight in self.flights.items() if flight.member.host == host])

    def assign(self, wanted: list[Request], spare: list[Request]) -> list[Request]:
        """Gives requests to workers, and returns those that found room.

        Workers are filled in order, so that the last ones fall idle and can be given back.
        """
        now, up = self.backend.now(), self.usable
        given: list[Request] = []
        for requests, depth in ((wanted, int), (wanted, self._depth), (spare, int)):
            waiting = (request for request in requests if request.key not in self.flights)
            for member in up if requests else ():
                room = depth(member.slots)
                while len(member.runs) < room and not member.reserved and (request := next(waiting, None)):
                    alone = self._strikes.get(request.key, 0) >= STRIKES_TO_ISOLATE
                    flight = self.flights[request.key] = Flight(member, request.purpose, now, alone)
                    member.give(request, self._info.get(request.key.instance, ""), flight)
                    given.append(request)
        self._rebalance(up)
        return given

    def _rebalance(self, up: list[Member]) -> None:
        """Recalls runs that are queued behind long ones while another worker has a free slot."""
        free = sum(max(0, member.slots - len(member.runs)) for member in up if not member.reserved)
        for member in up if free else ():
            for key, flight in islice(member.runs.items(), member.slots, member.slots + free):
                free -= 1
                if not flight.recalled:
                    flight.recalled = True
                    member.outbox.append(Recall(key))

    def send(self, *, starved: bool) -> None:
        """Sends the workers their new orders. `starved` means that more runs are wanted than there is room for."""
        self.roster.maintain(starved=starved)
        self._flush()

    def _flush(self) -> None:
        now, interval = self.backend.now(), self.interval
        for member in self.roster.members.values():
            if member.state != PENDING and now - member.told >= min(BEAT, self.backend.orphan_exit / 4):
                member.outbox.append(Beat(interval))
                member.told = now
            if member.outbox:
                messages, member.outbox = member.outbox, []
                member.link.send(messages)
