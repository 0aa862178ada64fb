"""One wrapper process, from its start to what was observed of it."""

import math
import os
import signal
import time
from typing import NamedTuple

from ..records import CAPPED, CRASHED, SOLVED, UNSOLVED, Run, RunKey
from . import tree
from .command import to_number
from .gap import Gap
from .protocol import RESULT_FORMS, Answer, Target, plain_words

TAIL, LONGEST_LINE = 2000, 2**16
# A busy run that has had less than its cutoff in CPU time may take this many times its wall limit.
MAX_STRETCH = 10
BUSY_SHARE = 0.02
MEMORY_INTERVAL = 0.1
FIRST_REPORT, REPORT_GROWTH = 0.05, 1.25


class Order(NamedTuple):
    key: RunKey
    cap: float | None
    purpose: str
    alone: bool
    info: str
    active: dict[str, str]


class Process:
    def __init__(self, order: Order, target: Target, slot: int, env: dict[bytes, bytes]) -> None:
        self.order, self.target, self.slot = order, target, slot
        self.mark = env[tree.RUN_VARIABLE.encode()]
        self.answer: Answer | None = None
        self.stopped: str | None = None  # the status that the worker gave it, if the worker killed it
        self.orphans: list[int] = []
        self.paused = 0.0
        self._line = b""
        self._found: dict[str, str] = {}
        self._overtime = False
        self._bound = self._cpu = 0.0
        self._sample: tuple[float, float] | None = None
        cutoff = order.key.cutoff
        self._limit = target.wall_limit(cutoff)
        self._next_limit = max(self._limit - 0.5, cutoff)
        # An anytime solver that was told the cutoff gets a moment to end by itself, and to print its best.
        told = target.command and target.quality and "{cutoff}" in target.command.line
        self._cpu_limit = (cutoff + self._limit) / 2 if told else cutoff
        self._next_cpu = self._cpu_limit if target.command else math.inf
        self._next_memory = MEMORY_INTERVAL if target.memory_limit else math.inf
        self._next_report = math.inf if order.cap is None else min(FIRST_REPORT, order.cap)
        (self.stdout, out), (self.stderr, err) = os.pipe2(os.O_CLOEXEC), os.pipe2(os.O_CLOEXEC)
        self.tails = {self.stdout: b"", self.stderr: b""}
        self.started = time.monotonic()
        try:
            self.pid = _spawn(target.algo, target.arguments(order.key, order.info, order.active), env, out, err)
        except OSError:
            self.close()
            raise
        finally:
            os.close(out)
            os.close(err)
        for pipe in self.tails:
            os.set_blocking(pipe, False)

    def close(self) -> None:
        for pipe in self.tails:
            os.close(pipe)

    def read(self, pipe: int) -> bytes | None:
        """Takes what has been printed: empty at the end, None if there is nothing yet. Only a tail is kept."""
        try:
            data = os.read(pipe, 2**20)
        except BlockingIOError:
            return None
        self.tails[pipe] = (self.tails[pipe] + data[-TAIL:])[-TAIL:]
        if pipe == self.stdout and self.answer is None:
            lines, _, rest = (self._line + data).rpartition(b"\n")
            self._line = rest[:LONGEST_LINE]
            self._scan(lines)
        return data

    def _scan(self, lines: bytes) -> None:
        if self.target.command:
            self.target.command.scan(lines, self._found)
        elif self.answer is None:
            self.answer = self.target.find_answer(lines)

    @property
    def due(self) -> float:
        """When `check` has something to do."""
        return (
            math.inf
            if self.stopped
            else self.started + min(self._next_limit, self._next_cpu, self._next_memory, self._next_report)
        )

    def check(self, now: float, gap: Gap, interval: float) -> float | None:
        """Enforces the limits. Returns a new lower bound on the runtime, at most once per poll `interval`."""
        wall = now - self.started
        if wall >= self._next_memory:
            self._next_memory = wall + max(MEMORY_INTERVAL, min(1.0, wall / 100))
            if tree.usage(self._family())[1] > (self.target.memory_limit or math.inf):
                self.stop("MEMOUT", gap)
        if wall >= self._next_cpu:
            self._enforce_cpu_limit(wall, gap)
        if wall >= self._next_limit and not self._may_go_on(wall):
            self.stop("TIMEOUT", gap)
        if self.stopped or self.order.cap is None or wall < self._next_report:
            return None
        bound = self._lower_bound(wall, gap)
        if bound > self.order.cap:
            self.stop("CAPPED", gap)
            return None
        until_cap = max(
            self.order.cap - bound, 0.002, 0 if self.target.command else gap.wall_for(self.order.cap) - wall
        )
        self._next_report = wall + min(until_cap, report_step(wall, interval))
        return min(bound, self.order.key.cutoff) or None

    def _lower_bound(self, wall: float, gap: Gap) -> float:
        """On the runtime that the run will have. Without a wrapper that is its CPU time."""
        bound = math.inf if self.target.command else gap.bound(wall)
        return min(bound, tree.usage(self._family())[0]) if bound and (gap.cpu_bound or self.target.command) else bound

    def _enforce_cpu_limit(self, wall: float, gap: Gap) -> None:
        left = self._cpu_limit - tree.usage(self._family())[0]
        self._next_cpu = wall + max(left, 0.01) if left > 0 else math.inf
        if left <= 0 and self.target.quality:
            self._overtime = True
            tree.kill(self._family(), signal.SIGTERM)
        elif left <= 0:
            self.stop("TIMEOUT", gap)

    def _may_go_on(self, wall: float) -> bool:
        cpu = tree.usage(self._family())[0]
        before, self._sample = self._sample, (wall, cpu)
        if before is None:
            self._next_limit = max(self._limit, wall + 0.05)
            return True
        self._next_limit = wall + 0.5
        busy = cpu - before[1] > BUSY_SHARE * (wall - before[0])
        return busy and cpu < self.order.key.cutoff and wall < MAX_STRETCH * self._limit

    def _family(self) -> list[int]:
        return tree.family([self.pid, *self.orphans])

    def stop(self, status: str, gap: Gap) -> None:
        if self.stopped:
            return
        pids = self._family()
        self._cpu = tree.usage(pids)[0]
        self._bound = self._lower_bound(time.monotonic() - self.started, gap)
        self.stopped = status
        tree.kill(pids)

    def conclude(self, wait_status: int, cpu: float, now: float) -> tuple[Run, str]:
        """What was observed, and for a crash its cause and last output."""
        key, wall = self.order.key, now - self.started
        for pipe in self.tails:
            self.read(pipe)
        self._scan(self._line)
        code, cpu = os.waitstatus_to_exitcode(wait_status), max(cpu, self._cpu)
        answer, cause = self.answer or Answer(), ""
        form = RESULT_FORMS[self.target.protocol]
        silence = f"it exited with status {code} and left no valid result line on stdout, of the exact form `{form}`"
        if self.target.command:
            status, silence = self.target.command.status(code, self._found)
            answer = Answer(status, round(cpu, 6), to_number(self._found.get("quality")))
        # The wrapper is killed before its children, so any other ending means that it finished first.
        stopped = "TIMEOUT" if self._overtime else self.stopped if code == -signal.SIGKILL else None
        if stopped in ("TIMEOUT", "MEMOUT"):
            outcome, answer = UNSOLVED, Answer(stopped, min(wall, key.cutoff), answer.quality)
        elif stopped:
            outcome, answer = CAPPED, Answer("CAPPED", round(min(self._bound, key.cutoff), 6))
        elif code < 0:
            outcome, cause = CRASHED, f"it was killed by signal {-code} ({signal.strsignal(-code)})"
        elif answer.status or self.answer:
            outcome, cause = self.target.judge(answer, key.cutoff)
        else:
            outcome, cause = CRASHED, silence
        if cause:
            for name, pipe in (("stdout", self.stdout), ("stderr", self.stderr)):
                if text := self.tails[pipe].decode(errors="replace").rstrip():
                    cause += f"\n{name}:\n{text}"
        return observation(self.order, answer, outcome, wall, cpu), cause


def report_step(wall: float, interval: float) -> float:
    return max(FIRST_REPORT, 2 * interval, wall * (REPORT_GROWTH - 1))


def observation(order: Order, answer: Answer, outcome: str, wall: float = 0.0, cpu: float = 0.0) -> Run:
    status, runtime, quality, runhash = answer
    censored = outcome not in (SOLVED, CRASHED)
    times = round(wall, 6), round(cpu, 6)
    return Run(*order.key, status or "CRASHED", outcome, runtime, censored, quality, runhash, *times, order.purpose)


def _spawn(algo: str, arguments: list[str], env: dict[bytes, bytes], out: int, err: int) -> int:
    """Only `algo` is shell text; the arguments reach it as they are. Plain words skip the shell's start-up."""

    def start(*command: str) -> int:
        return os.posix_spawnp(
            (command or arguments)[0],
            [*command, *arguments],
            env,
            file_actions=[
                (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
                (os.POSIX_SPAWN_DUP2, out, 1),
                (os.POSIX_SPAWN_DUP2, err, 2),
            ],
            setpgroup=0,  # not setsid, which the Pythons of conda, built for an old glibc, lack
            setsigdef=[signal.SIGPIPE, signal.SIGXFSZ],
        )

    if not algo:
        return start()
    if words := plain_words(algo):
        try:
            return start(*words)
        except OSError:
            pass  # a shell builtin, a script without #!, or a fault that the shell words best
    return start("/bin/sh", "-c", f'{algo} "$@"', "sh")
