"""Prints a digest of every decision of some seeded searches, to show that a change to the code changes no decision.

Run it before and after the change, on one machine: racing's arithmetic may round differently on another.
"""

import csv
import json
import tempfile
from hashlib import blake2b
from pathlib import Path
from random import Random

from simulation import Answer, simulate

SPACE = "".join(f"{name} {{0, 1, 2, 3}} [0]\n" for name in "pqrs") + "x real [0, 1] [0.5] | p in {1, 2}\n{q=3, r=3}"
VARIANTS = {
    "mean": {},
    "par10": {"overall_obj": "par10", "cutoff_time": 2},
    "median": {"overall_obj": "median"},
    "quality": {"run_obj": "quality", "overall_obj": "mean", "quality_floor": 0},
    "seeds": {"deterministic": False},
    "restarts": {"restart_failures": 2, "random_probes": 3, "acceptance_tolerance": 0.1},
    "deepening": {"iterative_deepening": True},
    "repeats": {"repeats": 2},
}


def solver(active, key):
    effects = sum(Random(f"{name}{value}").uniform(-0.4, 0.4) for name, value in active.items() if name != "x")
    luck = Random(f"{key.config_id}{key.instance}{key.seed}").uniform(-0.2, 0.2)
    runtime = round((1 + int(key.instance) % 3) * 2 ** (effects + luck - float(active.get("x", 0))), 4)
    return Answer("CRASHED", 0.01) if active["s"] == "3" else Answer("sat", runtime, runtime)


def digest(approach: str, variant: str, slots: int = 1) -> str:
    """Of the runs in their order, and of the incumbents. The first part is on the search, the second on its result."""
    keys = {"instances": map(str, range(12)), "cutoff_time": 8, "max_runs": 400, "approach": approach, "num_run": 3}
    keys["instance_shuffle"] = approach == "racing"
    with tempfile.TemporaryDirectory() as name:
        simulate(Path(name), SPACE, solver, keys | VARIANTS[variant], slots=slots)
        runs, steps = (list(csv.reader(Path(name, f).read_text().splitlines())) for f in ("runs.csv", "trajectory.csv"))
    search = [run[:4] for run in runs if run[12] == "search"], [step[2:] for step in steps[:-1]]
    parts = search, ([run[:4] for run in runs], steps[-1][2:])
    return "/".join(blake2b(json.dumps(part).encode(), digest_size=4).hexdigest() for part in parts)


if __name__ == "__main__":
    for approach in ("focused", "paramils", "basic", "random", "racing"):
        for variant in VARIANTS:
            print(approach, variant, digest(approach, variant), "and on 4 slots", digest(approach, variant, 4))
