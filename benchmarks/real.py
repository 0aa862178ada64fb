"""Race tuners side by side on real solvers.

    python real.py ramparils irace ours:focused ours:racing/2 --tasks cadical cbc --seeds 0 1

Tuners are named as in compare.py. `irace` gets seconds x slots of solver time, spent one run at a
time, and thinks for free. A seed draws the instances and seeds the tuner. The score is the returned
configuration's held-out mean CPU time (PAR1) over the default's, so lower is better. `wrong` counts
held-out answers that differ from the default's, where both finished. The tasks `highs` and `minisat`
are the shipped examples, with their own fixed instances, for `ours` only.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from statistics import geometric_mean

from compare import CALL, MODULES
from peers import Problem, Refused, irace
from tasks import EXAMPLES, FAMILIES, InstanceSeed


def parts(tuner: str) -> tuple[str, str, float]:
    """The name, approach and K of `name:approach/K`."""
    name, _, share = tuner.partition("/")
    name, _, approach = name.partition(":")
    return name, approach, float(share or 1)


def tune(tuner: str, task: InstanceSeed, slots: int, seconds: float) -> dict[str, str]:
    name, approach, share = parts(tuner)
    seconds /= share
    if name == "irace":
        problem = Problem(task.domains, task.default, task.parents, task.train, task.cutoff, task.run, slots * seconds)
        try:
            return irace(problem, task.seed)
        except Refused as refusal:
            sys.exit(f"irace refused the budget: {refusal}")
    scenario = task.scenario | {"tuner_timeout": seconds, "cores": slots, "num_run": task.seed}
    scenario |= {"approach": approach} if approach else {}
    del scenario["test_instance_file"]  # every tuner is scored here, in the same way
    with tempfile.TemporaryDirectory() as folder:
        call = [sys.executable, "-c", CALL, MODULES[name], json.dumps([task.default, scenario])]
        done = subprocess.run(call, cwd=folder, capture_output=True, text=True, timeout=2 * seconds + 60)
        if done.returncode:
            sys.exit(f"{tuner} failed: {done.stderr.strip().splitlines()[-1:]}")
        return json.loads(Path(folder, "result.json").read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tuners", nargs="+")
    parser.add_argument("--tasks", nargs="+", default=list(FAMILIES), choices=[*FAMILIES, *EXAMPLES])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--slots", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=90)
    parser.add_argument("--at-once", type=int, default=2, help="tuning runs at the same time")
    args = parser.parse_args()
    if unknown := [tuner for tuner in args.tuners if parts(tuner)[0] not in {*MODULES, "irace"}]:
        parser.error(f"unknown tuner: {unknown[0]}")
    pairs = [(n, t) for n, t in product(args.tasks, args.tuners) if n in FAMILIES or parts(t)[0] == "ours"]
    if not pairs:
        parser.error("the examples are for `ours` only")

    def trial(tuner: str, task: InstanceSeed) -> tuple[float, list[str | None]]:
        return task.evaluate(tune(tuner, task, args.slots, args.seconds))

    print("task\ttuner\tscore\twrong\tdefault_s\tby_seed")
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(args.at_once) as pool:
        tasks = {(name, seed): InstanceSeed(name, seed) for name, _ in pairs for seed in args.seeds}
        for (name, seed), task in tasks.items():
            task.install(Path(folder, f"{name}{seed}"))
        defaults = {key: pool.submit(task.evaluate, task.default) for key, task in tasks.items()}
        runs = {(n, t): [pool.submit(trial, t, tasks[n, seed]) for seed in args.seeds] for n, t in pairs}
        for (name, tuner), futures in runs.items():
            scores, bases, wrong = [], [], 0
            for seed, future in zip(args.seeds, futures, strict=True):
                (mean, answers), (base, expected) = future.result(), defaults[name, seed].result()
                scores.append(mean / base)
                bases.append(base)
                wrong += sum(a != b for a, b in zip(answers, expected, strict=True) if a and b)
            figures = f"{geometric_mean(scores):.3f}\t{wrong}\t{geometric_mean(bases):.3f}"
            print(f"{name}\t{tuner}\t{figures}\t{' '.join(f'{s:.3f}' for s in scores)}", flush=True)


if __name__ == "__main__":
    main()
