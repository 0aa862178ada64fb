"""Thompson sampling: draw a model from the posterior, and propose the configuration that is best under it."""

import math
from random import Random

import numpy as np

from ...space.model import Config
from .encoding import Encoding, Floats, Levels
from .posterior import Posterior, Term, usual_variance

SPREAD = 0.9
FEWEST_CHANGES, MOST_CHANGES = 3, 30
KICKED_SHARE = 0.15
SWEEPS = 3


def draw(posterior: Posterior, centre: Config, count: int, rng: Random) -> list[Config]:
    """One configuration for each of `count` draws. Each changes a random number of the centre's parameters."""
    encoding, generator = posterior.encoding, np.random.default_rng(rng.getrandbits(64))
    noise = generator.normal(size=(count, len(posterior.weights)))
    single, tables = posterior.effects(posterior.weights + SPREAD * noise @ posterior.root.T)
    for p, basis in enumerate(encoding.bases):
        if (p,) not in posterior.blocks:
            spread = SPREAD * math.sqrt(posterior.variances.get((p,), usual_variance(encoding)))
            single[:, _span(encoding, p)] += generator.normal(0, spread, (count, basis.shape[1])) @ basis.T
    home = encoding.levels(centre.values)
    changes = np.exp(generator.uniform(math.log(FEWEST_CHANGES), math.log(MOST_CHANGES), count)).astype(int)
    kicked = generator.random((count, len(home))) < (generator.random(count) < KICKED_SHARE)[:, None] * 0.5
    start = np.where(kicked, generator.integers(encoding.sizes, size=kicked.shape), home)
    best = _descend(encoding, single, tables, home, start, changes)
    return [decode(encoding, centre, home, levels, rng) for levels in best]


def favourite(posterior: Posterior, centre: Config, rng: Random) -> Config:
    """The best configuration if the posterior is right."""
    encoding, generator, count = posterior.encoding, np.random.default_rng(rng.getrandbits(64)), 16
    home = encoding.levels(centre.values)
    start = generator.integers(encoding.sizes, size=(count, len(home)))
    start[0] = home
    single, tables = posterior.effects(np.tile(posterior.weights, (count, 1)))
    best = _descend(encoding, single, tables, home, start, np.full(count, MOST_CHANGES))
    found = [decode(encoding, centre, home, levels, rng) for levels in np.unique(best, axis=0)]
    return min(found, key=lambda config: float(posterior.predict(encoding.levels(config.active))))


def _span(encoding: Encoding, p: int) -> slice:
    return slice(encoding.offsets[p], encoding.offsets[p + 1])


def _descend(
    encoding: Encoding, single: Floats, tables: dict[Term, Floats], home: Levels, start: Levels, changes: Levels
) -> Levels:
    """Minimises each sampled model ("world") by coordinate descent, all at once.

    Each departure from `home` pays a penalty, set so that about the `changes` most useful ones remain.
    """
    worlds, levels, sizes = np.arange(len(start)), start.copy(), encoding.sizes
    at_home = single[:, home + encoding.offsets[:-1]]
    choosable = single.copy()
    choosable[:, encoding.offsets[1:] - 1] = np.inf
    gains = at_home - np.minimum.reduceat(choosable, encoding.offsets[:-1], axis=1)
    gains *= shown_levels(encoding, home[None]) < sizes
    ranked = np.hstack([-np.sort(-gains, axis=1), np.zeros((len(start), 1))])
    penalty = ranked[worlds, np.minimum(changes, len(home))] + 1e-3
    # A partner's table has a row for each world and each of its levels.
    partners: dict[int, list[tuple[int, Floats, Levels]]] = {}
    for (p, q), table in tables.items():
        for own, other, cube in ((p, q, table.swapaxes(1, 2)), (q, p, table)):
            partners.setdefault(own, []).append((other, cube.reshape(-1, cube.shape[2]), worlds * cube.shape[1]))
    coupled = {*partners, *encoding.gates, *(parent for gates in encoding.gates.values() for parent, _ in gates)}

    todo = set(range(len(home)))
    for _ in range(SWEEPS if tables else 1):
        shown = shown_levels(encoding, levels)
        credit: dict[int, Floats] = {}
        for p in sorted(todo, reverse=True):  # children first: a parent gets the credit for their best values
            cost = single[:, _span(encoding, p)] + credit.get(p, 0)
            for q, table, first_rows in partners.get(p, ()):
                cost += table.take(first_rows + shown[:, q], 0)
            cost = cost[:, :-1] + penalty[:, None]
            cost[:, home[p]] -= penalty
            levels[:, p] = cost.argmin(1)
            shown[:, p] = np.where(shown[:, p] < sizes[p], levels[:, p], sizes[p])
            for parent, passes in encoding.gates.get(p, ()):
                credit[parent] = credit.get(parent, 0) + cost[worlds, levels[:, p]][:, None] * passes
        todo = coupled
    return levels


def shown_levels(encoding: Encoding, levels: Levels) -> Levels:
    """The levels, with each inactive parameter's set to the one that stands for inactive."""
    shown = levels.copy()
    for child, gates in encoding.gates.items():
        for parent, passes in gates:
            shown[~passes[shown[:, parent]], child] = encoding.sizes[child]
    return shown


def decode(encoding: Encoding, centre: Config, home: Levels, levels: Levels, rng: Random) -> Config:
    """The configuration with these levels. If it is forbidden, changes that the clause names are undone one by one."""
    space = encoding.space
    changes = {encoding.names[p]: encoding.values[p][levels[p]] for p in np.flatnonzero(levels != home).tolist()}
    while clause := space.forbids(config := space.change(centre, changes)):
        del changes[rng.choice(sorted(changes.keys() & space.forbidden[clause].names or changes))]
    return config
