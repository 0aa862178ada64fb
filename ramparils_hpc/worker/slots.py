"""The wrappers that a worker has running: their CPUs, scratch folders, output and descendants."""

import math
import os
import select
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

from ..records import SOLVED, Run
from ..target.target import Target
from . import node, tree
from .gap import Gap
from .orders import Order
from .process import Process


class Slots:
    def __init__(self, size: int, scratch: Path, poller: select.epoll) -> None:
        self.running: dict[int, Process] = {}
        self.gap = Gap()
        self._free = list(reversed(range(size)))
        self._scratch = [os.fsencode(scratch / str(slot)) for slot in range(size)]
        self._cpus = node.cpu_sets(size)
        self._all_cpus = os.sched_getaffinity(0)
        self._poller = poller
        self._pipes: dict[int, Process] = {}
        self._serial = count()
        self._env = {name: value for name, value in os.environb.items() if name != b"RAMPARILS_SEED"}
        for folder in self._scratch:
            os.mkdir(folder)

    def fits(self, order: Order) -> bool:
        if self.running and (order.alone or next(iter(self.running.values())).order.alone):
            return False
        return bool(self._free)

    def start(self, order: Order, target: Target) -> None:
        slot = self._free[-1]
        env = self._env | {
            b"TMPDIR": self._scratch[slot],
            b"PWD": os.fsencode(target.execdir),
            tree.RUN_VARIABLE.encode(): b"%d" % next(self._serial),
        }
        if order.key.seed >= 0:
            env[b"RAMPARILS_SEED"] = b"%d" % order.key.seed
        if self._cpus:
            os.sched_setaffinity(0, self._cpus[slot])  # inherited, so no child starts unpinned
        try:
            process = Process(order, target, slot, env)
        finally:
            if self._cpus:
                os.sched_setaffinity(0, self._all_cpus)
        self._free.pop()
        if self.running:
            process.had_neighbours = next(iter(self.running.values())).had_neighbours = True
        self.running[process.pid] = process
        for pipe in process.tails:
            self._pipes[pipe] = process
            self._poller.register(pipe, select.EPOLLIN)

    def read(self, pipe: int) -> None:
        if self._pipes[pipe].read(pipe) == b"":
            self._forget(pipe)

    def _forget(self, pipe: int) -> None:
        if self._pipes.pop(pipe, None):
            self._poller.unregister(pipe)

    @property
    def due(self) -> float:
        return min((process.due for process in self.running.values()), default=math.inf)

    def reap(self) -> Iterator[tuple[Process, Run, str]]:
        """The runs that have ended. Whatever they left behind is killed, and its CPU time counts as theirs."""
        ended, strays = [], False
        with suppress(ChildProcessError):
            # A child is looked at before it is reaped, while it still has a process group to tell whose it is.
            while child := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                owner = None if child.si_pid in self.running else self._owner(child.si_pid)
                _, status, resources = os.wait4(child.si_pid, 0)
                cpu = resources.ru_utime + resources.ru_stime
                if owner:
                    owner.orphans_cpu += cpu
                    owner.orphans = [pid for pid in owner.orphans if pid != child.si_pid]
                elif child.si_pid in self.running:
                    ended.append((self.running[child.si_pid], status, cpu, time.monotonic()))
                else:
                    strays = True  # one that forked as it was killed has left its child to us
        if ended or strays:
            self.sort_orphans()
        for process, status, cpu, now in ended:
            run, cause = process.conclude(status, cpu, now, self.gap)
            del self.running[process.pid]
            tree.kill(tree.family(process.orphans))
            self._release(process)
            if run.outcome == SOLVED and process.reported_time > 0 and not process.paused:
                self.gap.observe(run.runtime, run.wall_time, run.cpu_time)
            yield process, run, cause

    def _release(self, process: Process) -> None:
        for pipe in process.tails:
            self._forget(pipe)
        process.close()
        folder = self._scratch[process.slot]
        if not os.path.isdir(folder) or os.listdir(folder):
            shutil.rmtree(folder, ignore_errors=True)
            os.makedirs(folder, exist_ok=True)
        self._free.append(process.slot)

    def sort_orphans(self) -> None:
        """Gives each process that lost its parent to the run that started it, or kills it if that run is over."""
        owners = {pid: self._owner(pid) for pid in tree.own_children() if pid not in self.running}
        for process in self.running.values():
            process.orphans.clear()
        for pid, owner in owners.items():
            if owner and not owner.stopped:
                owner.orphans.append(pid)
            else:
                tree.kill(tree.family([pid]))

    def _owner(self, orphan: int) -> Process | None:
        mark = tree.run_mark(orphan)
        marked = (process for process in self.running.values() if process.mark == mark or orphan in process.orphans)
        return self.running.get(os.getpgid(orphan)) or next(marked, None)
