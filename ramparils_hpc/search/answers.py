"""Configurations that disagree on whether an instance is satisfiable."""

from ..worker.protocol import SAT_WORDS, UNSAT_WORDS


class Answers:
    def __init__(self, reference: str) -> None:
        """The `reference` configuration is believed. Where it has no answer, the majority is."""
        self._reference = reference
        self._sides: dict[str, tuple[set[str], set[str]]] = {}
        self.disputed: dict[str, tuple[set[str], set[str]]] = {}

    def add(self, instance: str, status: str, *config_ids: str) -> None:
        word = status.lower()
        if word in SAT_WORDS or word in UNSAT_WORDS:
            sides = self._sides.get(instance) or self._sides.setdefault(instance, (set(), set()))
            sides[word in UNSAT_WORDS].update(config_ids)
            if all(sides):
                self.disputed[instance] = sides

    def refuted(self, config_id: str) -> bool:
        if not self.disputed or config_id == self._reference:
            return False
        for sat, unsat in self.disputed.values():
            for own, other in ((sat, unsat), (unsat, sat)):
                outvoted = len(other) > len(own) and self._reference not in own
                if config_id in own and (self._reference in other or outvoted):
                    return True
        return False
