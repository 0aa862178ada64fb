"""Keeps track of worker jobs with few queries: one squeue for all of them, and never sacct."""

import json
import re
import shutil
import sys
import time
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from ...errors import TuningError
from ...messages import Greeting, to_json
from ...scenario.schema import Scenario, Slurm
from ...worker.launch import HOME
from .. import files
from ..base import Ending, Link, Placement
from . import array, commands
from .options import fitted, worker_options

STEADY_QUERY, WORRIED_QUERY, FIRST_QUERY = 40.0, 15.0, 3.0
FIRST_RETRY, LAST_RETRY, MAX_REFUSALS = 5.0, 300.0, 3
SUBMISSION_TIMEOUT = 180.0
_ENDED_BY_OTHERS = re.compile("CANCELLED|PREEMPTED|NODE_FAIL")


def recipe_for(slurm: Slurm, options: commands.Options, job_name: str) -> array.Recipe:
    return array.Recipe({**options, "job-name": job_name}, slurm.slots, slurm.setup, slurm.use_srun, slurm.python)


class SlurmBackend:
    polled = real_time = True

    def __init__(self, folder: Path, scenario: Scenario, slurm: Slurm, name: str, say: Callable[[str], None]) -> None:
        self.workers, self.slots, self.orphan_exit = slurm.workers, slurm.slots, slurm.orphan_exit
        self.reasons: list[str] = []
        self.placement = Placement(has_choice=True)
        self._excluding: list[str] = []
        self._folder, self._say = folder, say
        self._recipe = recipe_for(slurm, fitted(worker_options(scenario, slurm), slurm), name)
        self._named = commands.Jobs.of(self._recipe.options)
        self._jobs: dict[str, str] = {}
        self._submission: tuple[commands.Call, Path] | None = None
        self._survey: tuple[commands.Call, set[str]] | None = None
        self._cancels: list[commands.Call] = []
        self._used = False
        self._next_launch = self._last_query = self._last_wake = 0.0
        self._retry, self._refusals, self._query_gap = FIRST_RETRY, 0, FIRST_QUERY

    def now(self) -> float:
        return time.monotonic()

    def wait(self, seconds: float) -> None:
        time.sleep(max(0.0, self._last_wake + seconds - self.now()))
        self._last_wake = self.now()

    def inherit(self, greeting: Greeting, offsets: Mapping[str, int]) -> list[tuple[Link, bool]]:
        links = files.take_over(self._folder, greeting, offsets, sync=True)
        current = {batch for batch in {link.stem.parent for link in links} if self._register(batch)}
        self._last_query, self._used = 0.0 if links else self.now(), bool(links)
        return [(link, link.stem.parent in current) for link in links]

    def _register(self, batch: Path) -> list[Path]:
        """Notes the batch's jobs. Returns their mailboxes if they were made under today's settings."""
        if not (batch / array.JOBS).exists():
            return []
        record = json.loads((batch / array.JOBS).read_bytes())
        stems = {batch / str(task): job for task, job in enumerate(record["jobs"])}
        self._jobs |= {files.name_of(stem): job for stem, job in stems.items() if stem.with_suffix(".out").exists()}
        return list(stems) if array.Recipe(*record["recipe"]) == self._recipe else []

    def launch(self, count: int, greeting: Greeting) -> list[Link]:
        if self._submission:
            return self._collect(*self._submission) if self._submission[0].done(SUBMISSION_TIMEOUT) else []
        if count and self.now() >= self._next_launch:
            batch, self._used, self._excluding = files.new_batch(self._folder), True, self.placement.excluded
            order = {"recipe": self._recipe, "count": count, "greeting": to_json(greeting), "excluded": self._excluding}
            (batch / array.ORDER).write_text(json.dumps(order))
            command = [sys.executable, "-m", array.__name__, str(batch)]
            self._submission = commands.Call(command, self._recipe.options | {"signal": "", "output": ""}, HOME), batch
        return []

    def _collect(self, call: commands.Call, batch: Path) -> list[Link]:
        self._submission = None
        if stems := self._register(batch):
            self._retry, self._refusals = FIRST_RETRY, 0
            self._query_gap, self._last_query = FIRST_QUERY, self.now()
            job = self._jobs[files.name_of(stems[0])].partition("_")[0]
            self._say(f"Submitted job {job}: {len(stems)} x {self.slots} slots, at {time.strftime('%F %T')}.")
            return [files.FileLink(stem, sync=True) for stem in stems]
        # If the controller accepted the job after all, the next survey finds it by name and cancels it.
        shutil.rmtree(batch, ignore_errors=True)
        refusal = "\n".join(dict.fromkeys(call.error.splitlines()))
        passing = commands.BUSY.search(refusal) or commands.TOO_MANY.search(refusal)
        if self._excluding and not passing and self._give_way():
            return []
        self._refusals = 0 if passing else self._refusals + 1
        if self._refusals >= MAX_REFUSALS and not self._jobs:
            raise TuningError(f"Slurm refuses the worker jobs:\n{refusal}")
        self._say(f"Slurm took no more workers; trying again in {self._retry:.0f} s. {' '.join(refusal.split())}")
        self._next_launch, self._retry = self.now() + self._retry, min(3 * self._retry, LAST_RETRY)
        return []

    def _give_way(self) -> bool:
        """Excludes fewer nodes after a refusal that the exclusions may have caused. Returns whether any were."""
        placement = self.placement
        if placement.dropped and (placement.doubted or not self._jobs):
            self._say(f"Slurm has no other nodes, so {', '.join(placement.dropped)} may be tried again.")
            placement.dropped.clear()
            return True
        placement.nowhere_else = bool(placement.doubted)
        return placement.nowhere_else

    def ended(self, names: Collection[str], *, worried: bool) -> list[Ending]:
        self._cancels = [call for call in self._cancels if not call.done()]
        endings = [Ending(name, None) for name in names if name not in self._jobs]
        if self._survey is None:
            gap = min(self._query_gap, WORRIED_QUERY) if worried else STEADY_QUERY
            if self.now() - self._last_query >= gap:
                self._last_query, self._query_gap = self.now(), min(2 * self._query_gap, STEADY_QUERY)
                self._survey = self._named.list(), set(self._jobs)
        elif self._survey[0].done():
            (call, asked), self._survey = self._survey, None
            if call.ok:
                endings += self._compare(commands.parse_jobs(call), asked)
        return endings

    def _compare(self, listed: dict[str, tuple[str, str]], asked: set[str]) -> list[Ending]:
        live = {job for job, (state, _) in listed.items() if commands.is_live(state)}
        self.reasons = sorted({reason for state, reason in listed.values() if state == "PENDING"})
        unwanted = sorted(job for job in live - set(self._jobs.values()) if listed[job][0] != "COMPLETING")
        if unwanted and not self._submission:
            self._cancels.append(self._named.cancel(*unwanted))
        endings = []
        for name in asked & self._jobs.keys():
            if self._jobs[name] not in live:
                job = self._jobs.pop(name)
                state, reason = listed.get(job, ("gone", ""))
                log = files.log_tail(*(self._folder / name).parent.glob(f"{job}_0_log.out"))
                fault = log or f"Job {job} ({state} {reason}) left no log. Can the nodes see {self._folder.parent}?"
                by_others = _ENDED_BY_OTHERS.match(state) and "memory limit" not in log
                endings.append(Ending(name, None if by_others else fault))
        return endings

    def cancel(self, name: str) -> None:
        """Has the worker's job cancelled.

        It brings forward the next look at the queue, which cancels every job that belongs to no worker.
        """
        if self._jobs.pop(name, None):
            self._last_query = -STEADY_QUERY

    def close(self, *, cancel: bool) -> None:
        if self._submission:
            self._submission[0].finish(3)
        for call in [*self._cancels, *(self._survey or [])[:1]]:
            call.finish(0.5)
        if cancel and self._used and not cancel_workers(self._named):
            self._say(f"Slurm has not confirmed that all workers ended. To be sure: scancel --name={self._named.name}")


def cancel_workers(jobs: commands.Jobs) -> bool:
    """Cancels the run's worker jobs, and returns whether Slurm has ended them all.

    A slow epilog may keep them listed.
    """
    if not jobs.cancel_all().finish(commands.ANSWER).ok:
        return False
    for pause in (0.2, 0.4, 0.8, 1.6, 3.2):
        time.sleep(pause)
        call = jobs.list().finish(commands.ANSWER)
        left = {state for state, _ in commands.parse_jobs(call).values() if commands.is_live(state)}
        if not (call.ok and left):
            break
    return call.ok and left <= {"COMPLETING"}
