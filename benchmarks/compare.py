"""Race tuners side by side on stand-in solvers, with real processes and real clocks.

    python compare.py ramparils ours:focused/2 ours:racing/4 --shapes prover mip --seeds 0 1 2

A tuner is `ramparils` (pip install ramparils) or `ours`, then an optional `:approach`, then an
optional `/K` that gives it one K-th of the time. Both are called through `specialize(strategy,
scenario)` with the same scenario. The figure is the returned configuration's held-out mean runtime
over the default's, so lower is better, and K times faster means no worse with `/K`.
`slurm` is ours on a sandbox cluster of 64 CPUs.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from statistics import geometric_mean

from landscape import SHAPES, TWISTED, Landscape, generate
from sandbox import slurm_sandbox

MODULES = {"ramparils": "ramparils", "ours": "ramparils_hpc", "slurm": "ramparils_hpc"}
CALL = """
import importlib, json, pathlib, sys
result = importlib.import_module(sys.argv[1]).specialize(*json.loads(sys.argv[2]))
pathlib.Path("result.json").write_text(json.dumps(result))
"""


def tune(tuner: str, land: Landscape, slots: int, seconds: float) -> tuple[float, float]:
    """One tuning run in a fresh folder: (held-out score over the default's, wall seconds)."""
    name, _, share = tuner.partition("/")
    name, _, approach = name.partition(":")
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        scenario = land.install(work) | {"tuner_timeout": seconds / float(share or 1), "cores": slots}
        scenario |= {"approach": approach} if approach else {}
        scenario |= {"slurm": {"workers": slots // 16, "slots": 16}} if name == "slurm" else {}
        began = time.monotonic()
        call = [sys.executable, "-c", CALL, MODULES[name], json.dumps([land.default, scenario])]
        done = subprocess.run(call, cwd=work, capture_output=True, text=True, timeout=2 * seconds + 60)
        if done.returncode:
            sys.exit(f"{tuner} failed: {done.stderr.strip().splitlines()[-1:]}")
        found = json.loads((work / "result.json").read_text())
    return land.score(found) / land.score(land.default), time.monotonic() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tuners", nargs="+")
    parser.add_argument("--shapes", nargs="+", default=list(SHAPES), choices=list(SHAPES | TWISTED))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2, 3, 4])
    parser.add_argument("--slots", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--at-once", type=int, default=2, help="tuning runs at the same time")
    args = parser.parse_args()
    print("shape\ttuner\tscore\twall_s\tby_seed")
    cluster = slurm_sandbox() if any(tuner.startswith("slurm") for tuner in args.tuners) else nullcontext()
    with cluster, ThreadPoolExecutor(args.at_once) as pool:
        runs = {
            (shape, tuner): [pool.submit(tune, tuner, generate(shape, s), args.slots, args.seconds) for s in args.seeds]
            for shape in args.shapes
            for tuner in args.tuners
        }
        for (shape, tuner), futures in runs.items():
            scores, walls = zip(*(f.result() for f in futures), strict=True)
            by_seed = " ".join(f"{s:.3f}" for s in scores)
            print(f"{shape}\t{tuner}\t{geometric_mean(scores):.3f}\t{max(walls):.0f}\t{by_seed}", flush=True)
    for tuner in args.tuners:
        scores = [future.result()[0] for shape in args.shapes for future in runs[shape, tuner]]
        print(f"all\t{tuner}\t{geometric_mean(scores):.3f}")


if __name__ == "__main__":
    main()
