"""A look at a run in plain pandas: python analysis.py runs/scenario"""

import sys
from pathlib import Path

import pandas as pd

folder = Path(sys.argv[1])
runs = pd.read_csv(folder / "runs.csv")
if (folder / "voided.csv").exists():  # results that a faulty node gave
    voided = pd.read_csv(folder / "voided.csv")
    runs = runs[~runs.set_index(["worker", "offset"]).index.isin(voided.set_index(["worker", "offset"]).index)]
configs = pd.read_csv(folder / "configs.csv", dtype=str, keep_default_na=False, index_col="config_id")
default, winner = pd.read_csv(folder / "trajectory.csv").config_id.iloc[[0, -1]]

print("Slot seconds:", runs.pivot_table("wall_time", "purpose", "outcome", "sum", fill_value=0).round(1), sep="\n")
print("\nChanges:", configs.loc[default].compare(configs.loc[winner], result_names=("default", "winner")), sep="\n")

# A capped run is only a lower bound, and two configurations compare only on the runs that both have.
finished = runs[runs.outcome != "capped"].drop_duplicates(["config_id", "instance", "seed"])
par1 = finished.assign(cost=finished.runtime.where(finished.outcome == "solved", finished.cutoff))
costs = par1.pivot(index=["instance", "seed"], columns="config_id", values="cost")[[default, winner]].dropna()
print(f"\nMean runtime on {len(costs)} shared runs:", costs.set_axis(["default", "winner"], axis=1).mean(), sep="\n")
