"""The tasks that tuners race on in virtual time: replayed matrices, the landscapes, and two stand-ins for traps."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from random import Random
from statistics import fmean

import landscape
import measured

HERE = Path(__file__).resolve().parent
Config = dict[str, str]


@dataclass
class Task(landscape.Conditional):
    domains: dict[str, list[str]]
    default: Config  # where tuners start
    parents: dict[str, tuple[str, list[str]]]
    runtime: Callable[[Config, int], float]  # the cutoff or more stands for a timeout
    train: Sequence[int]
    test: Sequence[int]
    cutoff: float
    penalty: int
    ordered: list[str] | None = None
    features: Sequence[Sequence[float]] | None = None  # a row for each training instance

    def score(self, config: Config) -> float:
        """The held-out PAR score."""
        times = (self.runtime(config, instance) for instance in self.test)
        return fmean(time if time < self.cutoff else self.penalty * self.cutoff for time in times)


@lru_cache
def _matrix(name: str) -> measured.Matrix:
    return measured.Matrix(Path(os.environ["SPEAR"]) if name == "spear" else HERE / "measured" / f"{name}.npz")


def replayed(name: str, seed: int) -> Task:
    """The seed splits the instances in halves."""
    matrix = _matrix(name)
    train, test = matrix.split(seed)

    def runtime(config: Config, instance: int) -> float:
        return float(matrix.runtimes(config)[instance])

    limits = measured.CUTOFF, measured.PENALTY, matrix.ordered, matrix.features[train]
    return Task(matrix.domains, matrix.default, matrix.parents, runtime, train, test, *limits)


def of_landscape(land: landscape.Landscape, test: range = landscape.TEST, penalty: int = 1) -> Task:
    def runtime(config: Config, instance: int) -> float:
        return land.runtimes(config, [instance])[0]

    return Task(land.domains, land.default, land.parents, runtime, landscape.TRAIN, test, landscape.CUTOFF, penalty)


def well_tuned(seed: int) -> Task:
    """A noisy landscape under PAR10, on which no change from the default is a gain."""
    land = landscape.generate("prover", seed, replace(landscape.SHAPES["prover"], well_set=1.0, pairs=0))
    # A configuration that matches no term has its noise in step with the instances' hardness, and so a heavier tail.
    terms = [(0, 0.0, {"p00": value}) for value in land.domains["p00"]]
    return of_landscape(replace(land, terms=land.terms + terms), range(1000, 4000), penalty=10)


def switch(seed: int) -> Task:
    """One switch costs 30% on the easy instances, and solves in 3 s the tenth that otherwise time out."""
    rng = Random(seed)
    effects = {f"p{n:02}": {"0": 0.0} | {value: rng.gauss(0.03, 0.1) for value in "123"} for n in range(12)}
    hard, usual = set(rng.sample(range(100), 10)), [rng.lognormvariate(0, 0.3) for _ in range(100)]

    def runtime(config: Config, instance: int) -> float:
        noise = Random(f"{sorted(config.items())}{instance}").gauss(0, 0.1)
        factor, is_on = math.exp(noise + sum(effects[name][config[name]] for name in effects)), config["switch"] == "on"
        return factor * ((3 if is_on else 1000) if instance in hard else usual[instance] * (1.3 if is_on else 1))

    domains = {name: list(values) for name, values in effects.items()} | {"switch": ["off", "on"]}
    return Task(
        domains, {name: values[0] for name, values in domains.items()}, {}, runtime, range(100), range(100), 20, 10
    )


def task(name: str, seed: int) -> Task:
    """A name such as `spear-random` starts from a random configuration."""
    kind, _, start = name.partition("-")
    if kind in landscape.SHAPES | landscape.TWISTED:
        found = of_landscape(landscape.generate(kind, seed))
    else:
        found = (
            {"switch": switch, "tuned": well_tuned}[kind](seed) if kind in ("switch", "tuned") else replayed(kind, seed)
        )
    rng = Random(seed)
    return replace(found, default={n: rng.choice(values) for n, values in found.domains.items()}) if start else found
