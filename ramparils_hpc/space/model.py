"""The configuration space, and the moves within it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from random import Random
from typing import Protocol

from .parameter import Parameter


class Test(Protocol):
    """A condition or a forbidden clause. `str` of it is its one spelling."""

    @property
    def names(self) -> frozenset[str]: ...

    def __call__(self, active: Mapping[str, str], /) -> bool: ...


@dataclass(frozen=True, slots=True)
class Config:
    """Inactive parameters keep a value, which returns with them. Identity is that of the active part."""

    id: str
    active: dict[str, str] = field(compare=False)
    values: dict[str, str] = field(compare=False, repr=False)

    def changes_to(self, other: Config, inactive: str) -> list[tuple[str, str, str]]:
        """The name and both values of each parameter in which they differ."""
        names = sorted({name for name, _ in self.active.items() ^ other.active.items()})
        return [(name, self.active.get(name, inactive), other.active.get(name, inactive)) for name in names]


def config_id(active: Mapping[str, str]) -> str:
    pairs = "\n".join(map("=".join, sorted(active.items())))
    return "ram-" + blake2b(pairs.encode(), digest_size=8).hexdigest()


class Space:
    def __init__(
        self, parameters: Sequence[Parameter], conditions: Mapping[str, Sequence[Test]], forbidden: Mapping[str, Test]
    ) -> None:
        """`conditions` lists parents first; a child is active if all its tests hold. `forbidden` is keyed by place."""
        self.parameters = {parameter.name: parameter for parameter in parameters}
        self.conditions = conditions
        self.forbidden = forbidden
        self.default = self.config({})

    def config(self, values: Mapping[str, str]) -> Config:
        """The configuration with these values, and defaults for the rest."""
        return self._build({name: values.get(name, self.parameters[name].default) for name in sorted(self.parameters)})

    def change(self, config: Config, changes: Mapping[str, str]) -> Config:
        return self._build({**config.values, **changes})

    def _build(self, values: dict[str, str]) -> Config:
        active = dict(values) if self.conditions else values
        for child, tests in self.conditions.items():
            for test in tests:
                if not test(active):
                    del active[child]
                    break
        return Config(config_id(active), active, values)

    def forbids(self, config: Config) -> str | None:
        """The place of a clause that forbids the configuration."""
        return next((place for place, clause in self.forbidden.items() if clause(config.active)), None)

    def neighbours(self, config: Config, rng: Random) -> Iterator[Config]:
        """The allowed configurations that differ in one active parameter, lazily and in random order."""
        moves = [
            (name, value)
            for name, current in config.active.items()
            for value in self.parameters[name].values
            if value != current
        ]
        while moves:
            pick = rng.randrange(len(moves))
            moves[pick], moves[-1] = moves[-1], moves[pick]
            name, value = moves.pop()
            neighbour = self.change(config, {name: value})
            if not self.forbids(neighbour):
                yield neighbour

    def walk(self, config: Config, steps: int, rng: Random) -> Config:
        """Each step is uniform over neighbours, so a parameter with more values moves more often."""
        for _ in range(steps):
            config = next(self.neighbours(config, rng), config)
        return config

    def random(self, rng: Random, near: Config) -> Config:
        """A uniform draw. Where nearly all is forbidden, a long walk from `near` stands in for it."""
        for _ in range(200):
            config = self.config({name: rng.choice(parameter.values) for name, parameter in self.parameters.items()})
            if not self.forbids(config):
                return config
        return self.walk(near, 2 * len(self.parameters), rng)

    def __iter__(self) -> Iterator[Config]:
        """Every configuration once, forbidden ones too, so that each step takes a bounded time."""
        order = [name for name in self.parameters if name not in self.conditions] + list(self.conditions)
        digits = dict.fromkeys(order, 0)
        while True:
            config = self.config({name: self.parameters[name].values[digit] for name, digit in digits.items()})
            yield config
            for name in reversed(order):
                if name in config.active and digits[name] + 1 < len(self.parameters[name].values):
                    digits[name] += 1
                    break
                digits[name] = 0
            else:
                return

    def describe(self) -> dict[str, str]:
        """All that defines the space, however its file was laid out."""
        facts = {}
        for name, parameter in self.parameters.items():
            tests = "".join(f" | {test}" for test in sorted(map(str, self.conditions.get(name, ()))))
            facts[f"parameter {name}"] = f"{parameter.describe()} [{parameter.default}]{tests}"
        return facts | {f"clause {clause}": "forbidden" for clause in self.forbidden.values()}
