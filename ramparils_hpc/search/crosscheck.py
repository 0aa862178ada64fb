"""Second opinions on the incumbent's SAT and UNSAT answers.

A fast liar is exposed only when a sound configuration finishes the same instance, and the search caps slower ones long
before that. So a small share of the solver time goes to uncapped runs of witnesses, one at a time.
"""

from collections import Counter
from itertools import chain, islice

from .context import Search
from .want import Request, Step, request

SHARE = 0.02  # of the solver time
REACH = 8  # the start's next tasks that are looked through for one with an answer
WITNESSES = 3  # for an instance that the start does not solve
WITNESS_STEPS = 3  # random moves, in the hope of a witness that solves it


class CrossCheck:
    def __init__(self, search: Search) -> None:
        self._search = search
        self._tried: Counter[str] = Counter()
        self._next = 0

    def add_to(self, step: Step[None]) -> Step[None]:
        search, asked = self._search, None
        for want in step:
            if asked and self._is_done(asked):
                asked = None
            if not asked and search.witness_time < SHARE * search.reported_time:
                asked = self._of_start() or self._of_other()
            if asked:
                others = (other for other in want.runs if other.key != asked.key)
                want = want._replace(runs=chain([asked], others))
            yield want

    def _is_done(self, asked: Request) -> bool:
        table, key = self._search.table, asked.key
        return key.cutoff != table.cutoff or table[key.config_id].cost(table.index[key.instance, key.seed]) is not None

    def _of_start(self) -> Request | None:
        """The start is the best witness, and the final race needs these runs of it anyway."""
        search, table = self._search, self._search.table
        for index in islice(table.missing(search.start.id, table.finished(search.state.incumbent.id)), REACH):
            if search.answers.rests_on_trust(table.tasks[index].instance):
                return request(table, search.start, index, None, "search")
        return None

    def _of_other(self) -> Request | None:
        """Where all who answered share some changes: a variant of the incumbent without them. One task a turn."""
        search, table, best = self._search, self._search.table, self._search.state.incumbent
        self._next = (self._next + 1) % max(1, min(table.finished(best.id), table.finished(search.start.id)))
        instance = table.tasks[self._next].instance
        shared = search.answers.shared_changes(instance)
        if not shared or self._tried[instance] >= WITNESSES:
            return None
        self._tried[instance] += 1
        variant = search.space.walk(best, WITNESS_STEPS, search.rng("witness", instance, self._tried[instance]))
        witness = search.space.change(variant, {name: search.start.values[name] for name, _ in shared})
        if search.space.forbids(witness) or table[witness.id].cost(self._next) is not None:
            return None
        search.witnesses.add(witness.id)
        return request(table, witness, self._next, None, "search")
