"""Two real stochastic solvers with a quality objective, called in this process on generated instances.

They need `pip install pyvrp==0.14.1 dwave-samplers==1.8.0`. An instance is a number, from which it is generated.
"""

import math
import time
from functools import lru_cache
from typing import ClassVar

import numpy as np
from landscape import Conditional

from ramparils_hpc.target import curve

Config = dict[str, str]


class Solver(Conditional):
    options: ClassVar[dict[str, str]]  # each parameter's values, with a star before the default
    maximize, cutoff = False, 0.0

    def __init__(self) -> None:
        self.domains = {name: values.replace("*", "").split() for name, values in self.options.items()}
        self.default = {name: values.partition("*")[2].split()[0] for name, values in self.options.items()}
        self.ordered = [name for name, values in self.domains.items() if values[0][0].isdigit()]
        self.parents = {}

    def solve(self, config: Config, instance: int, seed: int) -> list[curve.Point]:
        """Each better quality with its time. The last is the result."""
        raise NotImplementedError


class Routing(Solver):
    """PyVRP on capacitated routing with 80 to 160 clients, stopped after a fixed CPU time. The defaults are its own."""

    cutoff = 0.05
    operators = ("Relocate2", "Relocate3", "Swap11", "Swap21", "Swap22", "Swap33", "SwapTails")
    options: ClassVar = {
        "num_neighbours": "3 5 8 12 20 30 *50 80",
        "min_perturbations": "*1 2 4 8 16",
        "more_perturbations": "0 2 5 10 *24 50",
        "history_length": "1 3 10 30 100 *300 1000",
        "exhaustive_on_best": "*on off",
        "solutions_between_updates": "5 20 100 *500",
        "penalty_increase": "1.1 *1.5 3 10",
        "penalty_decrease": "0.1 0.3 0.6 *0.9",
        "target_feasible": "0.2 0.4 *0.65 0.9",
        "max_penalty": "30 300 3000 *100000",
    } | {name: "on *off" if "3" in name else "*on off" for name in operators}

    @staticmethod
    @lru_cache(256)
    def _data(instance: int):
        import pyvrp

        rng = np.random.default_rng(instance)
        points = rng.integers(1000, size=(rng.integers(81, 162), 2))
        distances = np.rint(np.hypot(*(points[:, None] - points).T)).astype(np.int64)
        clients = [pyvrp.Client(at, delivery=[int(rng.integers(1, 20))]) for at in range(1, len(points))]
        fleet = pyvrp.VehicleType(len(clients) // 3, capacity=[int(rng.integers(60, 200))])
        places = [pyvrp.Location(*point) for point in points.tolist()]
        return pyvrp.ProblemData(places, clients, [pyvrp.Depot(0)], [fleet], [distances], [0 * distances])

    def solve(self, config: Config, instance: int, seed: int) -> list[curve.Point]:
        import pyvrp
        from pyvrp import search

        def whole(name: str) -> int:
            return int(config[name])

        def stop(best: float) -> bool:
            seconds = time.process_time() - began
            if seconds < self.cutoff and best < (points[-1][1] if points else 2**62):
                curve.extend(points, seconds, float(best))
            return seconds >= self.cutoff

        least = whole("min_perturbations")
        reals = ("penalty_increase", "penalty_decrease", "target_feasible", "max_penalty")
        params = pyvrp.SolveParams(
            pyvrp.IteratedLocalSearchParams(150_000, whole("history_length"), config["exhaustive_on_best"] == "on"),
            pyvrp.PenaltyParams(whole("solutions_between_updates"), **{name: float(config[name]) for name in reals}),
            search.NeighbourhoodParams(num_neighbours=whole("num_neighbours")),
            [search.Relocate1, *(getattr(search, name) for name in self.operators if config[name] == "on")],
            perturbation=search.PerturbationParams(least, least + whole("more_perturbations")),
        )
        data, points, began = self._data(instance), [], time.process_time()
        pyvrp.solve(data, stop, seed % 2**31, collect_stats=False, params=params)
        return points


class MaxCut(Solver):
    """D-Wave's simulated annealing on max-cut, with a fixed number of sweeps. The defaults are its own.

    The weights of a graph are multiplied by 1, 10, 100 or 1,000. Two factors scale its own range of temperatures.
    """

    maximize, cutoff, sweeps = True, 1.0, 512
    options: ClassVar = {
        "hot_beta_factor": "0.1 0.3 *1 2 4 8 16 32 64",
        "cold_beta_factor": "0.003 0.01 0.03 0.1 0.3 *1 3",
        "num_reads": "*1 2 4 8 16",
        "num_sweeps_per_beta": "*1 2 4 8 16",
        "beta_schedule_type": "*geometric linear",
        "randomize_order": "on *off",
        "proposal_acceptance_criteria": "*Metropolis Gibbs",
    }

    @staticmethod
    @lru_cache(256)
    def _graph(instance: int):
        import dimod
        from dwave.samplers.sa.sampler import default_beta_range

        rng = np.random.default_rng(instance)
        nodes = int(rng.integers(300, 600))
        edges = {
            (min(ends), max(ends)) for ends in rng.integers(nodes, size=(4 * nodes, 2)).tolist() if len({*ends}) > 1
        }
        weights = {edge: int(rng.integers(-5, 11)) * 10 ** (instance % 4) for edge in sorted(edges)}
        model = dimod.BinaryQuadraticModel.from_ising({}, weights)
        return model, sum(weights.values()), default_beta_range(model)

    def solve(self, config: Config, instance: int, seed: int) -> list[curve.Point]:
        from dwave.samplers import SimulatedAnnealingSampler

        (model, total, (hot, cold)), reads = self._graph(instance), int(config["num_reads"])
        samples = SimulatedAnnealingSampler().sample(
            model,
            beta_range=(hot * float(config["hot_beta_factor"]), cold * float(config["cold_beta_factor"])),
            num_reads=reads,
            num_sweeps=self.sweeps // reads,
            num_sweeps_per_beta=int(config["num_sweeps_per_beta"]),
            seed=seed % 2**31,
            randomize_order=config["randomize_order"] == "on",
            **{name: config[name] for name in ("beta_schedule_type", "proposal_acceptance_criteria")},
        )
        return [(self.cutoff, (total - float(samples.record.energy.min())) / 2)]


SOLVERS = {"pyvrp": Routing, "maxcut": MaxCut}


def final(points: list[curve.Point]) -> float:
    return points[-1][1] if points else math.nan
