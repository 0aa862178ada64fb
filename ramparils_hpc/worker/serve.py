"""The worker's loop: take orders from the inbox, keep the slots full, append results."""

import math
import os
import select
import signal
import time
from contextlib import suppress
from pathlib import Path

from .. import mailbox
from ..messages import Beat, Bye, Closing, Crowded, Done, Greeting, Hello, LowerBound, SolverSeen, ToDriver
from ..records import CAPPED, CONTROL, CRASHED, SOLVED, UNSOLVED, Run, RunKey
from ..target.answer import Answer
from ..target.identity import SolverFiles
from ..target.target import NO_CUTOFF, Target
from . import node
from .ending import KILLED, observation
from .orders import OrderTaker
from .process import Process
from .slots import Slots

STALL = 1.5
# NFS can deny for a minute that a file exists.
MISSING_INBOX = 90.0
# Slurm signals the solvers and us in no set order, so a result may be the work of a signal that is still to reach us.
HOLD_FAILURE, HOLD_QUALITY = 0.5, 0.05
OOM_MEMORY = 2.0  # a crash this soon after the kernel killed a process for memory is put down to that
_BELL_IN, _BELL_OUT = 0, 1


class Worker(OrderTaker):
    """Does the runs that the driver orders, and reports their results.

    With `attached`, stdin and stdout are pipes to a driver on this machine, which signal that there is a new message.
    """

    def __init__(self, stem: Path, out: int, size: int, deadline: float, scratch: Path, *, attached: bool) -> None:
        super().__init__(poll_interval=0.1)
        self._inbox = mailbox.Reader(stem.with_suffix(".in"), replaceable=True)
        self._out, self._deadline, self._attached = out, deadline, attached
        self._node = node.describe(size)
        self._poller = select.epoll()
        self._slots = Slots(size, scratch, self._poller)
        self._outbox: list[ToDriver] = []
        self._held: list[tuple[float, Run, str]] = []
        self._target: Target | None = None
        self._solver: SolverFiles | None = None
        self._oom_kills, self._oom_seen, self._next_oom_look = node.oom_kills(), -math.inf, 0.0
        self._leaving = ""
        self._signalled = False
        self._orphan_exit, self._longest = math.inf, 0.0
        self._heard = self._spoke = self._found = self._awake = self._next_read = time.monotonic()
        self._wake, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._on_signal)
        self._poller.register(self._wake, select.EPOLLIN)
        if attached:
            os.set_blocking(_BELL_OUT, False)
            self._poller.register(_BELL_IN, select.EPOLLIN)

    def _on_signal(self, *_: object) -> None:
        self._signalled = True

    def serve(self) -> None:
        while not self._leaving or self._slots.running or self._held:
            now = self._wait()
            for process, run, cause in self._slots.reap():
                self._conclude(process, run, cause, now)
            if self._signalled:
                self.say(Bye("a signal ended it, as on preemption or scancel"))
                self._flush(now)
                return
            if now >= self._next_read:
                self._read_inbox(now)
            self._watch(now)
            self._fill(now)
            self._flush(now)
        self.say(Bye(self._leaving))
        self._flush(time.monotonic())

    def _wait(self) -> float:
        due = min(self._next_read, self._slots.due, *(release for release, _, _ in self._held))
        timeout = max(0.0, min(due - time.monotonic(), 0.5))
        for descriptor, _ in self._poller.poll(timeout):
            if descriptor == self._wake:
                os.read(descriptor, 2**16)
            elif descriptor != _BELL_IN:
                self._slots.read(descriptor)
            elif os.read(descriptor, 2**16):
                self._next_read = 0.0
            else:
                self._poller.unregister(descriptor)
                self._leave("its driver is gone", cancel=True)
        now = time.monotonic()
        if now - self._awake > timeout + STALL:
            # We were frozen. That is neither the solvers' time nor the driver's silence.
            lost = now - self._awake
            self._heard += lost
            self._found += lost
            for process in self._slots.running.values():
                pause = min(lost, now - process.started)
                process.started += pause
                process.paused += pause
        self._awake = now
        return now

    def _conclude(self, process: Process, run: Run, cause: str, now: float) -> None:
        self._longest = max(self._longest, run.wall_time)
        # A wrapper that reads the wall clock has counted a freeze as solving.
        tainted = process.paused and (run.outcome == CRASHED or run.runtime > 1.05 * run.wall_time)
        if tainted and run.outcome != CAPPED:
            self.hand_back(process.order)
            return
        out_of_memory = run.outcome == CRASHED and self._ran_out_of_memory(now)
        if (out_of_memory or cause.startswith(KILLED)) and process.had_neighbours and run.purpose != CONTROL:
            self.say(Crowded(self._placed(run)))
            return
        if out_of_memory and cause.startswith(KILLED):
            run, cause = run._replace(status="MEMOUT", outcome=UNSOLVED, runtime=run.wall_time, censored=True), ""
        elif out_of_memory:
            cause = f"memory ran out on this node, and {cause}"
        hold = 0.0
        if self._node.job_id and not process.stopped:
            hold = HOLD_QUALITY * process.target.quality if run.outcome == SOLVED else HOLD_FAILURE
        self._report(run, cause, now + hold if hold else None)

    def _ran_out_of_memory(self, now: float) -> bool:
        self._next_oom_look = now + OOM_MEMORY
        if (kills := node.oom_kills()) != self._oom_kills:
            self._oom_kills, self._oom_seen = kills, now
        return now - self._oom_seen < OOM_MEMORY

    def say(self, message: ToDriver) -> None:
        self._outbox.append(message)

    def _placed(self, run: Run) -> Run:
        return run._replace(host=self._node.host, job_id=self._node.job_id)

    def _report(self, run: Run, cause: str, release: float | None = None) -> None:
        if release is not None:
            self._held.append((release, run, cause))
        elif run.outcome == SOLVED or not self._signalled:
            self.say(Done(self._placed(run), cause))

    def _read_inbox(self, now: float) -> None:
        self._next_read = now + self.poll_interval
        messages = []
        with suppress(OSError):
            messages = self._inbox.read()
            self._found = now
        for message, _ in messages:
            self._heard = now
            self.obey(message)
        if now - self._heard > self._orphan_exit or now - self._found > MISSING_INBOX:
            self._leave("its driver went silent", cancel=False)

    def greet(self, greeting: Greeting) -> None:
        target = self._target = greeting.target
        self._orphan_exit = greeting.orphan_exit
        os.chdir(target.execdir)
        call = target.command.line if target.command else target.algo
        self._solver = SolverFiles(call, Path(target.execdir), target.depends_on)
        keys = [process.order.key for process in self._slots.running.values() if process.order.purpose != CONTROL]
        keys += [run.key for _, run, _ in self._held if run.purpose != CONTROL]
        self.say(Hello(greeting.token, self._node, keys))
        self.say(SolverSeen(self._solver.identity))
        if self._leaving:
            self.say(Closing())

    def stop_run(self, key: RunKey) -> None:
        for process in self._slots.running.values():
            if process.order.is_for(key):
                process.stop("CAPPED", self._slots.gap)

    def quit(self) -> None:
        self._leave("it was dismissed", cancel=True)

    def _leave(self, reason: str, *, cancel: bool) -> None:
        if not self._leaving:
            self._leaving = reason
            self.say(Closing())
        if cancel:
            for process in self._slots.running.values():
                process.stop("CAPPED", self._slots.gap)

    def _watch(self, now: float) -> None:
        if due := [process for process in self._slots.running.values() if process.due <= now]:
            self._slots.sort_orphans()
            for process in due:
                interval = 0.0 if self._attached else self.poll_interval
                if bound := process.check(now, self._slots.gap, interval, len(self._slots.running)):
                    self.say(LowerBound(process.order.key, round(bound, 6)))
        if now >= self._next_oom_look:
            self._ran_out_of_memory(now)
        held, self._held = self._held, []
        for release, run, cause in held:
            self._report(run, cause, release if release > now else None)

    def _fill(self, now: float) -> None:
        while self.queue and self._target and (self._leaving or self._slots.fits(self.queue[0])):
            order = self.queue.popleft()
            if now + self._time_for(order.key.cutoff, self._target) > self._deadline:
                self._leave(mailbox.TIME_IS_UP, cancel=False)
            if self._leaving:
                self.hand_back(order)
                continue
            try:
                self._slots.start(order, self._target)
            except BlockingIOError:  # out of processes, which is not the solver's fault
                self.queue.appendleft(order)
                return
            except OSError as error:
                self._report(
                    observation(order, Answer(), CRASHED), f"it could not be started: {error}. Is it on the PATH there?"
                )

    def _time_for(self, cutoff: float, target: Target) -> float:
        """The time that a run may need. Without a cutoff, that is judged by the longest so far."""
        return target.wall_limit(cutoff) if cutoff < NO_CUTOFF else 2 * self._longest

    def _flush(self, now: float) -> None:
        if not self._outbox and now - self._spoke < mailbox.BEAT:
            return
        if self._solver and self._solver.look():  # ahead of the results, which may be the changed solver's
            rest = [message for message in self._outbox if not isinstance(message, SolverSeen)]
            self._outbox = [SolverSeen(self._solver.identity), *rest]
        mailbox.append(self._out, mailbox.encode(self._outbox or [Beat()]), sync=not self._attached)
        self._outbox.clear()
        self._spoke = now
        if self._attached:
            with suppress(BlockingIOError, BrokenPipeError):
                os.write(_BELL_OUT, b".")
