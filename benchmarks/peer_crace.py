"""crace 1.4 for peers.py, whose `_serve` describes the arguments and the lines that are exchanged.

It has a process of its own, because crace keeps global state. The settings are those of its `mik` example for runtime:
adaptive capping and elimination by adaptive dominance. crace has no check on the budget, so it never refuses one.

With those alone it can spend the whole budget on its first instance, for it adds one only when its elite is beaten. So
it starts with five, as irace does (`firstTest`), and uses its guide's remedy: an instance is replaced once it has seen
20 configurations without an improvement (`instancePatience`).

crace accepts `boundPar` but does not use it, and lowers any higher cost to `boundMax`. So PAR-k is added here, by
irace's rule: a timeout costs k cutoffs, and a run that was stopped earlier by its cap costs one.
"""

import asyncio
import math
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path

from crace.configurator.crace import Crace
from crace.containers.scenario import Scenario
from crace.execution.target_runner import TargetRunner

DIGITS = 3  # of a cap; the default rounds it to whole seconds


def main() -> None:
    count, cutoff, penalty, budget, seed = map(float, sys.argv[1:])
    requests = sys.stdout

    async def run_experiment(_, experiment):
        instance = Path(experiment.cmd_line.split()[-1]).name
        limit = min(max(float(experiment.budget_format), 10**-DIGITS), cutoff)
        print("run", instance, limit, experiment.param_line, file=requests, flush=True)
        cost = seconds = float(sys.stdin.readline())
        if seconds >= limit:
            cost = penalty * cutoff if seconds >= cutoff else cutoff
            experiment.bound_max_format = str(cost)  # the only cost above the cap that crace leaves as it is
        return "", 0, f"{cost} {seconds}", "", time.time(), time.time()

    TargetRunner.run_experiment = run_experiment
    Path("target-runner").touch(0o700)  # never started, but it must exist
    Path("Instances").mkdir()
    for instance in range(int(count)):
        Path("Instances", str(instance)).touch()
    Path("instances.txt").write_text("".join(f"{instance}\n" for instance in range(int(count))))
    options = {
        "trainInstancesFile": '"instances.txt"',
        "configurationsFile": '"default.txt"',
        "deterministic": 1,
        "capping": 1,
        "domType": '"adaptive-dom"',
        "boundMax": math.ceil(cutoff),
        "boundDigits": DIGITS,
        "firstTest": 5,
        "instancePatience": 20,
        "maxTime": math.ceil(budget),
        "seed": int(seed),
    }
    Path("scenario.txt").write_text("".join(f"{name} = {value}\n" for name, value in options.items()))
    asyncio.set_event_loop(asyncio.new_event_loop())
    with redirect_stdout(sys.stderr):
        tuner = Crace(Scenario.from_input(arguments=["--scenario", "scenario.txt"]))
        tuner.run()
    print("best", tuner.race.configurations.get_configuration(tuner.race.best_id).cmd)


if __name__ == "__main__":
    main()
