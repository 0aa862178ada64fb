"""How often the test's claims and the intervals are wrong, in worlds where the truth is known.

python calibration.py verdict
python calibration.py effects --seeds 5
"""

import argparse
import math
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import lru_cache
from itertools import product
from pathlib import Path
from random import Random
from statistics import fmean

import landscape
import numpy as np
from simulation import Answer, simulate

from ramparils_hpc.analysis.effects import learn
from ramparils_hpc.analysis.verdict import GAIN, LOSS, TYPICAL_GAIN, Verdict, judge
from ramparils_hpc.records import Run
from ramparils_hpc.scenario.instances import held_out_pairs
from ramparils_hpc.scenario.problem import Problem, read_problem
from ramparils_hpc.scenario.source import from_mapping

CUTOFF, POPULATION = 10.0, 200_000


def lognormal(rng: np.random.Generator, n: int, level: float, spread: float, noise: float, gain: float) -> np.ndarray:
    return np.exp(rng.normal(level, spread, n) + rng.normal([[0], [-math.log(gain)]], noise, (2, n)))


def rare_timeouts(rng: np.random.Generator, n: int) -> np.ndarray:
    default, tuned = lognormal(rng, n, 0, 0.5, 0.07, 1 / 0.7)
    return np.array([default, np.where(rng.random(n) < 0.03, math.inf, tuned)])


def scales(rng: np.random.Generator, n: int, gain: float) -> np.ndarray:
    return 10 ** rng.uniform(2, 6, n) * (1 + np.array([[gain], [0]]) + 0.01 * rng.lognormal(0, 1, (2, n)))


# Each world has its scenario keys, and draws the results of the default and of the tuned one on n instances.
WORLDS = {
    "equal, heavy tails": ({"overall_obj": "par10"}, lambda rng, n: lognormal(rng, n, -1, 2, 1, 1)),
    "equal, most time out": ({"overall_obj": "par10"}, lambda rng, n: lognormal(rng, n, 4, 1.5, 1, 1)),
    "equal, median": ({"overall_obj": "median"}, lambda rng, n: lognormal(rng, n, 0, 1.5, 1, 1)),
    "equal, solved": ({"overall_obj": "solved"}, lambda rng, n: lognormal(rng, n, 2, 1.5, 1, 1)),
    "30% faster, 3% timeouts": ({"overall_obj": "par10"}, rare_timeouts),
    "5 times faster, timeouts": ({"overall_obj": "par10"}, lambda rng, n: lognormal(rng, n, 2, 1.5, 0.5, 5)),
    "equal, relative": ({"overall_obj": "relative"}, lambda rng, n: scales(rng, n, 0)),
    "equal, rank": ({"overall_obj": "rank"}, lambda rng, n: scales(rng, n, 0)),
    "equal, mean quality": ({"run_obj": "quality", "overall_obj": "mean"}, lambda rng, n: scales(rng, n, 0)),
    "2% better, relative": ({"overall_obj": "relative"}, lambda rng, n: scales(rng, n, 0.02)),
}


@lru_cache
def _problem(world: str, n: int) -> Problem:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "params.txt").write_text("x {default, tuned} [default]")
        Path(folder, "test.txt").write_text("\n".join(map(str, range(n))))
        keys = {"algo": "true", "paramfile": "params.txt", "instances": ["-"], "test_instance_file": "test.txt"}
        return read_problem(
            from_mapping(keys | {"execdir": folder, "cutoff_time": CUTOFF, "max_runs": 1} | WORLDS[world][0])
        )


def verdict_on(problem: Problem, results: np.ndarray) -> Verdict:
    tuned, runs = problem.space.config({"x": "tuned"}), []
    for config, own in zip((problem.start, tuned), results.tolist(), strict=True):
        for pair, value in zip(held_out_pairs(problem.scenario, problem.test), own, strict=True):
            runtime = 1.0 if problem.scenario.run_obj == "quality" else min(value, CUTOFF)
            status = ("ok", "solved") if runtime < CUTOFF else ("timeout", "unsolved")
            runs.append(Run(config.id, *pair, CUTOFF, *status, runtime, False, value, "", 0, 0, "test"))
    return judge(problem, tuned, runs, 0)


def truth_of(world: str) -> tuple[float, float]:
    """The gain in the objective, and the typical gain, which is above 0 if the tuned one is better."""
    keys, draw = WORLDS[world]
    results = draw(np.random.default_rng(0), POPULATION)
    if world.startswith("equal"):
        return float(keys["overall_obj"] in ("par10", "median")), 0.0
    typical = np.log(np.divide(*results[:, (results < CUTOFF).all(0)] if "par10" in keys.values() else results)).mean()
    if "relative" in keys.values():
        return (np.subtract(*results) / results.min(0)).mean(), typical
    return np.divide(*np.where(results < CUTOFF, results, 10 * CUTOFF).mean(1)), typical


def check_verdict(world: str, n: int, trials: int) -> dict[str, float]:
    """The shares of the trials with a false claim, with an interval that covers the truth, and with each claim."""
    rng, (truth, typical), counts = np.random.default_rng(n), truth_of(world), Counter()
    for _ in range(trials):
        verdict = verdict_on(_problem(world, n), WORLDS[world][1](rng, n))
        gain, (low, high) = truth - verdict.is_runtime, verdict.interval or (-math.inf, math.inf)
        holds = {GAIN: gain > 0, TYPICAL_GAIN: typical > 0, LOSS: gain < 0 or typical < 0}.get(verdict.claim, True)
        counts.update({"false": int(not holds), "covered": int(low <= truth <= high), verdict.claim: 1})
    return {name: counts[name] / trials for name in ("false", "covered", GAIN, TYPICAL_GAIN, LOSS)}


def check_effects(shape: str, seed: int, kind: str, seconds: float = 30) -> dict[str, float]:
    """Tunes a landscape, and compares each effect with the true one, on the training instances and with no cutoff.

    `heavy` adds noise with a Pareto tail. `quality` maximises the inverse runtime on instances of many scales.
    """
    land, instances = landscape.generate(shape, seed), list(landscape.TRAIN)

    def solver(active, key):
        runtime = land.runtimes(active, [int(key.instance)])[0]
        if kind == "heavy":
            runtime *= Random(f"{key.config_id}{key.instance}").paretovariate(1.5) / 2
        return (
            Answer("ok", 0.2, 10 ** (int(key.instance) % 4) / runtime) if kind == "quality" else Answer("sat", runtime)
        )

    keys = {"instances": map(str, instances), "cutoff_time": landscape.CUTOFF, "tuner_timeout": seconds}
    keys |= {"maximize": True} if kind == "quality" else {"overall_obj": "par10"}
    keys |= {"approach": "focused"} if kind == "focused" else {}
    with tempfile.TemporaryDirectory() as folder:
        driver = simulate(Path(folder), land.params(), solver, keys, slots=16)
        winner = driver.tuner.incumbent
        learnt = learn(driver.problem, Path(folder), winner)

    def level(name: str, value: str) -> float:
        """The mean log runtime, without the landscape's noise."""
        by_family = land._effects(tuple(land.active(winner.values | {name: value}).items()))[1]
        return fmean(by_family[i % 8] for i in instances)

    covered, changes = [], {}
    for row in learnt.effects:
        if row.parameter in winner.active:
            change = level(row.parameter, row.value) - level(row.parameter, land.default[row.parameter])
            changes.setdefault(row.parameter, []).append(change)
            if row.value != land.default[row.parameter] and not math.isnan(row.effect):
                covered.append(row.low <= math.expm1(-change if kind == "quality" else change) <= row.high)
    spreads = {name: float(np.std(own)) for name, own in changes.items()}
    ranked = [name for name in learnt.importance if name in spreads]
    strong, dead = [name for name in ranked if spreads[name] > 0.15], [name for name in ranked if not spreads[name]]
    ordered = [ranked.index(real) < ranked.index(other) for real, other in product(strong, dead)]
    return {
        "covered": fmean(covered),
        "real before dead": fmean(ordered or [1]),
        "falsely dead": sum(spreads.get(name, 0) > 0.1 for name in learnt.dead),
        "found dead": sum(not spreads.get(name, 1) for name in learnt.dead),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["verdict", "effects"])
    parser.add_argument("--trials", type=int, default=400)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0)
    args = parser.parse_args()
    import pandas as pd

    if args.what == "verdict":
        check, jobs = check_verdict, list(product(WORLDS, (5, 10, 30, 100), [args.trials]))
    else:
        seeds = range(args.first_seed, args.first_seed + args.seeds)
        check, jobs = check_effects, list(product(landscape.SHAPES, seeds, ("plain", "heavy", "quality", "focused")))
    with ProcessPoolExecutor() as pool:
        rows = pd.DataFrame(pool.map(check, *zip(*jobs, strict=True)), pd.MultiIndex.from_tuples(jobs))
    print(rows.groupby(level=[0, 1] if args.what == "verdict" else [2, 0], sort=False).mean().round(3).to_string())


if __name__ == "__main__":
    main()
