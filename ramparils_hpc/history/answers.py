"""Configurations that disagree on whether an instance is satisfiable, and which of them are believed."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping

from ..space.model import Config, Space
from ..target.status import satisfiable

Changes = frozenset[tuple[str, str]]  # the values in which a configuration differs from the start
Lookup = Callable[[set[str]], Mapping[str, Config]]
# A side with more members than this is weighed again only once it has grown by a tenth.
ALWAYS_WEIGHED = 50
MANY = 8


class Answers:
    """Who answered SAT and who UNSAT, by instance."""

    def __init__(self, expected: Mapping[str, bool]) -> None:
        self.expected = expected
        self._sides: dict[str, tuple[set[str], set[str]]] = {}
        self.disputed: dict[str, tuple[set[str], set[str]]] = {}
        self.changed: set[str] = set()  # the disputed instances with answers that are not judged yet

    def add(self, instance: str, status: str, *config_ids: str) -> None:
        if (answer := satisfiable(status)) is not None:
            sides = self._sides.get(instance) or self._sides.setdefault(instance, (set(), set()))
            sides[not answer].update(config_ids)
            if all(sides) or self.expected.get(instance, answer) != answer:
                self.disputed[instance] = sides
                self.changed.add(instance)

    def rests_on_trust(self, instance: str) -> bool:
        """Whether the instance has an answer that the list does not give."""
        return instance in self._sides and instance not in self.expected


class Jury(Answers):
    """Decides each dispute. In this order, it believes the instance list, the start, and the better supported side.

    A search breeds variants of a fast liar, so a count of heads proves nothing. See `support` for what is counted.
    """

    def __init__(self, space: Space, start: Config, expected: Mapping[str, bool], lookup: Lookup) -> None:
        super().__init__(expected)
        self._space, self._start, self._lookup = space, start, lookup
        self._changes: dict[str, Changes] = {}
        self._shared: dict[str, Changes] = {}
        self._weighed: dict[str, tuple[int, bool | None]] = {}
        self._by_itself: dict[str, bool | None] = {}
        self._believed: dict[str, bool | None] = {}
        self._refuted: set[str] = set()
        self.witnesses = {start.id}  # the configurations whose runs cross-check the incumbent's answers
        self.witness_time = 0.0  # the runtimes of those runs

    def refuted(self, config_id: str) -> bool:
        """Whether the configuration may not win. The start always may, since there has to be a result."""
        if self.changed:
            self._judge()
        return config_id in self._refuted

    def belief(self, instance: str) -> bool | None:
        """Whether a disputed instance is taken to be satisfiable. None if neither side is believed."""
        if self.changed:
            self._judge()
        return self._believed[instance]

    def _judge(self) -> None:
        for instance in self.changed:
            self._by_itself[instance] = self._weigh(instance)
        self.changed.clear()
        self._believed = dict(self._by_itself)
        # A side that has proved wrong on another instance loses a dispute that is otherwise even.
        convicted = {
            name for i, belief in self._believed.items() if belief is not None for name in self.disputed[i][belief]
        }
        for instance, (sat, unsat) in self.disputed.items():
            if self._believed[instance] is None and convicted.isdisjoint(sat) != convicted.isdisjoint(unsat):
                self._believed[instance] = convicted.isdisjoint(sat)
        self._refuted = set()
        for instance, (sat, unsat) in self.disputed.items():
            believed = self._believed[instance]
            self._refuted.update(() if believed is True else sat, () if believed is False else unsat)
        self._refuted.discard(self._start.id)

    def _weigh(self, instance: str) -> bool | None:
        sat, unsat = self.disputed[instance]
        if instance in self.expected:
            return self.expected[instance]
        if (self._start.id in sat) != (self._start.id in unsat):
            return self._start.id in sat
        size, (before, belief) = len(sat) + len(unsat), self._weighed.get(instance, (0, None))
        if size <= ALWAYS_WEIGHED or size > 1.1 * before:
            yes, no = self._changes_of(sat), self._changes_of(unsat)
            for_sat, for_unsat = support(yes, no, self._space), support(no, yes, self._space)
            belief = None if for_sat == for_unsat else for_sat > for_unsat
            self._weighed[instance] = size, belief
        return belief

    def note_answerer(self, instance: str, config: Config) -> None:
        if instance in self.disputed:
            self._note(config)
        elif instance not in self._shared:
            self._shared[instance] = frozenset(config.active.items() - self._start.active.items())
        elif shared := self._shared[instance]:
            self._shared[instance] = frozenset(pair for pair in shared if pair in config.active.items())

    def shared_changes(self, instance: str) -> Changes:
        """What all that have answered the instance have in common, if they are many and no one has checked on them."""
        answers = self._sides.get(instance, ())
        unchecked = self.rests_on_trust(instance) and instance not in self.disputed
        alike = unchecked and sum(map(len, answers)) >= MANY and not any(self._start.id in side for side in answers)
        return self._shared.get(instance, frozenset()) if alike else frozenset()

    def _note(self, config: Config) -> None:
        self._changes[config.id] = frozenset(config.active.items() - self._start.active.items())

    def _changes_of(self, config_ids: set[str]) -> list[Changes]:
        if unknown := config_ids - self._changes.keys():
            for config in self._lookup(unknown).values():
                self._note(config)
        return [self._changes[name] for name in config_ids if name in self._changes]


def support(side: list[Changes], other: list[Changes], space: Space) -> tuple[float, int]:
    """How many separate bugs it would take for all of `side` to be wrong: in how many parameters, and values.

    A bug is tied to a changed value, or a set of them, that no member of the `other` side has. The values of an
    ordered parameter count as one. If no such bugs can explain the side, its support is infinite.
    """
    cleared = frozenset().union(*other)
    blamed: set[tuple[str, str]] = set()
    while side and not _one_bug_explains(side, other):
        suspects = Counter(change for changes in side for change in changes - cleared)
        if not suspects:
            return math.inf, 0
        by_name = Counter(name for name, _ in suspects.elements())
        name = min(by_name, key=lambda name: (-by_name[name], name))
        values = {change for change in suspects if change[0] == name}
        parameter = space.parameters[name]
        blamed |= {min(values)} if parameter.span or parameter.ordered else values
        side = [changes for changes in side if not changes & values]
    return len({name for name, _ in blamed}) + bool(side), len(blamed) + bool(side)


def _one_bug_explains(side: list[Changes], other: Iterable[Changes]) -> bool:
    shared = frozenset.intersection(*side)
    return bool(shared) and not any(shared <= changes for changes in other)
