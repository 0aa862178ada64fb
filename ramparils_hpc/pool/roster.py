"""Keeps as many workers as are wanted: adopts, launches, dismisses and replaces them."""

import re
from collections.abc import Callable, Mapping

from ..backends.base import Backend
from ..errors import TuningError
from ..mailbox import BEAT, TIME_IS_UP
from ..messages import Greeting, Node, Quit
from .member import CLOSING, PENDING, UP, Member

WORRYING_SILENCE, FATAL_SILENCE = 3 * BEAT, 120.0
MAX_FAILED_STARTS, PAUSE_AFTER_FAILED_STARTS = 3, 600.0
EAGER_FOR = 60.0
_OUT_OF_MEMORY = re.compile(r"oom[-_]kill|OUT_OF_MEMORY|exceeded (\w+ )?memory limit", re.IGNORECASE)


class Roster:
    def __init__(
        self,
        backend: Backend,
        greeting: Greeting,
        idle_exit: float,
        say: Callable[[str], None],
        alert: Callable[[str], None],
        lose: Callable[[Member, bool], None],
    ) -> None:
        self._backend, self._greeting, self._idle_exit = backend, greeting, idle_exit
        self._say, self._alert, self._lose = say, alert, lose
        self.members: dict[str, Member] = {}
        self.retired: list[str] = []
        self.cpu_models: set[str] = set()
        self._wanted = backend.workers
        self._faults: list[str] = []
        self._paused_until = self._awake = backend.now()

    @property
    def up(self) -> list[Member]:
        return [member for member in self.members.values() if member.state == UP]

    def inherit(self, offsets: Mapping[str, int]) -> None:
        for link, keep in self._backend.inherit(self._greeting, offsets):
            member = self.members[link.name] = Member(link, self._backend.now(), inherited=True)
            if link.name in offsets:
                member.node = Node("", "", "", 0)  # it has started, and will say more when it greets us
            if not keep:
                self.dismiss(member)

    def welcome(self, member: Member, node: Node, *, ours: bool) -> None:
        member.node, member.used, member.next_read = node, member.heard, 0.0
        if node.host in self._backend.placement.dropped:  # it was queued before its node was dropped
            self.dismiss(member)
        if ours and not member.dismissed:
            member.state = UP
            self.cpu_models.add(node.cpu_model)
            self._say(f"Worker {member.link.name} is up: host={node.host} job={node.job_id} cpu={node.cpu_model}")

    def credit(self, member: Member) -> None:
        """Notes that the worker has done a run, which proves that it started properly."""
        if not member.productive:
            member.productive = True
            self._faults.clear()

    def dismiss(self, member: Member) -> None:
        if not member.dismissed:
            member.dismissed, member.state = True, CLOSING
            member.outbox.append(Quit())

    def drop(self, host: str, reason: str) -> None:
        """Gives up the workers on a faulty node. Those that replace them stay off it."""
        self._backend.placement.dropped[host] = reason
        for member in self.members.values():
            if member.host == host:
                self.dismiss(member)

    def _now(self) -> float:
        now = self._backend.now()
        if now - self._awake > WORRYING_SILENCE:  # the driver was frozen, so the silence is not the workers'
            for member in self.members.values():
                member.heard = member.used = now
        self._awake = now
        return now

    def ended(self) -> list[tuple[Member, str | None]]:
        now = self._now()
        worried = any(
            now - m.heard > WORRYING_SILENCE if m.node else now - m.heard < EAGER_FOR for m in self.members.values()
        )
        endings = self._backend.ended(self.members, worried=worried)
        return [(self.members[name], fault) for name, fault in endings if name in self.members]

    def farewell(self, member: Member, reason: str, *, died: bool) -> None:
        """Takes a worker's last message. If it never started, its log will say more once the backend sees it end."""
        if member.node:
            killed = died and "signal" in reason
            fault = "Its set-up left it no time for a whole run. Raise slurm.time." if reason == TIME_IS_UP else None
            self.retire(member, reason, f"{reason}; see its log in workers/." if died else fault, died=killed)

    def retire(self, member: Member, reason: str, fault: str | None, *, died: bool) -> None:
        if self.members.pop(member.link.name, None) is None:
            return
        self._lose(member, died)
        member.link.close()
        self.retired.append(member.link.name)
        if member.dismissed:
            return
        job = f" (job {member.node.job_id})" if member.node and member.node.job_id else ""
        if fault and _OUT_OF_MEMORY.search(fault):
            reason = "Slurm killed it for using too much memory. Raise slurm.mem_per_cpu, or set memory_limit"
        self._alert(f"Worker {member.link.name}{job} is gone: {reason}.")
        if fault is not None and not (member.inherited or member.productive or (died and member.node)):
            self._faults.append(fault)

    def maintain(self, *, starved: bool) -> None:
        now = self._now()
        for member in list(self.members.values()):
            if member.runs:
                member.used = now
            if member.node and now - member.heard > FATAL_SILENCE:
                self._backend.cancel(member.link.name)
                self.retire(member, "it went silent", None, died=False)
            elif member.state == UP and now - member.used > self._idle_exit and len(self.up) > 1:
                self._say(f"Worker {member.link.name} has nothing to do, and is dismissed.")
                self._wanted = len(self.up) - 1
                self.dismiss(member)
        if starved and all(member.runs for member in self.up):
            self._wanted = self._backend.workers
        placement = self._backend.placement
        wanted = self._wanted + bool(placement.doubted and not placement.nowhere_else)
        kept = [member for member in self.members.values() if not member.dismissed]
        for member in sorted(kept, key=lambda member: member.state == PENDING)[wanted:]:
            self.dismiss(member)
        for member in [m for m in self.members.values() if m.dismissed and not m.node]:
            self._backend.cancel(member.link.name)
        self._check_starts(now)
        missing = max(0, wanted - len(kept)) if now >= self._paused_until or not self.up else 0
        for link in self._backend.launch(missing, self._greeting):
            self.members[link.name] = Member(link, now)

    def _check_starts(self, now: float) -> None:
        if len(self._faults) < MAX_FAILED_STARTS:
            return
        report = f"{len(self._faults)} workers in a row failed to start.\n{self._faults[-1]}"
        if not self.up:
            raise TuningError(report)
        self._alert(f"{report}\nGoing on with the others for now.")
        self._faults.clear()
        self._paused_until = now + PAUSE_AFTER_FAILED_STARTS

    def close(self, *, cancel: bool) -> None:
        self._backend.close(cancel=cancel)
        for member in self.members.values():
            member.link.close()
            if cancel and not member.node:
                self.retired.append(member.link.name)
        self.members.clear()
