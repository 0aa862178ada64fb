"""The loop of the iterated local search."""

from collections.abc import Iterable
from itertools import islice
from typing import ClassVar

from ...space.model import Config
from ..approach import Approach
from ..judge import Judge
from ..sweep import Sweep
from ..want import Step, Want, requests
from .lookahead import Lookahead
from .moves import Moves
from .state import IlsState

# After this many rounds that needed no run, the search looks for configurations that it has not reached.
IDLE_ROUNDS = 20


class Ils(Approach[IlsState]):
    """BasicILS, which scores every configuration on all runs. `variants` has the others."""

    state_type = IlsState
    moves_type: ClassVar[type[Moves]] = Moves
    judge_type: ClassVar[type[Judge]] = Judge

    def run(self) -> Step[None]:
        search = self.search
        self.moves = self.moves_type(search)
        if not search.state.fidelity:
            search.commit(fidelity=min(self.moves.first_fidelity(), search.phase.n))
        self.judge = self.judge_type(search)
        self.lookahead = Lookahead(self.judge, self.moves)
        self._sweep = Sweep(search)
        self._idle = self._level = 0
        for want in self.rounds():
            spare = requests(search.results, self.lookahead.needs(), "search", pruning=search.scenario.pruning)
            yield want._replace(spare=spare) if want.runs else want

    def rounds(self) -> Step[None]:
        """Each round descends to a local optimum, decides whether that becomes the home base, and perturbs the home
        base.
        """
        search, judge, moves = self.search, self.judge, self.moves
        yield from self.remeasure()
        yield from self.probe()
        while True:
            yield from self.descend()
            before = search.state
            gated = not before.moved and judge.is_capped(before.current)
            accepted = not gated and (yield from self.accept(before.current))
            home, failures = (before.current, 0) if accepted else (before.home, before.failures + 1)
            if accepted:
                search.note("home", old=before.home, new=home, score=search.score(home, judge.level(home)))
            if reason := moves.restart_reason(failures):
                home, failures = (yield from self.restart(reason, failures)), 0
            search.commit(
                home=home,
                current=moves.round_start(home, before.round + 1),
                fidelity=moves.next_fidelity(),
                round=before.round + 1,
                failures=failures,
                gated=before.gated + gated,
                moved=False,
                improved=False,
            )
            yield from self.remeasure(grown=search.state.fidelity > before.fidelity)
            if (yield from self.used_up()):
                return

    def descend(self) -> Step[None]:
        """Moves to the first better neighbour, again and again."""
        search = self.search
        self.lookahead.descending = True
        while (yield from self.move(self.moves.neighbours(search.state.current, search.state.round))):
            pass
        current = search.state.current
        yield from self.judge.challenge_incumbent(current)
        search.note("optimum", score=search.score(current, self.judge.level(current)))

    def move(self, rivals: Iterable[Config]) -> Step[bool]:
        """Moves to the first rival that proves better. If it beats the incumbent too, it replaces it at once."""
        search, old = self.search, self.search.state.current
        winner = yield from self.judge.first_better(rivals, old)
        if winner is None:
            return False
        search.commit(current=winner, moved=True)
        search.note("move", old=old, new=winner, score=search.score(winner, self.judge.level(winner)))
        self.judge.notice(winner)
        yield from self.judge.reward(winner)
        yield from self.judge.challenge_incumbent(winner)
        return True

    def probe(self) -> Step[None]:
        """Before the first descent, moves to the best of `random_probes` random configurations."""
        search = self.search
        if search.state.probed or not search.scenario.random_probes:
            return
        rng = search.rng("probes")
        probes = (search.space.random(rng, search.start) for _ in range(search.scenario.random_probes))
        while batch := list(islice(probes, 10_000)):
            while (yield from self.move(probe for probe in batch if probe != search.state.current)):
                pass
        search.commit(probed=True)

    def accept(self, optimum: Config) -> Step[bool]:
        """Whether the local optimum becomes the home base. It wins ties, so that the home base can cross a plateau."""
        search, results, tolerance = self.search, self.search.results, self.search.scenario.acceptance_tolerance
        if (yield from self.judge.better(optimum, search.state.home, ties=True)):
            return True
        n, best = self.judge.level(optimum), search.state.incumbent.id
        if not tolerance or min(results.finished(optimum.id), results.finished(best)) < n:
            return False
        score = results.score(best, n)
        sound = results[optimum.id].crashes(n) <= results[best].crashes(n) and not search.refuted(optimum.id)
        return sound and results.score(optimum.id, n) <= score + tolerance * results.objective.magnitude(score)

    def restart(self, reason: str, failures: int) -> Step[Config]:
        search, home = self.search, self.moves.restart_point()
        yield from self.judge.challenge_incumbent(home)
        search.note(
            "restart",
            reason=reason,
            target=search.scenario.restart_target,
            strength=self.moves.restart_strength,
            score=search.score(home, self.judge.level(home)),
            failures=failures,
        )
        return home

    def remeasure(self, *, grown: bool = False) -> Step[None]:
        """Runs the incumbent and the home base up to the current fidelity, so that their scores compare."""
        search, judge, state = self.search, self.judge, self.search.state
        self.lookahead.descending = False
        yield from judge.measure(state.incumbent, state.home)
        if not search.trajectory:
            search.set_incumbent(state.incumbent, judge.level(state.incumbent))
        if grown:
            scores = [search.score(config, state.fidelity) for config in (state.incumbent, state.home)]
            search.note("fidelity", n=state.fidelity, of=search.phase.n, incumbent=scores[0], home=scores[1])
        judge.notice(state.home)

    def used_up(self) -> Step[bool]:
        """Whether every configuration has lost to the incumbent on all runs."""
        search, judge = self.search, self.judge
        idle, judge.waited = not judge.waited, False
        level = judge.level(search.state.incumbent)
        self._idle, self._level = self._idle + 1 if idle and level == self._level else 0, level
        if idle:
            yield Want()
        return self._idle >= IDLE_ROUNDS and (yield from self._sweep.advance())
