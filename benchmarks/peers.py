"""Run other configurators on the landscapes, and append each run's curve to a JSON-lines file.

    python peers.py peers.jsonl irace optuna --shapes small prover --seeds 0 1 2

They need `apt-get install r-cran-irace`, `pip install optuna scipy` and `pip install smac`. A peer
gets slots x seconds of solver time: perfect parallelism and free thinking, which favours it. Each
starts from the default and minimises mean runtime, with timeouts charged the cutoff. A curve is
[solver seconds / slots, held-out score over the default's]. Runs already in the file are skipped.
"""

from __future__ import annotations

import argparse
import json
import os
import random
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from statistics import fmean

from landscape import CUTOFF, SHAPES, TRAIN, TWISTED, generate

Config = dict[str, str]
Trajectory = list[tuple[float, Config]]  # (solver seconds, incumbent), ending with the final answer
SMAC_THINKING = 300  # CPU seconds


@dataclass
class Problem:
    domains: dict[str, list[str]]  # parents first, and numbers in order
    default: Config
    parents: dict[str, tuple[str, list[str]]]
    instances: Sequence
    cutoff: float
    run: Callable[..., float]  # (active configuration, instance, time limit) -> runtime
    budget: float  # solver seconds
    spent: float = 0.0

    def charge(self, config: Config, instance: int, limit: float | None = None) -> float:
        """Run on the instance of that index, and count the time against the budget."""
        limit = min(limit or self.cutoff, self.cutoff)
        seconds = min(self.run(config, self.instances[instance], limit), limit)
        self.spent += seconds
        return seconds

    def active(self, choose: Callable[[str], str]) -> Config:
        """The configuration of `choose(name)`, which is asked about active parameters only."""
        config: Config = {}
        for name in self.domains:
            parent, allowed = self.parents.get(name, (None, []))
            if parent is None or config.get(parent) in allowed:
                config[name] = choose(name)
        return config

    def ordinal(self, name: str) -> bool:
        values = self.domains[name]
        return len(values) > 2 and all(value.lstrip("-").replace(".", "").isdigit() for value in values)


def irace(problem: Problem, seed: int) -> Trajectory:
    """Elitist irace with adaptive capping. It plans by estimated runtimes, so it may miss the budget either way."""
    # R sees only positions, so no name or value needs quoting.
    domains, alias = problem.domains, {name: f"x{n}" for n, name in enumerate(problem.domains)}

    def positions(name: str, values: list[str]) -> str:
        return ", ".join(f'"{domains[name].index(value)}"' for value in values)

    def decode(words: list[str]) -> Config:
        return {name: domains[name][int(word)] for name, word in zip(domains, words, strict=True) if word != "NA"}

    lines = []
    for name, values in domains.items():
        lines.append(f'{alias[name]} "" {"o" if problem.ordinal(name) else "c"} ({positions(name, values)})')
        if name in problem.parents:
            parent, allowed = problem.parents[name]
            lines[-1] += f" | {alias[parent]} %in% c({positions(parent, allowed)})"
    start = problem.active(problem.default.get)
    row = [positions(name, [start[name]]) if name in start else "NA" for name in domains]
    trajectory = [(0.0, start)]
    numbers = len(problem.instances), problem.cutoff, problem.budget, seed
    call = ["Rscript", Path(__file__).resolve().with_name("irace.R"), *map(str, numbers)]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "parameters.txt").write_text("\n".join(lines) + "\n")
        Path(folder, "default.txt").write_text(f"{' '.join(alias.values())}\n{' '.join(row)}\n")
        with subprocess.Popen(call, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as r:
            for line in r.stdout:
                match line.split():
                    case ["run", instance, limit, *words]:
                        print(problem.charge(decode(words), int(instance), float(limit)), file=r.stdin, flush=True)
                    case ["best", seconds, *words]:
                        trajectory.append((float(seconds), decode(words)))
    if r.returncode:
        raise RuntimeError(f"irace exited with {r.returncode}")
    return trajectory


def optuna(problem: Problem, seed: int) -> Trajectory:
    """TPE with WilcoxonPruner, as Optuna advises: shuffled instances, and a pruned trial returns its mean so far."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    domains, rng, count = problem.domains, random.Random(seed), len(problem.instances)
    trajectory = [(0.0, problem.active(problem.default.get))]
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed), pruner=optuna.pruners.WilcoxonPruner())
    study.enqueue_trial({name: domains[name].index(value) for name, value in trajectory[0][1].items()})

    def suggest(name: str) -> str:
        size = len(domains[name])
        if problem.ordinal(name):
            return domains[name][trial.suggest_int(name, 0, size - 1)]
        return domains[name][trial.suggest_categorical(name, range(size))]

    while True:
        trial, times = study.ask(), []
        config = problem.active(suggest)
        for instance in rng.sample(range(count), count):
            if problem.spent >= problem.budget:
                return trajectory
            times.append(problem.charge(config, instance))
            trial.report(times[-1], instance)
            if trial.should_prune():
                break
        study.tell(trial, fmean(times))
        if study.best_trial.number == trial.number:
            trajectory.append((problem.spent, config))


def smac(problem: Problem, seed: int) -> Trajectory:
    """SMAC3's AlgorithmConfigurationFacade with adaptive capping.

    It gets no instance features. SMAC advises the index as one, but then thinks several times as long.
    Its thinking grows with the square of its runs, so it also stops once that has taken SMAC_THINKING.
    """
    import ConfigSpace as cs
    from joblib import parallel_config
    from smac import AlgorithmConfigurationFacade, Scenario
    from smac.main.config_selector import ConfigSelector
    from smac.runhistory import TrialValue

    class Selector(ConfigSelector):
        def _get_x_best(self, rows):
            """The same answer as SMAC's own, which asks the forest about one row at a time."""
            costs = self._model.predict_marginalized(rows)[0][:, 0]
            return rows[costs.argmin()], costs.min()

    space = cs.ConfigurationSpace(seed=seed)
    for name, values in problem.domains.items():
        kind = cs.OrdinalHyperparameter if problem.ordinal(name) else cs.CategoricalHyperparameter
        space.add(kind(name, values, default_value=problem.default[name]))
    space.add([cs.InCondition(space[name], space[parent], on) for name, (parent, on) in problem.parents.items()])
    trajectory = [(0.0, problem.active(problem.default.get))]

    def decode(config) -> Config:
        return problem.active(lambda name: str(config[name]))

    with tempfile.TemporaryDirectory() as folder, parallel_config("sequential"):  # threads only slow its small forest
        # No runtime_cutoff: SMAC takes that as a limit on the sum of the incumbent's runs.
        keys = {"instances": [str(index) for index in range(len(problem.instances))], "adaptive_capping": True}
        scenario = Scenario(space, output_directory=Path(folder), deterministic=True, n_trials=10**9, seed=seed, **keys)
        tuner = AlgorithmConfigurationFacade(scenario, config_selector=Selector(scenario), logging_level=False)
        deadline = time.process_time() + SMAC_THINKING
        while problem.spent < problem.budget and time.process_time() < deadline:
            trial = tuner.ask()
            cap = max((trial.additional_info or {}).get("cutoff", problem.cutoff), 0.001)
            seconds = problem.charge(decode(trial.config), int(trial.instance), cap)
            # A capped run counts as a timeout, as in irace; at its cap it would tie with the incumbent.
            tuner.tell(trial, TrialValue(problem.cutoff if seconds >= cap else seconds, seconds), save=False)
            best = tuner.intensifier.get_incumbent()
            if best is not None and decode(best) != trajectory[-1][1]:
                trajectory.append((problem.spent, decode(best)))
    return [*trajectory, (problem.spent, trajectory[-1][1])]


PEERS = {peer.__name__: peer for peer in (irace, optuna, smac)}


def curve(peer: str, shape: str, seed: int, slots: int, seconds: float) -> list[list[float]]:
    land = generate(shape, seed)

    def run(config: Config, instance: int, limit: float) -> float:
        return land.runtimes(config, [instance])[0]

    problem = Problem(land.domains, land.default, land.parents, TRAIN, CUTOFF, run, slots * seconds)
    base = land.score(land.default)
    return [[spent / slots, land.score(config) / base] for spent, config in PEERS[peer](problem, seed)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", type=Path)
    parser.add_argument("peers", nargs="+", choices=list(PEERS))
    parser.add_argument("--shapes", nargs="+", default=list(SHAPES | TWISTED), choices=list(SHAPES | TWISTED))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2, 3, 4])
    parser.add_argument("--slots", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=60)
    args = parser.parse_args()
    args.results.touch()
    done = [json.loads(line) for line in args.results.read_text().splitlines()]
    print("tuner\tshape\tseed\tscore\tcpu_s")
    for seed, peer, shape in product(args.seeds, args.peers, args.shapes):
        row = {"tuner": peer, "shape": shape, "seed": seed, "slots": args.slots, "seconds": args.seconds}
        if any(row.items() <= old.items() for old in done):
            continue
        before = sum(os.times()[:4])
        row["curve"] = curve(peer, shape, seed, args.slots, args.seconds)
        with args.results.open("a") as results:
            print(json.dumps(row), file=results)
        print(f"{peer}\t{shape}\t{seed}\t{row['curve'][-1][1]:.3f}\t{sum(os.times()[:4]) - before:.1f}", flush=True)


if __name__ == "__main__":
    main()
