"""Thompson sampling: draw a plausible world from the forecast, and propose what would be best in it."""

import math
from random import Random

import numpy as np

from ...space.model import Config, Space
from .encoding import Encoding, Floats, Levels
from .forecast import Forecast, Term, usual_variance

SPREAD = 0.9
FEWEST_CHANGES, MOST_CHANGES = 3, 30
KICKED_SHARE = 0.15
SWEEPS = 3


def draw(forecast: Forecast, centre: Config, count: int, rng: Random) -> list[Config]:
    """Each draw may change a random number of the centre's parameters. Some start from a perturbation of it."""
    encoding, generator = forecast.encoding, np.random.default_rng(rng.getrandbits(64))
    noise = generator.normal(size=(count, len(forecast.weights)))
    single, tables = forecast.effects(forecast.weights + SPREAD * noise @ forecast.root.T)
    for p, basis in enumerate(encoding.bases):
        if (p,) not in forecast.blocks:
            spread = SPREAD * math.sqrt(forecast.variances.get((p,), usual_variance(encoding)))
            single[:, _span(encoding, p)] += generator.normal(0, spread, (count, basis.shape[1])) @ basis.T
    home = encoding.levels(centre.values)
    changes = np.exp(generator.uniform(math.log(FEWEST_CHANGES), math.log(MOST_CHANGES), count)).astype(int)
    kicked = generator.random((count, len(home))) < (generator.random(count) < KICKED_SHARE)[:, None] * 0.5
    start = np.where(kicked, generator.integers(encoding.sizes, size=kicked.shape), home)
    best = _descend(encoding, single, tables, home, start, changes)
    return [_decode(encoding, centre, home, levels, rng) for levels in best]


def favourite(forecast: Forecast, centre: Config, rng: Random) -> Config:
    """The best configuration if the forecast is right."""
    encoding, generator, count = forecast.encoding, np.random.default_rng(rng.getrandbits(64)), 16
    home = encoding.levels(centre.values)
    start = generator.integers(encoding.sizes, size=(count, len(home)))
    start[0] = home
    single, tables = forecast.effects(np.tile(forecast.weights, (count, 1)))
    best = _descend(encoding, single, tables, home, start, np.full(count, MOST_CHANGES))
    found = [_decode(encoding, centre, home, levels, rng) for levels in np.unique(best, axis=0)]
    return min(found, key=lambda config: float(forecast.predict(encoding.levels(config.active))))


def perturb(space: Space, config: Config, rng: Random) -> Config:
    """Several blind changes at once. Only so does the model meet values that hurt alone and help together."""
    names = rng.sample(list(config.active), min(len(config.active), rng.randint(2, 8)))
    perturbed = space.change(config, {name: rng.choice(space.parameters[name].values) for name in names})
    return config if space.forbids(perturbed) else perturbed


def refine(space: Space, config: Config, rng: Random) -> Config:
    """A step of random length in a range or two, to values that the model's grid does not have."""
    spans = [(name, span) for name in config.active if (span := space.parameters[name].span)]
    width, changes = 10 ** rng.uniform(-3, -1), {}
    for name, span in rng.sample(spans, min(len(spans), rng.randint(1, 2))):
        changes[name] = span.at(rng.gauss(span.position(float(config.values[name])), width), 2 - int(math.log10(width)))
    refined = space.change(config, changes)
    return config if space.forbids(refined) else refined


def _span(encoding: Encoding, p: int) -> slice:
    return slice(encoding.offsets[p], encoding.offsets[p + 1])


def _descend(
    encoding: Encoding, single: Floats, tables: dict[Term, Floats], home: Levels, start: Levels, changes: Levels
) -> Levels:
    """Coordinate descent in all the worlds at once. A toll on leaving `home` keeps about the best `changes`."""
    worlds, levels, sizes = np.arange(len(start)), start.copy(), encoding.sizes
    at_home = single[:, home + encoding.offsets[:-1]]
    choosable = single.copy()
    choosable[:, encoding.offsets[1:] - 1] = np.inf
    gains = at_home - np.minimum.reduceat(choosable, encoding.offsets[:-1], axis=1)
    gains *= _shown(encoding, home[None]) < sizes
    ranked = np.hstack([-np.sort(-gains, axis=1), np.zeros((len(start), 1))])
    toll = ranked[worlds, np.minimum(changes, len(home))] + 1e-3
    # A partner's table has a row for each world and each of its levels.
    partners: dict[int, list[tuple[int, Floats, Levels]]] = {}
    for (p, q), table in tables.items():
        for own, other, cube in ((p, q, table.swapaxes(1, 2)), (q, p, table)):
            partners.setdefault(own, []).append((other, cube.reshape(-1, cube.shape[2]), worlds * cube.shape[1]))
    coupled = {*partners, *encoding.gates, *(parent for gates in encoding.gates.values() for parent, _ in gates)}

    todo = set(range(len(home)))
    for _ in range(SWEEPS if tables else 1):
        shown = _shown(encoding, levels)
        credit: dict[int, Floats] = {}
        for p in sorted(todo, reverse=True):  # children first: a parent gets the credit for their best values
            cost = single[:, _span(encoding, p)] + credit.get(p, 0)
            for q, table, first_rows in partners.get(p, ()):
                cost += table.take(first_rows + shown[:, q], 0)
            cost = cost[:, :-1] + toll[:, None]
            cost[:, home[p]] -= toll
            levels[:, p] = cost.argmin(1)
            shown[:, p] = np.where(shown[:, p] < sizes[p], levels[:, p], sizes[p])
            for parent, passes in encoding.gates.get(p, ()):
                credit[parent] = credit.get(parent, 0) + cost[worlds, levels[:, p]][:, None] * passes
        todo = coupled
    return levels


def _shown(encoding: Encoding, levels: Levels) -> Levels:
    shown = levels.copy()
    for child, gates in encoding.gates.items():
        for parent, passes in gates:
            shown[~passes[shown[:, parent]], child] = encoding.sizes[child]
    return shown


def _decode(encoding: Encoding, centre: Config, home: Levels, levels: Levels, rng: Random) -> Config:
    """A forbidden result gives back, one by one, the changes that its clause names."""
    space = encoding.space
    changes = {encoding.names[p]: encoding.values[p][levels[p]] for p in np.flatnonzero(levels != home).tolist()}
    while clause := space.forbids(config := space.change(centre, changes)):
        del changes[rng.choice(sorted(changes.keys() & space.forbidden[clause].names or changes))]
    return config
