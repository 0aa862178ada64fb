"""Our approaches on the landscapes in virtual time, beside the peers' results from peers.py.

    python virtual_race.py results.jsonl --run racing --seconds 7.5 15 60
    python virtual_race.py results.jsonl --plot race.png

Each of our budgets is a run of its own, final race included. A peer's figure is its incumbent at that time.
"""

import argparse
import json
import tempfile
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from landscape import CUTOFF, SHAPES, TRAIN, TWISTED, generate
from simulation import landscape_solver, simulate


def tune(job: tuple) -> dict:
    approach, slots, seconds, seed, shape = job
    land = generate(shape, seed)
    keys = {"instances": map(str, TRAIN), "cutoff_time": CUTOFF, "tuner_timeout": seconds, "approach": approach}
    with tempfile.TemporaryDirectory() as folder:
        driver = simulate(Path(folder), land.params(), landscape_solver(land), keys, slots=slots, latency=0.01)
    score = land.score(driver.search.state.incumbent.active) / land.score(land.default)
    row = {"tuner": f"ours:{approach}", "shape": shape, "seed": seed, "slots": slots, "seconds": seconds}
    return row | {"curve": [[seconds, score]]}


def scores(results: Path, times: list[float]) -> pd.DataFrame:
    rows = []
    for run in map(json.loads, results.read_text().splitlines()):
        for time in [run["seconds"]] if run["tuner"].startswith("ours") else times:
            reached = [score for at, score in run["curve"] if at <= time or time >= run["seconds"]]
            rows.append(run | {"seconds": time, "score": np.log(reached[-1] if reached else 1.0)})
    return pd.DataFrame(rows)


def table(rows: pd.DataFrame) -> pd.DataFrame:
    by = ["tuner", "slots", "seconds"]
    logs = rows.pivot_table("score", by, "shape").reindex(columns=[*SHAPES, *TWISTED])
    logs["standard"], logs["twisted"] = (logs[list(names)].mean(axis=1, skipna=False) for names in (SHAPES, TWISTED))
    return np.exp(logs).round(3).assign(seeds=rows.groupby(by).seed.nunique())


def plot(rows: pd.DataFrame, path: Path) -> None:
    from matplotlib.figure import Figure

    figure, means = Figure(figsize=(8, 3.2), layout="constrained"), table(rows[rows.slots == 32])
    for axes, group in zip(figure.subplots(1, 2, sharey=True), ("standard", "twisted"), strict=True):
        for tuner, own in means.reset_index().groupby("tuner"):
            label = f"{tuner} ({own.seeds.min()} seeds)"
            axes.plot(own.seconds, own[group], "o-" if tuner.startswith("ours") else "--", label=label)
        axes.set(xlabel="Virtual seconds on 32 slots", title=f"The four {group} shapes", xlim=(0, None), ylim=(0, 1.05))
    figure.axes[0].set_ylabel("Held-out score over the default's")
    figure.axes[0].legend(frameon=False)
    figure.savefig(path, dpi=130)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", type=Path)
    parser.add_argument("--run", nargs="*", default=[], metavar="APPROACH")
    parser.add_argument("--slots", type=int, nargs="+", default=[32])
    parser.add_argument("--seconds", type=float, nargs="+", default=[15, 60])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2, 3, 4])
    parser.add_argument("--shapes", nargs="+", default=[*SHAPES, *TWISTED])
    parser.add_argument("--plot", type=Path)
    args = parser.parse_args()
    with ProcessPoolExecutor() as pool, args.results.open("a", buffering=1) as file:
        for row in pool.map(tune, product(args.run, args.slots, args.seconds, args.seeds, args.shapes)):
            file.write(json.dumps(row) + "\n")
    print(table(scores(args.results, [15, 60])).to_string())
    if args.plot:
        plot(scores(args.results, list(range(0, 61, 2))), args.plot)


if __name__ == "__main__":
    main()
