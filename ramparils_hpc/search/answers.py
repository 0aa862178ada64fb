"""Configurations that disagree on whether an instance is satisfiable."""

from ..records import Run
from ..worker.protocol import SAT_WORDS, UNSAT_WORDS


class Answers:
    def __init__(self, reference: str) -> None:
        """The `reference` configuration is believed. Where it has no answer, the majority is."""
        self._reference = reference
        self._sides: dict[str, tuple[set[str], set[str]]] = {}
        self.disputed: dict[str, tuple[set[str], set[str]]] = {}

    def add(self, run: Run) -> None:
        word = run.status.lower()
        if word in SAT_WORDS or word in UNSAT_WORDS:
            sides = self._sides.get(run.instance) or self._sides.setdefault(run.instance, (set(), set()))
            sides[word in UNSAT_WORDS].add(run.config_id)
            if all(sides):
                self.disputed[run.instance] = sides

    def refuted(self, config_id: str) -> bool:
        if not self.disputed or config_id == self._reference:
            return False
        for sat, unsat in self.disputed.values():
            for own, other in ((sat, unsat), (unsat, sat)):
                outvoted = len(other) > len(own) and self._reference not in own
                if config_id in own and (self._reference in other or outvoted):
                    return True
        return False
