"""The tuner's own costs, each as a ratio to a baseline that is measured in the same run.

python scale.py [overhead slurm fleet history large start-up]
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import throughput
from landscape import generate
from sandbox import slurm_sandbox
from simulation import Killed, landscape_solver, simulate

import ramparils_hpc
from ramparils_hpc.backends import virtual
from ramparils_hpc.target.answer import Answer

MEASURE = """
import resource, subprocess, sys, time
began = time.monotonic()
subprocess.run(sys.argv[1:], capture_output=True, check=True)
print(time.monotonic() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
WORKER = "import ramparils_hpc.worker.launch"
CLI = [sys.executable, "-m", "ramparils_hpc"]


def measure(*command, **options) -> tuple[float, float]:
    """Wall seconds and peak megabytes. Through a small process, since a child inherits its parent's peak."""
    seconds, kilobytes = subprocess.check_output([sys.executable, "-c", MEASURE, *command], **options).split()
    return float(seconds), int(kilobytes) / 1024


def overhead(folder: Path) -> None:
    import sqlite3

    import ramparils

    land, seconds = generate("mip", 0), 6
    keys = land.install(folder) | {"tuner_timeout": seconds, "cores": 2}
    (folder / "terms.txt").write_text("1 0 0\n")  # every run reports at once, and all configurations tie
    os.environ["STANDIN_DRY"] = "1"
    call = [*keys["algo"].split(), "1", "5"]
    loop = f"import subprocess\nfor _ in range(3000): subprocess.run({call}, capture_output=True)"
    bare = 6000 / measure("sh", "-c", '"$0" -c "$1" & "$0" -c "$1"; wait', sys.executable, loop)[0]
    ramparils.specialize(land.default, keys | {"cache_db": str(folder / "cache"), "approach": "basic"})
    theirs = sqlite3.connect(folder / "cache").execute("SELECT count(*) FROM results").fetchone()[0] / seconds
    for approach in ("basic", "focused", "racing"):
        ramparils_hpc.tune(keys | {"approach": approach, "out_dir": folder / approach})
        runs = ramparils_hpc.load(folder / approach).runs
        rate = (runs.outcome != "capped").sum() / runs.elapsed.max()
        print(f"{approach}: {rate:.0f} runs/s, {rate / theirs:.1f}x RamParILS's, {rate / bare:.0%} of a bare loop")
    del os.environ["STANDIN_DRY"]


def slurm(folder: Path) -> None:
    with slurm_sandbox():
        for run_time in (0.2, 1.0):
            place = folder / str(run_time)
            busy = throughput.ours(throughput.steady_scenario(run_time, place), place, 20)[2]
            print(f"runs of {run_time} s: {busy:.1%} of 64 slots busy")


def fleet(folder: Path) -> None:
    """The simulated workers' own CPU time is not the driver's."""
    land, wait, simulating = generate("mip", 0), virtual.VirtualBackend.wait, [0.0]

    def solver(active, key):
        return Answer("sat", 10 * random.Random(key.config_id + key.instance).lognormvariate(0, 0.3), 1.0)

    def timed_wait(backend, seconds):
        simulating[0] -= time.process_time()
        wait(backend, seconds)
        simulating[0] += time.process_time()

    virtual.VirtualBackend.wait = timed_wait
    for approach in ("racing", "focused", "paramils", "basic", "random"):
        (place := folder / approach).mkdir()
        keys = {"instances": map(str, range(2000)), "cutoff_time": 50, "tuner_timeout": 60, "approach": approach}
        began = time.process_time() - simulating[0]
        cluster = {"workers": 256, "slots": 16, "polled": True, "latency": 0.25}
        ledger = simulate(place, land.params(), solver, keys | {"confirm": 0}, **cluster).ledger
        cores = (time.process_time() - simulating[0] - began) / ledger.elapsed
        busy, mean = ledger.busy_seconds / ledger.slot_seconds, ledger.busy_seconds / ledger.runs
        print(f"{approach}: {cores:.2f} cores for 4,096 slots, {busy:.1%} busy, mean run {mean:.1f} s")
    virtual.VirtualBackend.wait = wait


def history(folder: Path) -> None:
    """A real run directory, padded with the rows of other configurations."""
    for approach in ("focused", "racing"):
        print(approach)
        _history(folder / approach, approach)


def _history(folder: Path, approach: str) -> None:
    land, pace = generate("prover", 0), {}
    for size in (100_000, 1_000_000):
        place = folder / str(size)
        keys = land.install(place) | {"max_runs": 50, "cores": 2, "out_dir": place / "run", "approach": approach}
        ramparils_hpc.tune(keys)
        solver = pd.read_csv(place / "run/runs.csv", dtype=str).solver[0]
        with (place / "run/runs.csv").open("a") as runs, (place / "run/configs.csv").open("a") as configs:
            for n in range(size):
                name, instance = f"ram-{n // 20:016x}", f"{place}/instances/{n % 20}"
                cells = f"-1,5.0,sat,solved,0.{n},False,0.{n},,0.51,0.001,search,host,,1.0,w/0,{n},{solver},"
                runs.write(f"{name},{instance},{cells}\n")
                configs.write(f"{name},{','.join(land.default.values())}\n" * (n % 20 == 0))
        baseline, loading = (
            _time(read, place / "run") for read in (lambda p: pd.read_csv(p / "runs.csv"), ramparils_hpc.load)
        )
        resume, memory = measure(*CLI, "resume", place / "run")
        report = measure(*CLI, "report", place / "run")[0]
        status = measure(*CLI, "status", place / "run")[0]
        ratios = ", ".join(
            f"{name} {t / baseline:.1f}x" for name, t in (("resume", resume), ("load", loading), ("report", report))
        )
        print(f"{size:,} runs: {ratios} read_csv's time; status {status:.2f} s; driver {memory:.0f} MB")
        script = measure(sys.executable, "-c", f"import pandas; pandas.read_csv({str(place / 'run/runs.csv')!r})")[0]
        print(f"  start-up included on both sides, resume takes {resume / script:.1f}x")
        pace[size] = _cost_per_result(land, place / "run", keys, size)
    print(f"a new result costs {pace[1_000_000] / pace[100_000]:.2f}x as much after a million runs as after 100,000")


def _time(action, *arguments) -> float:
    began = time.monotonic()
    action(*arguments)
    return time.monotonic() - began


def _cost_per_result(land, folder: Path, keys: dict, size: int) -> float:
    marks, solver = [], landscape_solver(land)

    def watch(driver):
        marks.append((time.process_time(), driver.ledger.runs))
        if driver.ledger.runs > size + 8000:
            raise Killed

    keys = {
        "instance_file": keys["instance_file"],
        "cutoff_time": 5,
        "tuner_timeout": 10**6,
        "approach": keys["approach"],
    }
    simulate(
        folder,
        land.params(),
        lambda a, key: solver(a, key._replace(instance=Path(key.instance).name)),
        keys,
        watch,
        slots=32,
    )
    return (marks[-1][0] - marks[0][0]) / (marks[-1][1] - marks[0][1])


def large(folder: Path) -> None:
    (folder / "params.txt").write_text("".join(f"p{n} [0, 1] [0.5]\n" for n in range(800)))
    (folder / "wrapper.sh").write_text("date +%s.%N >> starts; echo '#%# RamParIls #%# OK, 1, 0'")
    for approach, size in (("basic", 1000), ("basic", 100_000), ("racing", 100_000)):
        (folder / "train.txt").write_text("".join(f"instance-{n}\n" for n in range(size)))
        keys = {"algo": "sh wrapper.sh", "paramfile": "params.txt", "instance_file": "train.txt", "cutoff_time": 5}
        (folder / "s.yaml").write_text(json.dumps(keys | {"approach": approach, "tuner_timeout": 3}))
        (folder / "starts").write_text("")
        began = time.time()
        memory = measure(*CLI, "run", "s.yaml", "--out", f"{approach}{size}", cwd=folder)[1]
        first = float((folder / "starts").read_text().split()[0]) - began
        print(f"{approach}, 800 parameters, {size:,} instances: first run after {first:.1f} s, {memory:.0f} MB")


def start_up(folder: Path) -> None:
    def best(*arguments):
        return min(measure(sys.executable, *arguments)[0] for _ in range(7))

    for what, ours, library in (("--help", [*CLI[1:], "--help"], "click"), ("a worker", ["-c", WORKER], "submitit")):
        print(f"{what}: {best(*ours) / best('-c', f'import {library}'):.1f}x importing {library}")


if __name__ == "__main__":
    parts = {part.__name__.replace("_", "-"): part for part in (overhead, slurm, fleet, history, large, start_up)}
    for name in sys.argv[1:] or parts:
        print(f"== {name}", flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))
