"""Proposals that need no model."""

import math
from random import Random

from ...space.model import Config, Space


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
