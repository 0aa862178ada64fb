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
from . import node, tree
from .gap import Gap
from .process import Order, Process
from .protocol import Target


class Slots:
    def __init__(self, size: int, scratch: Path, poller: "select.epoll") -> None:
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
        """The runs that have ended. Whatever they left behind is killed."""
        ended = False
        with suppress(ChildProcessError):
            while (child := os.wait4(-1, os.WNOHANG))[0]:
                pid, status, resources = child
                ended = True
                if process := self.running.pop(pid, None):
                    run, cause = process.conclude(status, resources.ru_utime + resources.ru_stime, time.monotonic())
                    self._release(process)
                    if run.outcome == SOLVED and run.runtime >= 0 and not process.paused:
                        self.gap.observe(run.runtime, run.wall_time, run.cpu_time)
                    yield process, run, cause
        if ended:
            self.sort_orphans()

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
        for process in self.running.values():
            process.orphans.clear()
        for pid in tree.own_children():
            if pid in self.running:
                continue
            group, mark = os.getpgid(pid), tree.run_mark(pid)
            owner = self.running.get(group) or next((p for p in self.running.values() if p.mark == mark), None)
            if owner and not owner.stopped:
                owner.orphans.append(pid)
            else:
                tree.kill(tree.family([pid]))
