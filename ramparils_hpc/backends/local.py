"""One worker on this machine, tied to the driver by pipes so that it ends when the driver does."""

import math
import os
import select
import subprocess
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

import psutil

from ..messages import Greeting
from ..worker import launch, tree
from . import files
from .base import Ending, Link, Placement

WORKER_VARIABLE = "RAMPARILS_WORKER"


class LocalBackend:
    workers, orphan_exit, polled, real_time = 1, math.inf, False, True

    def __init__(self, folder: Path, slots: int) -> None:
        self.slots = slots
        self.reasons: list[str] = []
        self.placement = Placement(has_choice=False)
        self._folder = folder
        self._children: dict[str, tuple[subprocess.Popen[bytes], files.FileLink]] = {}

    def now(self) -> float:
        return time.monotonic()

    def wait(self, seconds: float) -> None:
        bells = select.poll()
        for child, _ in self._children.values():
            bells.register(child.stdout or -1, select.POLLIN)
        for bell, _ in bells.poll(seconds * 1000):
            if not os.read(bell, 2**16):
                time.sleep(0.002)  # the worker is on its way out

    def inherit(self, greeting: Greeting, offsets: Mapping[str, int]) -> list[tuple[Link, bool]]:
        return [(link, False) for link in files.take_over(self._folder, greeting, offsets, sync=True)]

    def launch(self, count: int, greeting: Greeting) -> list[Link]:
        if not count:
            return []
        stem = files.new_batch(self._folder) / "0"
        files.create_mailbox(stem, greeting)
        with stem.with_suffix(".log").open("ab") as log:
            child = subprocess.Popen(
                launch.command(stem, self.slots),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=launch.HOME,
                env=os.environ | {WORKER_VARIABLE: str(stem)},
                start_new_session=True,
            )
        assert child.stdin
        link = files.FileLink(stem, sync=False)
        link.bell = child.stdin.fileno()
        os.set_blocking(link.bell, False)
        self._children[link.name] = child, link
        return [link]

    def ended(self, names: Collection[str], *, worried: bool) -> list[Ending]:
        gone = [name for name, (child, _) in self._children.items() if child.poll() is not None]
        for name in gone:
            self.cancel(name)
        inherited = [name for name in names if name not in self._children and name not in gone]
        if inherited:
            marked = self._marked()
            gone += [name for name in inherited if not any(_is_worker(p) for p in marked.get(name, []))]
            tree.kill(process.pid for name in gone for process in marked.get(name, []))
        return [Ending(name, files.log_tail((self._folder / name).with_suffix(".log"))) for name in gone]

    def _marked(self) -> dict[str, list[psutil.Process]]:
        """The processes of this directory's workers, and their solvers, by worker."""
        found: dict[str, list[psutil.Process]] = {}
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                stem = Path(process.environ().get(WORKER_VARIABLE, ""))
                if stem.parent.parent == self._folder:
                    found.setdefault(files.name_of(stem), []).append(process)
        return found

    def cancel(self, name: str) -> None:
        if name not in self._children:
            return
        child, link = self._children.pop(name)
        link.bell = None
        with suppress(subprocess.TimeoutExpired):
            child.communicate(timeout=2)  # closes stdin, which tells the worker to end
        if child.returncode != 0:
            # Both of its processes may have been killed at once, and then no one else is left to clean up.
            tree.kill(tree.family(process.pid for process in self._marked().get(name, [])))
            child.kill()
            child.communicate()

    def close(self, *, cancel: bool) -> None:
        for name in list(self._children):
            self.cancel(name)


def _is_worker(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return tree.RUN_VARIABLE not in process.environ()
    return False
