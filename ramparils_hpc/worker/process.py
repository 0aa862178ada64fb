"""One solver run in progress: starting it, reading its output, and holding it to its limits."""

import errno
import fcntl
import math
import os
import signal
import time
from contextlib import suppress

from ..records import BEHIND, Run
from ..target.answer import Answer
from ..target.output import Lines
from ..target.target import Target, plain_words
from . import tree
from .ending import Ending, interpret
from .gap import Gap
from .orders import Order
from .stopwatch import Stopwatch
from .trace import Trace, open_terminal

TAIL, USUAL_PIPE, LARGE_PIPE = 2000, 2**16, 2**20
TERMINAL_READS = 64  # empty a terminal, which gives 4 kB at a time
_F_SETPIPE_SZ = 1031  # which the fcntl of a Python built for an old kernel lacks
# A busy run that has had less than its cutoff in CPU time may take this many times its wall limit.
MAX_STRETCH = 10
BUSY_SHARE = 0.02
MEMORY_INTERVAL = 0.1
FIRST_REPORT, REPORT_GROWTH = 0.05, 1.25


class Process:
    def __init__(self, order: Order, target: Target, slot: int, env: dict[bytes, bytes]) -> None:
        self.order, self.target, self.slot = order, target, slot
        self.mark = env[tree.RUN_VARIABLE.encode()]
        self.stopped: str | None = None  # the status that the worker gave it, if the worker killed it
        self.orphans: list[int] = []
        self.orphans_cpu = 0.0  # of those that have ended
        self.paused = 0.0
        self.had_neighbours = False
        self._lines = Lines()
        self._answer: Answer | None = None
        self._found: dict[str, str] = {}
        self._overtime = False
        self._bound = self._cpu = 0.0
        self._sample: tuple[float, float] | None = None
        self._stopwatch = Stopwatch(target.clock, target.cpus)
        cutoff = order.key.cutoff
        self._limit = target.wall_limit(cutoff)
        self._next_limit = max(self._limit - 0.5, cutoff)
        # An anytime solver that was told the cutoff gets a moment to end by itself, and to print its best.
        told = target.command and target.quality and "{cutoff}" in target.command.line
        self._time_limit = (cutoff + self._limit) / 2 if told else cutoff
        self._next_look = min(self._time_limit, self._stopwatch.step(0)) if target.command else math.inf
        self._next_memory = MEMORY_INTERVAL if target.memory_limit else math.inf
        self._next_report = math.inf if order.cap is None else min(FIRST_REPORT, order.cap)
        self._patience = order.patience or math.inf
        pattern, self._has_ended = target.curve_pattern, False
        self._trace = Trace(pattern, -1 if target.maximize else 1, order.pace) if pattern else None
        self._next_pace = self._trace.next_check if self._trace else math.inf
        self.stdout, out = open_terminal() if self._trace else os.pipe2(os.O_CLOEXEC)
        self.stderr, err = os.pipe2(os.O_CLOEXEC)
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
            data = os.read(pipe, LARGE_PIPE)
        except BlockingIOError:
            return None
        except OSError as error:
            if error.errno != errno.EIO:  # which is how a terminal ends
                raise
            data = b""
        if len(data) == USUAL_PIPE:  # the solver is waiting for us, and a larger pipe needs fewer turns
            with suppress(OSError):
                fcntl.fcntl(pipe, _F_SETPIPE_SZ, LARGE_PIPE)
        self.tails[pipe] = (self.tails[pipe] + data[-TAIL:])[-TAIL:]
        if pipe == self.stdout and self._answer is None and (lines := self._lines.feed(data)):
            if self._trace:
                self._trace.read(lines, self._clock)
            if self.target.command:
                self.target.command.scan(lines, self._found)
            else:
                self._answer = self.target.find_answer(lines)
        return data

    def _clock(self) -> float:
        """The runtime so far, for the curve. A wrapper's is its wall time."""
        if self._has_ended:
            return math.inf
        wall = time.monotonic() - self.started
        return self._runtime_so_far(wall) if self.target.command else wall

    @property
    def reported_time(self) -> float:
        """The runtime in the wrapper's result line, or 0."""
        return self._answer.runtime if self._answer else 0.0

    @property
    def due(self) -> float:
        """When `check` has something to do."""
        if self.stopped:
            return math.inf
        limits = self._next_limit, self._next_look, self._next_memory, self._next_pace, self._patience
        return self.started + min(*limits, self._next_report)

    def check(self, now: float, gap: Gap, interval: float, neighbours: int) -> float | None:
        """Enforces the limits. Returns a new lower bound on the runtime, at most once per poll `interval`."""
        wall = now - self.started
        if wall >= self._next_memory:
            self._next_memory = wall + max(MEMORY_INTERVAL, min(1.0, wall / 100))
            if tree.usage(self._family())[1] > (self.target.memory_limit or math.inf):
                self.stop("MEMOUT", gap)
        if wall >= self._next_look:
            self._enforce_time_limit(wall, gap, neighbours)
        if wall >= self._next_limit and not self._may_go_on(wall):
            self.stop("TIMEOUT", gap)
        if wall >= self._patience:
            self.stop("CAPPED", gap)
        if self._trace and wall >= self._next_pace:
            self.read(self.stdout)
            if self._trace.is_behind(runtime := self._clock()):
                self.stop(BEHIND, gap)
            self._next_pace = wall + max(self._trace.next_check - runtime, 0.005)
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

    def _cpu_so_far(self, pids: list[int]) -> float:
        return tree.usage(pids)[0] + self.orphans_cpu

    def _runtime_so_far(self, wall: float) -> float:
        """The runtime so far of a run that is given by `command`."""
        pids, cpus = self._family(), self.target.cpus
        # A child that ends between two reads makes all seem asleep, so that is looked at twice.
        ready = tree.ready_threads(pids, cpus) or tree.ready_threads(self._family(), cpus)
        self._stopwatch.look(wall, self._cpu_so_far(pids), ready)
        return self._stopwatch.seconds

    def _lower_bound(self, wall: float, gap: Gap) -> float:
        """A lower bound on the runtime that the run will have."""
        if self.target.command:
            return self._runtime_so_far(wall)
        bound = gap.bound(wall)
        return min(bound, self._cpu_so_far(self._family())) if bound and gap.cpu_bound else bound

    def _enforce_time_limit(self, wall: float, gap: Gap, neighbours: int) -> None:
        left = self._time_limit - self._runtime_so_far(wall)
        self._next_look = wall + min(max(left, 0.01), self._stopwatch.step(neighbours)) if left > 0 else math.inf
        if left <= 0 and self.target.quality:
            self._overtime = True
            tree.kill(self._family(), signal.SIGTERM)
        elif left <= 0:
            self.stop("TIMEOUT", gap)

    def _may_go_on(self, wall: float) -> bool:
        cpu = self._cpu_so_far(self._family())
        before, self._sample = self._sample, (wall, cpu)
        if before is None:
            self._next_limit = max(self._limit, wall + 0.05)
            return True
        self._next_limit = wall + 0.5
        busy = cpu - before[1] > BUSY_SHARE * (wall - before[0])
        used = self._runtime_so_far(wall) if self.target.command else cpu
        return busy and used < self.order.key.cutoff and wall < MAX_STRETCH * self._limit

    def _family(self) -> list[int]:
        return tree.family([self.pid, *self.orphans])

    def stop(self, status: str, gap: Gap) -> None:
        if self.stopped:
            return
        pids = self._family()
        self._cpu = self._cpu_so_far(pids)
        self._bound = self._lower_bound(time.monotonic() - self.started, gap)
        self.stopped = status
        tree.kill(pids)

    def conclude(self, wait_status: int, cpu: float, now: float, gap: Gap) -> tuple[Run, str]:
        """What was observed, and for a crash its cause and last output. `cpu` is that of the first process."""
        code, wall = os.waitstatus_to_exitcode(wait_status), now - self.started
        cpu = max(self._cpu, cpu + (0.0 if self.stopped else self._cpu_so_far(tree.family(self.orphans))))
        self._has_ended = True
        for pipe in self.tails:
            for _ in range(TERMINAL_READS if self._trace else 1):
                if not self.read(pipe):
                    break
        if command := self.target.command:
            command.scan(self._lines.unfinished, self._found, cut=code < 0)
            self._stopwatch.stop(wall, cpu)
        elif self._answer is None and code == 0:
            self._answer = self.target.find_answer(self._lines.unfinished, cut=True)
        # The wrapper is killed before its children, so any other ending means that it finished first.
        stopped = "TIMEOUT" if self._overtime else self.stopped if code == -signal.SIGKILL else None
        runtime = self._bound if stopped else self._stopwatch.seconds
        output = self.tails[self.stdout], self.tails[self.stderr]
        curve = self._trace.points(self._stopwatch.seconds if command else wall) if self._trace else ()
        if curve and not command and stopped == BEHIND:
            runtime = wall  # the clock of a wrapper's curve
        ending = Ending(code, stopped, wall, cpu, runtime, self._answer, self._found, *output, curve)
        return interpret(self.order, self.target, ending, gap)


def report_step(wall: float, interval: float) -> float:
    return max(FIRST_REPORT, 2 * interval, wall * (REPORT_GROWTH - 1))


def _spawn(algo: str, arguments: list[str], env: dict[bytes, bytes], out: int, err: int) -> int:
    """Starts the solver.

    Only `algo` is shell text; the arguments reach it as they are. If it is plain words, no shell is started.
    """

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
