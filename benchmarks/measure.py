"""Measures a matrix of real runtimes, configurations by instances, for `measured.py` to replay.

    python benchmarks/measure.py eprover FOLDER_OF_INSTANCES --configurations 300

The matrix is saved after each configuration, and a second call goes on where the first stopped. It needs
`apt-get install eprover cadical coinor-cbc`.
"""

import argparse
import json
import os
import random
import re
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

HERE = Path(__file__).resolve().parent
CUTOFF = 300.0  # every solver's limit is scaled to this many seconds
CLAUSES, CONFLICTS, CPU_SECONDS = 6000, 15000, 0.6  # the limits of E, CaDiCaL and CBC
PARAMETER = re.compile(r"^([\w-]+) \{(.*?)\} \[(.*?)\](?: \| ([\w-]+) in \{(.*?)\})?", re.MULTILINE)
QUEUES = {
    "h_weight": "Clauseweight(ConstPrio,2,1,1)",
    "h_fifo": "FIFOWeight(ConstPrio)",
    "h_conjecture": "ConjectureRelativeSymbolWeight(ConstPrio,0.1,100,100,100,100,1.5,1.5,1.5)",
    "h_goals": "Refinedweight(PreferGoals,1,2,2,2,2)",
    "h_support": "ConjectureRelativeSymbolWeight(SimulateSOS,0.5,100,100,100,100,1.5,1.5,1)",
}


def execute(call: list[str]) -> tuple[str, float]:
    """The output and the CPU seconds. The limit on CPU time ends the rare run that its own limit does not."""
    call = ["prlimit", "--cpu=3", *call]
    with subprocess.Popen(call, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as solver:
        output = solver.stdout.read()
        usage = os.wait4(solver.pid, 0)[2]
    return output, usage.ru_utime + usage.ru_stime


def eprover(config: dict[str, str], instance: Path) -> float:
    """The share of the limit that a proof took, in clauses generated and processed. 1 stands for no proof."""
    options = [f"--{n}" if v == "on" else f"--{n}={v}" for n, v in config.items() if n not in QUEUES]
    heuristic = ",".join(f"{config[name]}*{queue}" for name, queue in QUEUES.items() if config[name] != "0")
    limits = [f"--generated-limit={CLAUSES}", f"--processed-clauses-limit={CLAUSES}"]
    output, _ = execute(["eprover", "-s", "--print-statistics", *limits, *options, f"-H({heuristic})", str(instance)])
    if "SZS status Theorem" not in output:
        return 1.0
    return sum(map(int, re.findall(r"# (?:Generated|Processed) clauses +: (\d+)", output))) / CLAUSES


def cadical(config: dict[str, str], instance: Path) -> float:
    """The share of the limit that an answer took, in conflicts."""
    output, _ = execute(["cadical", "-n", "-c", str(CONFLICTS), *(f"--{n}={v}" for n, v in config.items()), instance])
    conflicts = re.search(r"^c conflicts: +(\d+)", output, re.MULTILINE)
    return (int(conflicts[1]) if conflicts else 0) / CONFLICTS if "SATISFIABLE" in output else 1.0


def cbc(config: dict[str, str], instance: Path) -> float:
    """The share of the limit that the optimum took, in CPU time: no counter of CBC's covers cuts and heuristics."""
    options = [word for name, value in config.items() for word in (f"-{name}", value)]
    output, seconds = execute(["cbc", str(instance), "-seconds", str(CPU_SECONDS), *options, "-solve"])
    return seconds / CPU_SECONDS if "Result - Optimal solution found" in output else 1.0


class Task(NamedTuple):
    solve: Callable[[dict[str, str], Path], float]
    patterns: list[str]  # of the instances
    most: int  # instances are drawn at random if there are more
    features: list[str]  # each is the logarithm of how often this expression occurs in the file


TASKS = {
    "eprover": Task(eprover, ["**/*.p"], 200, [r"fof\(", r" = ", r"! *\[", r"\? *\[", "<=>", "~", "&", r"\w+\("]),
    "cadical": Task(cadical, ["**/uf225-*.cnf", "**/qg*.cnf"], 122, [r"\n", r"-\d", r"(?m)^ *\S+ +\S+ +0", r"\d{3}"]),
    "cbc": Task(cbc, ["**/*.mps"], 51, [r"\n", r"(?m)^ +E ", r"(?m)^ +L ", r"(?m)^ +G ", r" UP ", r"\.\d*[1-9]"]),
}


def read_space(name: str) -> tuple[dict, dict[str, str]]:
    """The space as `measured.py` reads it, and the default."""
    rows = PARAMETER.findall((HERE / "tasks_data" / f"{name}.params").read_text())
    domains = {name: values.split(", ") for name, values, *_ in rows}
    space = {
        "domains": domains,
        "parents": {name: (parent, allowed.split(", ")) for name, _, _, parent, allowed in rows if parent},
        "ordered": [name for name, values in domains.items() if len(values) > 2 and "".join(values).isdigit()],
        "features": [f"count{k}" for k in range(len(TASKS[name].features))],
    }
    return space, {name: default for name, _, default, *_ in rows}


def draw(domains: dict[str, list[str]], default: dict[str, str], number: int) -> dict[str, str]:
    """Number 0 is the default. The others lie at all distances from it, since tuners look near it as well as far."""
    rng = random.Random(number)
    share = rng.uniform(0.15, 1) if number else 0
    return {name: rng.choice(values) if rng.random() < share else default[name] for name, values in domains.items()}


def measure(name: str, folder: Path, configurations: int) -> None:
    task, (space, default), path = TASKS[name], read_space(name), HERE / "measured" / f"{name}.npz"
    found = sorted(file for pattern in task.patterns for file in folder.glob(pattern))
    instances = sorted(random.Random(0).sample(found, task.most))
    space["instances"] = [instance.name for instance in instances]
    features = np.log1p([[len(re.findall(f, file.read_text())) for f in task.features] for file in instances])
    levels, centiseconds = (list(np.load(path)[key]) if path.exists() else [] for key in ("levels", "centiseconds"))
    for number in range(len(levels), configurations):
        config = draw(space["domains"], default, number)
        inactive = [n for n, (parent, allowed) in space["parents"].items() if config[parent] not in allowed]
        given = {n: v for n, v in config.items() if n not in inactive and v != "default"}
        levels.append([values.index(config[n]) for n, values in space["domains"].items()])
        centiseconds.append([round(100 * CUTOFF * min(task.solve(given, instance), 1)) for instance in instances])
        arrays = {"levels": np.uint8(levels), "centiseconds": np.uint16(centiseconds), "features": np.float32(features)}
        np.savez_compressed(path.with_suffix(".new.npz"), **arrays, space=json.dumps(space))
        path.with_suffix(".new.npz").replace(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("solver", choices=TASKS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--configurations", type=int, default=300)
    arguments = parser.parse_args()
    measure(arguments.solver, arguments.folder, arguments.configurations)
