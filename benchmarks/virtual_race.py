"""Runs tuners on tasks in virtual time, and appends each result to a CSV file. `tables.py` sums those up.

    python virtual_race.py results/measured.csv --tuners racing irace --tasks cadical:25000 cadical:100000 --seeds 10

A task is NAME:BUDGET, in solver seconds, and each budget is a run of its own. `virtual_tasks.py` has the names; `spear`
needs the path of its matrix in the variable SPEAR. A tuner is one of our approaches, `racing+features`, a peer of
`peers.py`, or racing with other constants, such as `racing/MARGIN=0`. Ours share the budget between `--slots`. Peers
run sequentially, which favours them. Thinking is free for all. Runs that the file has already are skipped.
"""

import argparse
import csv
import math
import tempfile
from ast import literal_eval
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from peers import PEERS, Problem, Refused
from virtual_tasks import Config, Task, task


class Job(NamedTuple):
    tuner: str
    task: str
    budget: int
    slots: int
    seed: int


def ours(job: Job, found: Task) -> tuple[Config, float]:
    from simulation import Answer, simulate  # the peers may be installed where this project is not

    from ramparils_hpc.history import matched
    from ramparils_hpc.search.racing import constants

    def solver(active, key):
        seconds = found.runtime(active, int(key.instance))
        return Answer("sat", seconds if seconds < found.cutoff else math.inf, 1.0)

    name, *changes = job.tuner.split("/")
    approach, _, with_features = name.partition("+")
    keys = {"instances": map(str, found.train), "cutoff_time": found.cutoff, "overall_obj": f"par{found.penalty}"}
    keys |= {"tuner_timeout": job.budget / job.slots, "approach": approach, "num_run": job.seed}
    with tempfile.TemporaryDirectory() as folder, ExitStack() as patches:
        for constant, value in (change.split("=") for change in changes):
            module = constants if hasattr(constants, constant) else matched
            patches.enter_context(patch.object(module, constant, literal_eval(value)))
        if with_features:
            with Path(folder, keys.setdefault("feature_file", "features.csv")).open("w") as file:
                csv.writer(file).writerows([i, *row] for i, row in zip(found.train, found.features, strict=True))
        driver = simulate(Path(folder), found.params(), solver, keys, slots=job.slots, latency=0.01)
    return driver.search.state.incumbent.active, driver.ledger.solver_seconds


def theirs(job: Job, found: Task) -> tuple[Config, float]:
    space = found.domains, found.default, found.parents
    keys = {"penalty": found.penalty, "features": found.features, "ordered": found.ordered}
    problem = Problem(*space, found.train, found.cutoff, lambda c, i, _: found.runtime(c, i), job.budget, **keys)
    return PEERS[job.tuner](problem, job.seed), problem.spent


def run(job: Job) -> list:
    """The row of results. A peer that refuses the budget or crashes gets no score."""
    found = task(job.task, job.seed)
    try:
        config, spent = (theirs if job.tuner in PEERS else ours)(job, found)
    except (Refused, RuntimeError) as error:
        if job.tuner not in PEERS:
            raise
        return [*job, "", "", "", type(error).__name__]
    changes = len(config.items() - found.default.items())
    return [*job, round(spent), f"{found.score(config) / found.score(found.default):.4g}", changes, ""]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", type=Path)
    parser.add_argument("--tuners", nargs="+", default=["racing"])
    parser.add_argument("--tasks", nargs="+", required=True)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--slots", type=int, default=8)
    parser.add_argument("--processes", type=int)
    args = parser.parse_args()
    if not args.results.exists():
        args.results.write_text(",".join([*Job._fields, "spent", "score", "changes", "failure"]) + "\n")
    done = {tuple(line.split(",")[: len(Job._fields)]) for line in args.results.read_text().splitlines()}
    tasks, seeds = [name.split(":") for name in args.tasks], range(args.first_seed, args.first_seed + args.seeds)
    jobs = [
        Job(tuner, name, int(budget), 1 if tuner in PEERS else args.slots, seed)
        for seed, (name, budget), tuner in product(seeds, tasks, args.tuners)
    ]
    with ProcessPoolExecutor(args.processes) as pool, args.results.open("a", buffering=1) as file:
        rows = pool.map(run, [job for job in jobs if tuple(map(str, job)) not in done])
        csv.writer(file, lineterminator="\n").writerows(rows)


if __name__ == "__main__":
    main()
