"""Proposals that need no model."""

import heapq
import math
from random import Random

from ...space.model import Config, Space
from .constants import SWEEP_GROWTH


def perturb(space: Space, config: Config, rng: Random) -> Config:
    """Makes 2 to 8 random changes at once, so that the model also meets values that hurt alone and help together."""
    names = rng.sample(list(config.active), min(len(config.active), rng.randint(2, 8)))
    perturbed = space.change(config, {name: rng.choice(space.parameters[name].values) for name in names})
    return config if space.forbids(perturbed) else perturbed


def refine(space: Space, config: Config, rng: Random) -> Config:
    """Takes a step of random length in one or two ranges, to values between the points of the model's grid."""
    spans = [(name, span) for name in config.active if (span := space.parameters[name].span)]
    width, changes = 10 ** rng.uniform(-3, -1), {}
    for name, span in rng.sample(spans, min(len(spans), rng.randint(1, 2))):
        changes[name] = span.at(rng.gauss(span.position(float(config.values[name])), width), 2 - int(math.log10(width)))
    refined = space.change(config, changes)
    return config if space.forbids(refined) else refined


class Moves:
    """Sweeps through all single changes in random order, again and again, whichever configuration they are made to.

    So a sweep goes on where it was when the incumbent changes.
    """

    def __init__(self, space: Space, rng: Random) -> None:
        self._space, self._rng = space, rng
        # Each change with its last cap, which puts those that have had the least time on top.
        self._heap = sorted((0.0, rng.random(), name, v) for name, p in space.parameters.items() for v in p.values)

    def neighbour(self, config: Config, least: float = 1.0, most: float = 1.0) -> tuple[Config, float]:
        """The configuration's next neighbour, or itself if it has none, and a cap for a run of it.

        A change gets a longer cap than it had the last time, within `least` and `most`.
        """
        for _ in range(len(self._heap)):
            last, _, name, value = self._heap[0]
            cap = max(least, last + (SWEEP_GROWTH - 1) * min(last, most))
            heapq.heapreplace(self._heap, (cap, self._rng.random(), name, value))
            if config.active.get(name, value) != value:
                neighbour = self._space.change(config, {name: value})
                if not self._space.forbids(neighbour):
                    return neighbour, min(cap, most)
        return config, least
