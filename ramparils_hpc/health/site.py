"""What is known of each node's health, and what follows for the results that came from it."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from ..pool.member import Member, Report
from ..pool.pool import Pool
from ..records import Run, RunKey
from ..space.model import Config
from .controls import Known

# Kinds of fault: a known good run fails; it succeeds with another result, which may pass; the solver is another one.
BROKEN, DRIFTED, CHANGED = "broken", "drifted", "changed"
MOST_FAILURES = 10_000


class Fault(NamedTuple):
    kind: str
    text: str  # the first line is the reason, and any others the solver's output

    @property
    def reason(self) -> str:
        return self.text.partition("\n")[0]


class Suspect(NamedTuple):
    """A crash for which the configuration has not been blamed yet."""

    report: Report
    config: Config
    symptom: str
    recorded: bool  # it came before any run had succeeded, so that there was no control to wait for


class Withdrawal(NamedTuple):
    """Recorded results that turn out not to count: those listed, and all from `host` in that span of the budget."""

    reason: str
    runs: list[Run]
    host: str = ""
    since: float = float("inf")
    until: float = float("inf")


@dataclass(eq=False)
class Host:
    name: str
    agreements: list[float]  # the budget's clock at first, and whenever a control gave its recorded result here
    equal_at: float = 0.0  # when this node was last seen to be as fast as another
    fault: Fault | None = None
    down_at: float = 0.0
    downs: int = 0
    failed_controls: int = 0  # in a row
    outvoted: int = 0  # rounds in a row in which it failed a control that another node passed
    false_crashes: int = 0
    successes: int = 0
    streak: float = 0  # runs in a row that did not succeed
    work: float = 0.0  # slot seconds since the yardstick was last timed here
    suspects: list[Suspect] = field(default_factory=list)
    failures: deque[tuple[float, Run]] = field(
        default_factory=lambda: deque(maxlen=MOST_FAILURES)
    )  # recorded, and ended after the last success began
    yardstick: Run | None = None
    timings: list[Run] = field(default_factory=list)  # repetitions of that yardstick: the first, and the last few

    surprise: Known | None = None  # a success that came far sooner than any before it, and is yet to be repeated

    def vouch(self, since: float) -> None:
        """A run that began at this time has succeeded, so the node worked when earlier failures ended."""
        self.successes += 1
        self.streak = 0
        while self.failures and self.failures[0][0] <= since:
            self.failures.popleft()


@dataclass
class Findings:
    """What the driver has yet to record."""

    accepted: list[tuple[Report, Config | None]] = field(default_factory=list)
    voided: list[tuple[Run, str]] = field(default_factory=list)
    controls: list[Run] = field(default_factory=list)
    withdrawals: list[Withdrawal] = field(default_factory=list)


class Site:
    def __init__(self, pool: Pool, elapsed: Callable[[], float], say: Callable[[str], None]) -> None:
        self.pool, self.elapsed, self.say = pool, elapsed, say
        self.now = pool.backend.now
        self.hosts: dict[str, Host] = {}
        self.live: dict[str, Member] = {}  # a worker on each node that has one
        self.held: set[RunKey] = set()  # the suspects that the search has not heard of
        self.findings = Findings()

    def host(self, name: str) -> Host:
        return self.hosts.get(name) or self.hosts.setdefault(name, Host(name, [self.elapsed()]))

    @property
    def working(self) -> list[Host]:
        return [host for name in self.live if not (host := self.host(name)).fault]

    def witness(self, host: Host) -> Host | None:
        """Another node that seems to work; of those, the one with the fewest false crashes."""
        others = (other for other in self.working if other is not host)
        return min(others, key=lambda other: (other.false_crashes, other.streak), default=None)

    def close_cases(self, host: Host, symptom: str | None, *, void: str = "") -> None:
        """Blames the configurations for the node's suspect crashes with this symptom, or with `void` clears them."""
        closed = [suspect for suspect in host.suspects if symptom in (None, suspect.symptom)]
        host.suspects = [suspect for suspect in host.suspects if symptom not in (None, suspect.symptom)]
        held = [suspect for suspect in closed if not suspect.recorded]
        self.held -= {suspect.report.run.key for suspect in held}
        if not void:
            self.findings.accepted += [(suspect.report, suspect.config) for suspect in held]
            return
        self.findings.voided += [(suspect.report.run, void) for suspect in held]
        if recorded := [suspect.report.run for suspect in closed if suspect.recorded]:
            self.findings.withdrawals.append(Withdrawal(void, recorded))

    def take_down(self, host: Host, fault: Fault, since: float = float("inf")) -> None:
        """The node gets only controls from now on. Its latest failures are voided, and with `since` all its results."""
        was_working, host.fault = not host.fault, fault
        reason = f"on {host.name}, {fault.reason}"
        if was_working:
            host.down_at, host.downs = self.now(), host.downs + 1
            self.pool.pause_host(host.name)
            if sum(bool(other.fault) for other in map(self.host, self.live)) <= 3:  # an outage takes down hundreds
                self.say(f"No more runs go to {host.name} for now: {fault.text}")
        self.close_cases(host, None, void=reason)
        host.surprise = None
        if host.failures or since < float("inf"):
            self.findings.withdrawals.append(Withdrawal(reason, [run for _, run in host.failures], host.name, since))
        host.failures.clear()

    def void_spell(self, run: Run, reason: str) -> None:
        """For a run that proved false: voids all that its node gave between the good controls on either side."""
        times = self.host(run.host).agreements
        since = max((time for time in times if time <= run.elapsed - run.wall_time), default=run.elapsed)
        until = min((time for time in times if time > run.elapsed), default=float("inf"))
        self.findings.withdrawals.append(Withdrawal(f"on {run.host}, {reason}", [], run.host, since, until))
        self.say(f"For a while, {run.host} gave results that do not count: {reason}.")

    def bring_up(self, host: Host) -> None:
        if len(self.working) < 3:
            self.say(f"{host.name} works again, after {self.now() - host.down_at:.0f} s.")
        host.fault, host.outvoted, host.streak = None, 0, 0
        host.agreements.append(self.elapsed())
        host.timings.clear()
        self.pool.paused.discard(host.name)

    def drop(self, host: Host, fault: Fault, since: float = float("inf")) -> None:
        host.fault = fault
        self.pool.pause_host(host.name)
        self.take_down(host, fault, since)
        host.outvoted = host.false_crashes = 0
        self.pool.roster.drop(host.name, fault.reason)
        self.live.pop(host.name, None)
        self.say(f"The node {host.name} is dropped, and its doubtful results are voided: {fault.reason}.")
