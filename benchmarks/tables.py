"""Sums up the results of `virtual_race.py`: a row for each tuner, task and budget.

    python tables.py results/measured.csv results/peers.csv --plot measured.png

`score` is the geometric mean over the seeds, and `worse` counts those over 1.05. A run that a peer refused or crashed
in is counted under `failed`, and is in no mean.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd


def summary(rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows.assign(log=np.log(rows.score), worse=rows.score > 1.05, failed=rows.score.isna())
    rows["used"] = rows.spent / rows.budget
    table = rows.groupby(["task", "budget", "tuner"]).agg(
        score=("log", "mean"),
        error=("log", "sem"),
        seeds=("seed", "size"),
        worse=("worse", "sum"),
        failed=("failed", "sum"),
        used=("used", "mean"),
    )
    return table.assign(score=np.exp(table.score))


def plot(table: pd.DataFrame, path: Path) -> None:
    """A panel for each task, with one standard error either way."""
    from matplotlib.figure import Figure

    figure, tasks = Figure(figsize=(9, 2.8), layout="constrained"), table.reset_index().groupby("task")
    for axes, (task, rows) in zip(figure.subplots(1, len(tasks)), tasks, strict=True):
        rows = rows.sort_values(["tuner", "budget"], ascending=False)
        shares = rows.budget / rows.budget.max()
        labels = [tuner + f", {share:.0%}" * (share < 1) for tuner, share in zip(rows.tuner, shares, strict=True)]
        errors = rows.score * -np.expm1(-rows.error), rows.score * np.expm1(rows.error)
        axes.barh(labels, rows.score, xerr=errors, color=np.where(rows.tuner == "racing", "C0", "silver"))
        axes.axvline(1, color="black", linewidth=0.6)
        axes.set_title(task)
    figure.supxlabel(
        "Held-out PAR10 over the default's (lower is better). A percentage is a share of the budget.", size=10
    )
    figure.savefig(path, dpi=130)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", type=Path, nargs="+")
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    results = summary(pd.concat(map(pd.read_csv, arguments.results)))
    print(results.round(3).to_string())
    if arguments.plot:
        plot(results, arguments.plot)
