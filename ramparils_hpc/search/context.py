"""What all approaches share: the results so far, the committed state, and the way to ask for more."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from random import Random
from typing import Any

from ..records import CAPPED, CRASHED, SOLVED, TEST, Run, Task
from ..scenario.instances import FRESH_RUNS, SEEDED_RUNS, repeated_tasks
from ..scenario.schema import Scenario
from ..space.model import Config, Space
from .answers import Jury, Lookup
from .budget import Budget
from .deepening import schedule
from .objective import Objective
from .state import SEARCH, Event, Reign, Score, State
from .table import Table
from .want import Need, T, Want, covers, requests

MEMORY, MEMORY_CELLS = 8000, 3_000_000


def _at_once(work: Callable[[], T]) -> Future[T]:
    done: Future[T] = Future()
    done.set_result(work())
    return done


class Search:
    def __init__(
        self,
        scenario: Scenario,
        space: Space,
        start: Config,
        tasks: list[Task],
        state: State | None = None,
        expected: Mapping[str, bool] | None = None,
        lookup: Lookup = lambda _: {},
    ) -> None:
        self.scenario, self.space, self.start = scenario, space, start
        self.state = state or State(start, start, start)
        self.reigns: list[Reign] = []
        self.budget = Budget(scenario)
        self.phases = schedule(scenario, len(tasks))
        self.fresh_runs = max(len(tasks), FRESH_RUNS)
        if self.is_on_fresh_runs:
            tasks = repeated_tasks(tasks, self.fresh_runs, fresh=True)
        elif self.state.noise and scenario.approach not in ("basic", "random"):
            tasks = repeated_tasks(tasks, scenario.max_fidelity or max(len(tasks), SEEDED_RUNS))
            self.phases[-1] = self.phases[-1]._replace(n=len(tasks))
        self.phase = self.phases[self.state.phase]
        self.table = Table(tasks, Objective.of(scenario, expected), self.phase.cutoff)
        self.table.reorder([] if self.is_on_fresh_runs else self.state.positions)
        self.answers = Jury(space, start, expected or {}, lookup)
        self.witnesses = {start.id}  # the configurations that cross-check the incumbent's answers
        self.reported_time = self.witness_time = 0.0  # the runtimes of all runs, and of theirs
        self.outbox: list[State | Reign | Event] = []
        self.evals, self.capped = self.state.evals, self.state.capped
        self.finished = self.crashed = self.valid = 0
        self.wall_time = self.longest_run = self.total_overhead = 0.0
        self.slots = self.width = 1  # set by the driver: the runs that can go at once, and that it can take now
        self.spare: Callable[[], Iterable[Need]] = tuple
        self.others: Sequence[Search] = ()  # under `repeats`
        self.hopefuls: Callable[[], Iterable[Config]] = tuple
        self.background: Callable[[Callable[[], Any]], Future[Any]] = _at_once  # the driver may offer a thread
        # The latest runs, for an approach that learns from them. It takes them out as it goes.
        self.memory = min(MEMORY, MEMORY_CELLS // len(space.parameters)) if scenario.approach == "racing" else 0
        self.recent: deque[tuple[Run, Config]] = deque(maxlen=self.memory)
        self._carried: list[Run] = []

    @property
    def is_on_fresh_runs(self) -> bool:
        """The final race of a noisy solver has runs of its own, since the finalists were picked for their luck."""
        return bool(self.state.noise and self.scenario.confirm) and self.state.stage != SEARCH

    @property
    def overhead(self) -> float:
        """The wall time that a solved run takes beyond what it reports."""
        return self.total_overhead / max(1, self.valid)

    def observe(self, run: Run, config: Config | None = None) -> None:
        if run.purpose == TEST:
            return
        if config and self.memory:
            self.recent.append((run, config))
        self.table.add(run)
        if self.table.cutoff < self.scenario.cutoff_time:
            self._carried.append(run)
        outcome, wall_time = run.outcome, run.wall_time
        if run.runtime > 0:
            self.reported_time += min(run.runtime, run.cutoff)
            self.witness_time += min(run.runtime, run.cutoff) * (run.config_id in self.witnesses)
        if outcome == CAPPED:
            return
        self.finished += 1
        self.wall_time += wall_time
        if wall_time > self.longest_run:
            self.longest_run = wall_time
        if outcome == SOLVED:
            self.valid += 1
            if wall_time > run.runtime:
                self.total_overhead += wall_time - run.runtime
            self.answers.add(run.instance, run.status, run.config_id)
            if config:
                self.answers.note_answerer(run.instance, config)
        elif outcome == CRASHED:
            self.crashed += 1
        else:
            self.valid += self.table.objective.succeeded(run)

    def enter_phase(self, number: int) -> None:
        """Results carry over as far as the new cutoff allows."""
        self.phase = self.phases[number]
        if self.phase.cutoff != self.table.cutoff:
            self.table = Table(self.table.tasks, self.table.objective, self.phase.cutoff, self.table.archive)
            for run in self._carried:
                self.table.add(run)
        if self.phase.cutoff == self.scenario.cutoff_time:
            self._carried.clear()

    def rng(self, *purpose: object) -> Random:
        """Each draw depends on its purpose alone, so no generator has to be saved."""
        return Random("/".join(map(str, (self.scenario.num_run, self.state.repeat, self.state.phase, *purpose))))

    def commit(self, **changes: Any) -> None:
        self.state = replace(self.state, step=self.state.step + 1, evals=self.evals, capped=self.capped, **changes)
        self.outbox.append(self.state)

    def note(self, kind: str, **facts: Any) -> None:
        self.outbox.append(Event(kind, facts))

    def crown(self, config: Config, n: int) -> None:
        """Makes the configuration the incumbent, on the evidence of its first n runs."""
        reign = Reign(config, self.table.score(config.id, n), n)
        self.reigns.append(reign)
        self.outbox.append(reign)
        if config != self.state.incumbent:
            self.commit(incumbent=config, improved=True)

    def score(self, config: Config, n: int) -> Score:
        missing = self.table.count_missing(config.id, n)
        return Score((self.table.bound if missing else self.table.score)(config.id, n), n - missing, n)

    def want(self, needs: Iterable[Need]) -> Want:
        merged: dict[str, Need] = {}
        for need in needs:
            if need.config.id not in merged or need[1:] > merged[need.config.id][1:]:
                merged[need.config.id] = need
        table, pruning = self.table, self.scenario.pruning
        return Want(
            requests(table, merged.values(), "search", pruning=pruning),
            covers(table, merged),
            requests(table, self.spare(), "search", pruning=pruning),
        )
