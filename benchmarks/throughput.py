"""Runs per second on a sandbox Slurm with 64 slots: our workers against plain submitit with one array task per run.

Both get the same stand-in solver, whose runs take about `--run-time` whatever the configuration.
"""

import argparse
import math
import subprocess
import tempfile
import time
from pathlib import Path

import submitit
from landscape import generate
from sandbox import slurm_sandbox

import ramparils_hpc

WORKERS, SLOTS = 4, 16


def steady_scenario(run_time: float, folder: Path) -> dict:
    """A real space, but all configurations and the chosen instances take about as long."""
    land = generate("mip", 0)
    land.terms = [(group, weight / 50, literals) for group, weight, literals in land.terms]
    land.noise = 0.1
    land.offset = math.log(run_time)
    times = land.runtimes(land.default, range(2000))
    keys = land.install(folder)
    Path(keys["instance_file"]).write_text("".join(f"{i}\n" for i, t in enumerate(times) if 0.9 < t / run_time < 1.2))
    return keys


def ours(keys: dict, folder: Path, seconds: float) -> tuple[float, float, float, float]:
    """Finished and all runs a second from submission to return, the share of slots busy, and the mean run."""
    began = time.monotonic()
    slurm = {"workers": WORKERS, "slots": SLOTS}
    ramparils_hpc.tune(keys | {"tuner_timeout": seconds, "slurm": slurm, "out_dir": folder / "run"})
    wall = time.monotonic() - began
    runs = ramparils_hpc.load(folder / "run").runs
    finished = runs[runs.outcome != "capped"]
    busy = runs.wall_time.sum() / (runs.elapsed.max() * WORKERS * SLOTS)
    return len(finished) / wall, len(runs) / wall, busy, finished.wall_time.mean()


def plain_submitit(keys: dict, folder: Path, runs: int) -> float:
    executor = submitit.SlurmExecutor(folder / "submitit")
    executor.update_parameters(time=5, wckey=None, cpus_per_task=1)
    instances = Path(keys["instance_file"]).read_text().split()
    calls = [[*keys["algo"].split(), instances[n % len(instances)], str(keys["cutoff_time"])] for n in range(runs)]
    began = time.monotonic()
    jobs = [job for at in range(0, runs, 100) for job in executor.map_array(subprocess.check_output, calls[at:][:100])]
    while not all(job.paths.result_pickle.exists() for job in jobs):
        time.sleep(0.1)
    return runs / (time.monotonic() - began)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run-time", type=float, nargs="+", default=[1.0])
    parser.add_argument("--approach", default="focused")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--baseline-runs", type=int, default=300, help="0 leaves plain submitit out")
    args = parser.parse_args()
    with slurm_sandbox():
        for run_time in args.run_time:
            with tempfile.TemporaryDirectory() as name:
                keys = steady_scenario(run_time, Path(name)) | {"approach": args.approach}
                finished, started, busy, mean = ours(keys, Path(name), args.seconds)
                print(
                    f"ours: {finished:.1f} finished runs/s of {mean:.2f} s ({started:.1f} with capped), {busy:.1%} busy"
                )
                if args.baseline_runs:
                    baseline = plain_submitit(keys, Path(name), args.baseline_runs)
                    print(f"plain submitit: {baseline:.1f} runs/s; ratio {finished / baseline:.1f}")


if __name__ == "__main__":
    main()
