"""Real tuning tasks: CaDiCaL, clasp and CBC on seeded instance families, and the shipped examples.

They need `apt-get install cadical clasp coinor-cbc` and a C compiler.
"""

import math
import os
import random
import re
import shlex
import subprocess
import sys
from itertools import combinations
from pathlib import Path
from statistics import fmean

from landscape import Conditional

DATA = Path(__file__).resolve().with_name("tasks_data")
CUTOFF, COUNT = 2.0, 60  # COUNT instances to train on, and as many to test on
EXAMPLES = ["highs", "minisat"]
PARAMETER = re.compile(r"^(\w+) \{(.*?)\} \[(.*?)\]", re.MULTILINE)
CONDITION = re.compile(r"^(\w+) .*\| (\w+) in \{(.*?)\}", re.MULTILINE)
RESULT = re.compile(r"#%# RamParIls #%# (\w+), (\S+), (\S+)")


def colouring(rng: random.Random) -> str:
    """CNF: four-colour a random graph, near the density where half of them can be."""
    size, colours = rng.randint(80, 142), range(1, 5)
    edges = rng.sample(list(combinations(range(size), 2)), round(4.2 * size))
    clauses = [[4 * v + c for c in colours] for v in range(size)]
    clauses += [[-4 * u - c, -4 * v - c] for u, v in edges for c in colours]
    return f"p cnf {4 * size} {len(clauses)}\n" + "".join(f"{' '.join(map(str, c))} 0\n" for c in clauses)


def covering(rng: random.Random) -> str:
    """OPB: weighted set cover, with a few rows that must be covered twice."""
    columns = range(1, rng.randint(34, 53))
    rows = [
        " ".join(f"+1 x{j}" for j in rng.sample(columns, 5)) + f" >= {rng.choice([1, 1, 1, 2])};"
        for _ in range(2 * len(columns))
    ]
    cost = " ".join(f"+{rng.randint(1, 9)} x{j}" for j in columns)
    return "\n".join([f"* #variable= {len(columns)} #constraint= {len(rows)}", f"min: {cost};", *rows, ""])


def facilities(rng: random.Random) -> str:
    """LP format: capacitated facility location, with each customer served from one site."""
    sites, customers = (
        [(rng.random(), rng.random()) for _ in range(n)] for n in (rng.randint(4, 6), rng.randint(9, 18))
    )
    demand = [rng.randint(5, 35) for _ in customers]
    capacity = [round(rng.uniform(1.5, 3.5) * sum(demand) / len(sites)) for _ in sites]
    costs = {f"y{i}": round(rng.uniform(60, 90) * math.sqrt(room)) for i, room in enumerate(capacity)}
    rows = [" + ".join(f"x{i}_{j}" for i in range(len(sites))) + " = 1" for j in range(len(customers))]
    for i, site in enumerate(sites):
        costs |= {f"x{i}_{j}": round(10 * demand[j] * math.dist(site, at)) + 1 for j, at in enumerate(customers)}
        rows.append(" + ".join(f"{d} x{i}_{j}" for j, d in enumerate(demand)) + f" - {capacity[i]} y{i} <= 0")
    objective = "\n + ".join(f"{cost} {name}" for name, cost in costs.items())
    return "\n".join(["Minimize", f"cost: {objective}", "Subject To", *rows, "Binaries", *costs, "End", ""])


FAMILIES = {"cadical": (colouring, "cnf"), "clasp": (covering, "opb"), "cbc": (facilities, "lp")}


class InstanceSeed(Conditional):
    """A solver and a seeded draw of its instances. Call `install` first: it sets the attributes."""

    def __init__(self, name: str, seed: int = 0):
        self.name, self.seed = name, seed

    def install(self, folder: Path) -> dict:
        """Write the wrapper and the instances in the folder, and return the scenario keys that tune them."""
        self.folder = folder = folder.resolve()
        self.scenario = self._write_example() if self.name in EXAMPLES else self._write()
        self.cutoff = float(self.scenario["cutoff_time"])
        text, train, test = (
            (folder / self.scenario[key]).read_text() for key in ("paramfile", "instance_file", "test_instance_file")
        )
        self.train, self.test = train.splitlines(), test.splitlines()
        self.domains = {name: values.split(", ") for name, values, _ in PARAMETER.findall(text)}
        self.default = {name: value for name, _, value in PARAMETER.findall(text)}
        self.parents = {name: (parent, values.split(", ")) for name, parent, values in CONDITION.findall(text)}
        return dict(self.scenario)

    def _write(self) -> dict:
        (generate, suffix), folder = FAMILIES[self.name], self.folder
        (folder / "instances").mkdir(parents=True, exist_ok=True)
        subprocess.run(["cc", "-O2", "-o", folder / "wrapper", DATA / "wrapper.c"], check=True)
        for part in ("train", "test"):
            paths = [folder / "instances" / f"{part}{n}.{suffix}" for n in range(COUNT)]
            for path in paths:
                path.write_text(generate(random.Random(f"{self.seed}/{path.name}")))
            (folder / f"{part}.txt").write_text("".join(f"{path}\n" for path in paths))
        return {
            "algo": shlex.join([f"{folder}/wrapper", self.name]),
            "paramfile": f"{DATA}/{self.name}.params",
            "instance_file": f"{folder}/train.txt",
            "test_instance_file": f"{folder}/test.txt",
            "cutoff_time": CUTOFF,
        }

    def _write_example(self) -> dict:
        import yaml

        call = [sys.executable, "-m", "ramparils_hpc", "example", self.name, self.folder]
        subprocess.run(call, check=True, capture_output=True)
        scenario = yaml.load((self.folder / "scenario.yaml").read_text(), yaml.BaseLoader)
        files = {key: str(self.folder / path) for key, path in scenario.items() if key.endswith("file")}
        return scenario | files | {"execdir": str(self.folder)}

    def solve(self, active: dict[str, str], instance: str, limit: float) -> tuple[float, str | None]:
        """CPU seconds and the answer (status and objective). A failure is the limit and None."""
        if "command" in self.scenario:
            return self._solve_directly(active, instance, limit)
        options = [word for name, value in sorted(active.items()) for word in (f"-{name}", value)]
        call = [*shlex.split(self.scenario["algo"]), instance, str(limit), *options]
        output = subprocess.run(call, cwd=self.folder, stdin=subprocess.DEVNULL, capture_output=True, text=True).stdout
        result = RESULT.search(output)
        if not result or result[1] in ("TIMEOUT", "CRASHED"):
            return limit, None
        return min(float(result[2]), limit), f"{result[1]} {float(result[3]):.10g}"

    def _solve_directly(self, active: dict[str, str], instance: str, limit: float) -> tuple[float, str | None]:
        from ramparils_hpc.records import RunKey
        from ramparils_hpc.scenario.problem import read_problem
        from ramparils_hpc.scenario.source import from_mapping

        call = read_problem(from_mapping(self.scenario)).target.arguments(RunKey("", instance, -1, limit), "", active)
        with subprocess.Popen(["timeout", str(limit), *call], cwd=self.folder, stdout=subprocess.DEVNULL) as solver:
            _, status, usage = os.wait4(solver.pid, 0)
        code = os.waitstatus_to_exitcode(status)
        return (usage.ru_utime + usage.ru_stime, str(code)) if code in (10, 20) else (limit, None)

    def run(self, active: dict[str, str], instance: str, limit: float) -> float:
        return self.solve(active, instance, limit)[0]

    def evaluate(self, config: dict[str, str]) -> tuple[float, list[str | None]]:
        """Held-out mean CPU time with failures charged the cutoff (PAR1), and the answer on each instance."""
        results = [self.solve(self.active(config), instance, self.cutoff) for instance in self.test]
        return fmean(seconds for seconds, _ in results), [answer for _, answer in results]
