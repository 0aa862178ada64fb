"""Seeded stand-in solvers: a parameter space and a known runtime for every (configuration, instance).

log(runtime) = instance hardness + the weights of the terms that the configuration matches + noise.
A term is one `name=value` or a pair of them. Its weight varies by instance, and any change to
the set of matched terms redraws the noise, as a CDCL or MIP solver's search path does. Parameters
with no term are dead. standin.c computes the same number as a process that sleeps for it.
"""

import math
import random
import subprocess
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path

MASK = 2**64 - 1
CUTOFF = 5.0
TRAIN, TEST = range(200), range(1000, 1500)


@dataclass(frozen=True)
class Shape:
    parameters: int
    numeric: float  # share of parameters with an ordered, numeric domain
    conditional: float  # share with a parent
    dead: float  # share that changes nothing
    well_set: float  # share whose default is already its best value
    decay: float  # importance falls as rank ** -decay
    strength: float  # log-runtime range of the most important parameter
    pairs: int  # interacting pairs
    coupling: float  # size of an interaction
    noise: float
    twist: str = ""  # a structure that no additive model has


SHAPES = {
    "small": Shape(6, 1.0, 0.0, 0.0, 0.0, 0.5, 1.1, 4, 0.35, 0.6),
    "prover": Shape(32, 0.3, 0.25, 0.25, 0.3, 0.8, 1.1, 10, 0.15, 0.5),
    "mip": Shape(75, 0.4, 0.1, 0.3, 0.6, 0.7, 1.3, 15, 0.1, 0.3),
    "rugged": Shape(20, 0.2, 0.1, 0.1, 0.1, 0.5, 0.4, 24, 0.22, 0.4),
}
TWISTED = {
    twist: Shape(24, 0.4, 0.1, 0.2, 0.4, 0.8, strength, 0, 0.0, 0.35, twist)
    for twist, strength in (("plateaus", 0.1), ("thresholds", 0.2), ("parity", 0.3), ("families", 0.6))
}


def mix(x: int) -> int:
    x = (x + 0x9E3779B97F4A7C15) & MASK
    x = ((x ^ x >> 30) * 0xBF58476D1CE4E5B9) & MASK
    x = ((x ^ x >> 27) * 0x94D049BB133111EB) & MASK
    return x ^ x >> 31


def draw(key: int, instance: int) -> float:
    """A unit-variance logistic variate fixed by its two arguments."""
    u = ((mix(mix(key) ^ instance) >> 11) + 0.5) / 2**53
    return 0.5513 * math.log(u / (1 - u))


class Conditional:
    """A space in which each parameter has at most one parent, which is declared before it."""

    domains: dict[str, list[str]]
    default: dict[str, str]
    parents: dict[str, tuple[str, list[str]]]
    ordered: list[str] | None = None  # the parameters that are declared as ordinal

    def params(self) -> str:
        """The parameter file."""
        kinds = {name: "ordinal " * (name in (self.ordered or ())) for name in self.domains}
        lines = [f"{n} {kinds[n]}{{{', '.join(d)}}} [{self.default[n]}]" for n, d in self.domains.items()]
        lines += [f"{n} | {p} in {{{', '.join(v)}}}" for n, (p, v) in self.parents.items()]
        return "\n".join(lines) + "\n"

    def active(self, config: dict[str, str]) -> dict[str, str]:
        """The part of a configuration that reaches the solver."""
        out: dict[str, str] = {}
        for name in self.domains:
            parent, allowed = self.parents.get(name, (None, []))
            if parent is None or out.get(parent) in allowed:
                out[name] = config.get(name, self.default[name])
        return out


@dataclass
class Landscape(Conditional):
    key: int
    noise: float
    offset: float = 0.0
    domains: dict[str, list[str]] = field(default_factory=dict)
    default: dict[str, str] = field(default_factory=dict)
    parents: dict[str, tuple[str, list[str]]] = field(default_factory=dict)
    terms: list[tuple[int, float, dict[str, str]]] = field(default_factory=list)  # group, weight, literals

    def runtimes(self, config: dict[str, str], instances: range | list[int]) -> list[float]:
        """True, uncensored runtimes in seconds."""
        path, by_family = self._effects(tuple(self.active(config).items()))
        return [
            math.exp(self.offset + 0.9 * draw(self.key, i) + by_family[i % 8] + self.noise * draw(path, i))
            for i in instances
        ]

    @cached_property
    def _effects(self):
        """For an active configuration: the key of its noise, and its summed weights in each family."""
        by_literal = defaultdict(list)
        for n, (group, weight, literals) in enumerate(self.terms):
            weights = [weight * (1 + 0.4 * draw(self.key + group, family)) for family in range(8)]
            by_literal[next(iter(literals.items()))].append((n, weights, literals.items()))

        @lru_cache(maxsize=4096)
        def effects(pairs):
            active = dict(pairs).items()
            matched = sorted(term[:2] for pair in pairs for term in by_literal[pair] if term[2] <= active)
            path = self.key
            for n, _ in matched:
                path = mix(path ^ n)
            return path, [sum(weights[family] for _, weights in matched) for family in range(8)]

        return effects

    def score(self, config: dict[str, str], instances: range | list[int] = TEST) -> float:
        """Mean runtime with timeouts charged the cutoff (PAR1), on held-out instances by default."""
        return sum(min(t, CUTOFF) for t in self.runtimes(config, instances)) / len(instances)

    def install(self, folder: Path) -> dict:
        """Build the stand-in wrapper in the folder, and return the scenario keys that tune it."""
        self.write(folder)
        source = Path(__file__).with_name("standin.c")
        subprocess.run(["cc", "-O2", "-o", folder / "standin", source, "-lm"], check=True)
        return {
            "algo": f"{folder}/standin {folder}/terms.txt",
            "paramfile": f"{folder}/params.txt",
            "instance_file": f"{folder}/train.txt",
            "cutoff_time": CUTOFF,
        }

    def write(self, folder: Path) -> None:
        """Write params.txt, terms.txt (for standin.c), the instance files and train.txt."""
        (folder / "instances").mkdir(parents=True, exist_ok=True)
        (folder / "params.txt").write_text(self.params())
        rows = [f"{self.key} {self.offset!r} {self.noise!r}"]
        rows += [f"{g} {w!r} {len(t)} " + " ".join(f"-{n} {v}" for n, v in t.items()) for g, w, t in self.terms]
        (folder / "terms.txt").write_text("\n".join(rows) + "\n")
        paths = [folder.resolve() / "instances" / str(i) for i in TRAIN]
        for path in paths:
            path.write_text(path.name)
        (folder / "train.txt").write_text("".join(f"{p}\n" for p in paths))


def _roots(land: Landscape, rng: random.Random, sizes: range) -> list[str]:
    names = [n for n, domain in land.domains.items() if n not in land.parents and len(domain) in sizes]
    return rng.sample(names, len(names))


def _other(land: Landscape, name: str, rng: random.Random) -> str:
    return rng.choice([value for value in land.domains[name] if value != land.default[name]])


def plateaus(land: Landscape, rng: random.Random):
    """Nothing is gained until two or three parameters are all right."""
    names = _roots(land, rng, range(2, 6))
    for group, (at, size) in enumerate(((0, 2), (2, 2), (4, 3)), 2000):
        if literals := {name: _other(land, name, rng) for name in names[at : at + size]}:
            yield group, -0.5, literals


def thresholds(land: Landscape, rng: random.Random):
    """Each step of an ordered domain gains a little, up to a cliff."""
    for group, name in enumerate(_roots(land, rng, range(7, 8))[:5], 2000):
        values = land.domains[name] if land.domains[name].index(land.default[name]) < 4 else land.domains[name][::-1]
        start = values.index(land.default[name])
        edge = rng.randint(start + 1, 5)
        for step, value in enumerate(values):
            yield group, 1.5 if step > edge else -0.15 * (step - start), {name: value}


def parity(land: Landscape, rng: random.Random):
    """Each of a pair hurts alone, and both together help."""
    names = _roots(land, rng, range(2, 5))
    for group, pair in enumerate(zip(names[:8:2], names[1:8:2], strict=False), 2000):
        literals = {name: _other(land, name, rng) for name in pair}
        yield from ((group, 0.4, {name: value}) for name, value in literals.items())
        yield group, -1.15, literals


def families(land: Landscape, rng: random.Random):
    """Values that help some families of instances as much as they hurt others."""
    for number, name in enumerate(_roots(land, rng, range(2, 9))[:6]):
        for step, value in enumerate(value for value in land.domains[name] if value != land.default[name]):
            group = 2000 + 100 * number + 2 * step
            yield from ((group, 0.9, {name: value}), (group + 1, -0.9, {name: value}))


TWISTS = {twist.__name__: twist for twist in (plateaus, thresholds, parity, families)}


def generate(name: str, seed: int, shape: Shape | None = None) -> Landscape:
    """One landscape of a named shape; its default configuration's median runtime is 0.8 s."""
    shape, rng = shape or (SHAPES | TWISTED)[name], random.Random(f"{name}/{seed}")
    land = Landscape(rng.getrandbits(48), shape.noise)
    names = [f"p{i:02}" for i in range(shape.parameters)]
    live = rng.sample(names, round(len(names) * (1 - shape.dead)))
    for group, name in enumerate(names, 1):
        if rng.random() < shape.numeric:
            values, best = [str(2**k) for k in range(7)], rng.uniform(0, 6)
            effect = [abs(k - best) ** 1.5 for k in range(7)]
        else:
            values = list("abcdefgh"[: rng.choice([2, 2, 2, 3, 3, 4, 5, 8])])
            effect = [rng.random() for _ in values]
        effect = [(e - min(effect)) / (max(effect) - min(effect)) for e in effect]
        start = effect.index(0) if rng.random() < shape.well_set else rng.randrange(len(values))
        roots = [n for n, d in land.domains.items() if len(d) <= 4 and n not in land.parents]
        if roots and rng.random() < shape.conditional:
            parent = rng.choice(roots)
            land.parents[name] = parent, rng.sample(land.domains[parent], len(land.domains[parent]) // 2)
        land.domains[name], land.default[name] = values, values[start]
        if name in live:
            size = shape.strength * (live.index(name) + 1) ** -shape.decay
            land.terms += [
                (group, size * (e - effect[start]), {name: v})
                for v, e in zip(values, effect, strict=True)
                if v != values[start]
            ]
    for group in range(1000, 1000 + shape.pairs):
        pair = rng.sample(live[: max(6, len(live) * 2 // 3)], 2)
        sides = [
            [(k - 3) / 3 for k in range(7)]
            if len(land.domains[n]) == 7
            else [rng.uniform(-1.2, 1.2) for _ in land.domains[n]]
            for n in pair
        ]
        size = shape.coupling * rng.choice([-1, 1])
        land.terms += [
            (group, size * x * y, dict(zip(pair, (u, v), strict=True)))
            for u, x in zip(land.domains[pair[0]], sides[0], strict=True)
            for v, y in zip(land.domains[pair[1]], sides[1], strict=True)
        ]
    if shape.twist:
        land.terms += list(TWISTS[shape.twist](land, rng))
    land.offset = math.log(0.8 / sorted(land.runtimes(land.default, TEST))[len(TEST) // 2])
    return land


def best_known(land: Landscape, restarts: int = 12) -> float:
    """The lowest held-out score that restarted coordinate descent on the true landscape finds."""
    rng, best, sample = random.Random(0), math.inf, range(2000, 2064)
    noise = land.noise
    for restart in range(restarts):
        config = dict(land.default) if restart == 0 else {n: rng.choice(d) for n, d in land.domains.items()}
        land.noise, before = 0.0, None
        while config != before:
            before = dict(config)
            for name, domain in land.domains.items():
                config[name] = min(domain, key=lambda v: sum(land.runtimes({**config, name: v}, sample)))
        land.noise = noise
        best = min(best, land.score(config))
    return best
