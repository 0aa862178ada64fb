"""The tuner: it is asked which runs it wants and told their results, and it ends with a winner."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any

from ..choices import implementation
from ..history.matched import score_so_far
from ..history.order import PairOrder
from ..history.runhistory import RunHistory
from ..records import NO_SEED, TEST, InstanceSeed, Run, RunKey
from ..request import Request
from ..scenario.instances import FRESH_RUNS, SEEDED_RUNS, repeated_pairs, training_pairs
from ..scenario.problem import Problem
from ..scenario.schema import Scenario
from ..space.model import Config
from . import baseline, final_race, standings
from .approach import Approach
from .budget import Budget
from .crosscheck import CrossCheck
from .deepening import Phase, schedule
from .search import Background, Search, Setting, at_once
from .state import BROKEN, CONFIRM, DONE, SEARCH, Event, Finalist, NewIncumbent, State
from .supervision import through_phases
from .want import RESTART, SETTLE, Step, Want, until


def approach_of(scenario: Scenario) -> type[Approach[Any]]:
    approach: type[Approach[Any]] = implementation(scenario.approach_choice.implementation)
    return approach


def is_on_fresh_runs(scenario: Scenario, state: State) -> bool:
    """Whether the final race is on new runs.

    That is so for a noisy solver, since its finalists were picked partly for their luck.
    """
    return bool(state.noise and scenario.confirm) and state.stage != SEARCH


class Tuner:
    """Runs `repeats` searches side by side, and then the final race. The first search, `lead`, holds the result."""

    def __init__(
        self,
        problem: Problem,
        history: RunHistory,
        states: Mapping[int, State],
        trajectories: Mapping[int, list[NewIncumbent]],
        background: Background = at_once,
    ) -> None:
        """`states` and `trajectories` are those of each search that has any, from which it goes on."""
        scenario, kind = problem.scenario, approach_of(problem.scenario)
        last = [states.get(n) or kind.state_type.first(problem.start, n) for n in range(scenario.repeats)]
        pairs = training_pairs(scenario, problem.train)
        self._fresh_runs, self._takes_no_seed = max(len(pairs), FRESH_RUNS), pairs[0].seed == NO_SEED
        self.scenario, self.history, self.budget = scenario, history, Budget(scenario)
        order, phases = self._arrange(pairs, last[0])
        self._setting = Setting(
            scenario, problem.space, problem.start, history, order, phases, self.budget, background, problem.features
        )
        self.searches = [Search(self._setting, state, trajectories.get(state.repeat, ())) for state in last]
        self.lead = self.searches[0]
        self._approaches = [kind(search) for search in self.searches]
        self._learns = len(last) > 1 and kind.memory(problem.space) > 0
        self._asker: dict[RunKey, Approach[Any]] = {}
        self._steps = self._tune()

    def _arrange(self, pairs: list[InstanceSeed], state: State) -> tuple[PairOrder, list[Phase]]:
        """The list of pairs and the phases. A noisy solver gets a longer list, and another for its final race."""
        scenario, phases = self.scenario, schedule(self.scenario, len(pairs))
        if is_on_fresh_runs(scenario, state):
            return PairOrder(repeated_pairs(pairs, self._fresh_runs, fresh=True)), phases
        if state.noise and scenario.approach_choice.adds_runs:
            pairs = repeated_pairs(pairs, scenario.max_fidelity or max(len(pairs), SEEDED_RUNS))
            phases[-1] = phases[-1]._replace(n=len(pairs))
        return PairOrder(pairs), phases

    @property
    def incumbent(self) -> Config:
        incumbent: Config = self.lead.state.incumbent
        return incumbent

    @property
    def is_finished(self) -> bool:
        state = self.lead.state
        return bool(state.stage == DONE and (state.budget == self.budget.label or self.budget.over))

    def ask(self, slots: int, width: int) -> Want | None:
        """The runs that are wanted now, given that `slots` can go at once and `width` be handed out.

        None at the end.
        """
        repeats = len(self.searches)
        self._setting.slots, self._setting.width = -(-slots // repeats), -(-width // repeats)
        want = next(self._steps, None)
        for search in self.searches:
            search.results.changed.clear()
        return want

    def tell(self, run: Run, config: Config | None = None) -> None:
        """Takes a result. A surrogate learns from its own search's runs alone, or all searches would think alike."""
        if run.purpose == TEST:
            return
        self.history.add(run, config)
        if config:
            asker = self._asker.pop(run.key, None) if self._asker else None
            for approach in [asker] if asker else self._approaches:
                approach.observe(run, config)

    def remind(self, runs: Iterable[tuple[Run, Config]]) -> None:
        """After a resume, gives the approaches the latest of the runs that are in the history already."""
        for run, config in runs:
            for approach in self._approaches:
                approach.observe(run, config)

    def take_events(self) -> Iterator[tuple[int, State | NewIncumbent | Event]]:
        """What has happened since the last call, each with the number of its search. The lead's comes last."""
        for search in reversed(self.searches):
            events, search.outbox = search.outbox, []
            yield from ((search.state.repeat, event) for event in events)

    @property
    def may_prove_noisy(self) -> bool:
        return self._takes_no_seed and not self.lead.state.noise

    def distrust(self, noise: float = 0.0) -> None:
        """Notes that results were voided, or that the solver is noisy. The tuner must then be built anew."""
        for search in self.searches:
            search.commit(noise=noise or search.state.noise, rematch=search.state.stage == SEARCH)

    def give_up(self) -> None:
        """Notes that the solver has never worked, so that the next attempt starts afresh."""
        self.lead.commit(stage=BROKEN)

    def _tune(self) -> Step[None]:
        lead, totals = self.lead, self.history.totals
        if lead.state.budget != self.budget.label:
            yield from self._open()
        if lead.state.stage == SEARCH:
            steps = [through_phases(approach, self._is_closing) for approach in self._approaches]
            step = steps[0] if len(steps) == 1 else self._take_turns(steps)
            yield from CrossCheck(lead).add_to(baseline.add_to(lead, step))
            if lead.state.exhausted or totals.only_crashes:
                yield SETTLE  # there is budget left, so if results are voided the search can go on
        if totals.only_crashes:
            self.give_up()
            return
        finalists = list(lead.state.finalists) or self._finalists()
        if self.scenario.confirm:
            yield from self._final_race(finalists)
        else:
            finalists = finalists[: len(self.searches)]
        yield SETTLE
        self.history.revise(now=True)
        self._declare(standings.winner(lead, finalists))

    def _open(self) -> Step[None]:
        """Starts the search under a new budget. If the run had finished, it goes on from the winner."""
        lead, state = self.lead, self.lead.state
        changes = {"stage": SEARCH, "budget": self.budget.label, "finalists": ()}
        if state.stage == DONE:
            record = lead.results[state.incumbent.id]
            fidelity = self._approaches[0].fidelity_after(max(record.ahead, default=len(record.costs) - 1) + 1)
            lead.commit(state.centred(), fidelity=fidelity, **changes)
        else:
            lead.commit(**changes)
        if is_on_fresh_runs(self.scenario, state):
            yield RESTART

    def _finalists(self) -> list[Finalist]:
        others = [search.state.incumbent for search in self.searches[1:]]
        return final_race.finalists(self.lead, others, self._approaches[0].challengers())

    def _is_closing(self) -> bool:
        """Whether the budget that is left belongs to the final race."""
        share = self.scenario.confirm
        if self.budget.spent < 1 - share:
            return False
        fresh_runs = self._fresh_runs if self.lead.state.noise else 0
        return self.budget.leaves_only(final_race.cost(self.lead, self._finalists(), fresh_runs), share)

    def _final_race(self, finalists: list[Finalist]) -> Step[None]:
        lead, before, last = self.lead, self.lead.state, len(self._setting.phases) - 1
        fidelity = before.fidelity * (before.phase == last)
        lead.commit(stage=CONFIRM, phase=last, fidelity=fidelity, finalists=tuple(finalists))
        if is_on_fresh_runs(self.scenario, lead.state) != is_on_fresh_runs(self.scenario, before):
            yield RESTART
        lead.note("confirm", finalists=len(finalists))
        yield from until(lambda: self.budget.over, final_race.race(lead, finalists))

    def _declare(self, winner: Config) -> None:
        lead = self.lead
        if not lead.trajectory and winner != lead.start:
            lead.set_incumbent(lead.start, *score_so_far(lead.results, lead.start.id))
        lead.set_incumbent(winner, *score_so_far(lead.results, winner.id))
        lead.commit(stage=DONE)
        lead.note("summary", state=lead.state, incumbents=len({entry.config for entry in lead.trajectory}) - 1)

    def _take_turns(self, steps: Sequence[Step[None]]) -> Step[None]:
        """Merges what the searches want, a run of each in turn."""
        going = dict(zip(self._approaches, steps, strict=True))
        while wants := {approach: want for approach, step in going.items() if (want := next(step, None))}:
            going = {approach: going[approach] for approach in wants}
            first = self.history.totals.finished % len(wants)  # with few slots, none may always be last
            turns = [*wants.items()][first:] + [*wants.items()][:first]
            yield Want(
                _alternate([self._claim(approach, want.runs) for approach, want in turns]),
                lambda key, wants=wants: any(want.keeps(key) for want in wants.values()),  # type: ignore[misc]
                _alternate([want.spare for _, want in turns]),
            )

    def _claim(self, approach: Approach[Any], runs: Iterable[Request]) -> Iterator[Request]:
        for run in runs:
            if self._learns:
                self._asker[run.key] = approach
            yield run


def _alternate(lists: Sequence[Iterable[Request]]) -> Iterator[Request]:
    seen = set()
    for runs in zip_longest(*lists):
        for run in runs:
            if run and run.key not in seen:
                seen.add(run.key)
                yield run
