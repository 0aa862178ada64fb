"""Tunes real stochastic solvers for quality, and appends each held-out result to a CSV file.

    python quality.py results/quality.csv racing:250 irace:1000 --tasks pyvrp maxcut
    python quality.py results/quality.csv area:350 area-unpaced:500 --tasks pyvrp

A tuner is NAME:RUNS, and has the solver time of that many full runs. `racing` has the default objective for a quality,
`anytime` also stops hopeless runs, and `area` does so under `overall_obj: area`. With `-unpaced` no run is stopped.
The solver really runs; the tuner is in virtual time, on one slot.

`gain` is by what share the held-out quality is better than the default's, averaged over the instances. `area` is the
held-out mean gap over time, to the default's final quality.
"""

import argparse
import csv
import math
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import lru_cache
from itertools import product
from pathlib import Path
from statistics import fmean

import pandas as pd
from peers import Problem, irace
from quality_solvers import SOLVERS, Config, Solver, final
from simulation import Answer, simulate

from ramparils_hpc.history.references import Gap
from ramparils_hpc.history.scaled import area_of
from ramparils_hpc.target import curve

TRAINING, HELD_OUT = 40, 100  # instances
NO_SOLUTION = 1e9  # for irace, which would drop a configuration for good on an infinite cost
TUNERS = {"racing": {}, "anytime": {"anytime": True}, "area": {"overall_obj": "area"}}


class Counted(Problem):
    """For irace, with a budget in runs. Where it would name a time limit, it names the seed."""

    def charge(self, config: Config, instance: int, limit: float) -> float:
        self.spent += 1
        return self.run(config, self.instances[instance], int(limit))


def by_irace(solver: Solver, train: range, runs: int, seed: int) -> Config:
    def cost(config: Config, instance: int, seed: int) -> float:
        quality = final(solver.solve(config, instance, seed))
        return NO_SOLUTION if math.isnan(quality) else -quality if solver.maximize else quality

    space = solver.domains, solver.default, solver.parents
    return irace(Counted(*space, train, solver.cutoff, cost, runs, penalty=0, ordered=solver.ordered), seed)


def by_us(solver: Solver, train: range, runs: int, seed: int, tuner: str) -> Config:
    def answer(active, key):
        points = solver.solve(active, int(key.instance), key.seed)
        return Answer("TIMEOUT", solver.cutoff, final(points), curve=points)

    name, _, unpaced = tuner.partition("-")
    keys = {"instances": map(str, train), "cutoff_time": solver.cutoff, "deterministic": False, "num_run": seed}
    keys |= {"run_obj": "quality", "maximize": solver.maximize, "quality_pattern": "(.)", "pruning": not unpaced}
    keys |= TUNERS[name] | ({"max_runs": runs} if name == "racing" else {"cpu_budget": runs * solver.cutoff})
    with tempfile.TemporaryDirectory() as folder:
        return simulate(Path(folder), solver.params(), answer, keys, latency=0.0001).search.state.incumbent.active


@lru_cache
def held_out(task: str, config: tuple) -> list[list[curve.Point]]:
    solver = SOLVERS[task]()
    return [solver.solve(dict(config), instance, instance) for instance in range(HELD_OUT)]


def run(job: tuple[str, str, int, int]) -> list:
    task, tuner, runs, seed = job
    solver, train = SOLVERS[task](), range(1000 * (seed + 1), 1000 * (seed + 1) + TRAINING)
    config = by_irace(solver, train, runs, seed) if tuner == "irace" else by_us(solver, train, runs, seed, tuner)
    sign, gaps, areas = -1 if solver.maximize else 1, [], []
    for default, tuned in zip(*(held_out(task, tuple(c.items())) for c in (solver.default, config)), strict=True):
        gap = Gap.among([], sign * final(default))
        gaps.append(gap(sign * final(tuned)) if tuned else 1.0)
        areas.append(area_of(curve.signed(tuned, sign), gap, solver.cutoff))
    return [*job, f"{-fmean(gaps):.5f}", f"{fmean(areas):.5f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", type=Path)
    parser.add_argument("tuners", nargs="*")
    parser.add_argument("--tasks", nargs="+", default=list(SOLVERS), choices=SOLVERS)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--processes", type=int)
    args = parser.parse_args()
    if not args.results.exists():
        args.results.write_text("task,tuner,runs,seed,gain,area\n")
    done = {tuple(line.split(",")[:4]) for line in args.results.read_text().splitlines()}
    seeds, tuners = range(args.first_seed, args.first_seed + args.seeds), [name.split(":") for name in args.tuners]
    jobs = [(task, name, int(runs), seed) for seed, task, (name, runs) in product(seeds, args.tasks, tuners)]
    with ProcessPoolExecutor(args.processes) as pool, args.results.open("a", buffering=1) as file:
        rows = pool.map(run, [job for job in jobs if tuple(map(str, job)) not in done])
        csv.writer(file, lineterminator="\n").writerows(rows)
    results = pd.read_csv(args.results).groupby(["task", "tuner", "runs"])[["gain", "area"]]
    print(results.agg(["mean", "sem", "size"]).round(5).to_string())


if __name__ == "__main__":
    main()
