"""Second opinions on the incumbent's SAT and UNSAT answers.

A fast liar is exposed only when a sound configuration finishes the same instance, and the search caps slower ones long
before that. So a small share of the solver time goes to uncapped runs of witnesses, one at a time.
"""

from collections import Counter
from itertools import islice
from typing import Any

from ..request import Request
from .search import Search
from .want import Step, request

SHARE = 0.02  # of the solver time
REACH = 8  # the start's next pairs that are looked through for one with an answer
WITNESSES = 3  # for an instance that the start does not solve
WITNESS_STEPS = 3  # random moves, in the hope of a witness that solves it


class CrossCheck:
    def __init__(self, search: Search[Any]) -> None:
        self._search = search
        self._tried: Counter[str] = Counter()
        self._next = 0

    def add_to(self, step: Step[None]) -> Step[None]:
        """Passes on what the step wants, with a witness's run in front when one is due."""
        history, asked = self._search.setting.history, None
        for want in step:
            if asked and self._is_done(asked):
                asked = None
            if not asked and history.jury.witness_time < SHARE * history.totals.reported_time:
                asked = self._of_start() or self._of_other()
            yield want.led_by(asked)

    def _is_done(self, asked: Request) -> bool:
        results, key = self._search.results, asked.key
        return (
            key.cutoff != results.cutoff
            or results[key.config_id].cost(results.index[key.instance, key.seed]) is not None
        )

    def _of_start(self) -> Request | None:
        """A run of the starting configuration that checks an answer.

        The start is the most trusted witness, and the final race needs these runs of it anyway.
        """
        search, results = self._search, self._search.results
        for index in islice(results.missing(search.start.id, results.finished(search.state.incumbent.id)), REACH):
            if search.setting.history.jury.rests_on_trust(results.pairs[index].instance):
                return request(results, search.start, index, None, "search")
        return None

    def _of_other(self) -> Request | None:
        """A run that checks an answer which only similar configurations have given.

        The witness is the incumbent without the changes that they all share. One pair is looked at per turn.
        """
        search, results, best = self._search, self._search.results, self._search.state.incumbent
        self._next = (self._next + 1) % max(1, min(results.finished(best.id), results.finished(search.start.id)))
        instance = results.pairs[self._next].instance
        shared = search.setting.history.jury.shared_changes(instance)
        if not shared or self._tried[instance] >= WITNESSES:
            return None
        self._tried[instance] += 1
        variant = search.space.walk(best, WITNESS_STEPS, search.rng("witness", instance, self._tried[instance]))
        witness = search.space.change(variant, {name: search.start.values[name] for name, _ in shared})
        if search.space.forbids(witness) or results[witness.id].cost(self._next) is not None:
            return None
        search.setting.history.jury.witnesses.add(witness.id)
        return request(results, witness, self._next, None, "search")
