"""A run directory's CSVs as typed DataFrames."""

import io
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_type_hints

import numpy as np
import pandas as pd

from ..errors import InputError
from ..records import CAPPED, CRASHED, SOLVED, TEST, Incumbent, Run
from ..scenario.schema import Scenario
from ..search.objective import Objective
from ..store import checkpoint
from ..store.csvlog import unescape
from ..store.directory import RunDirectory
from ..store.files import fresh

Folder = str | os.PathLike[str]


@dataclass(frozen=True)
class Frames:
    runs: pd.DataFrame
    configs: pd.DataFrame
    trajectory: pd.DataFrame

    def cost_matrix(self, *, test: bool = False) -> pd.DataFrame:
        """Configurations by (instance, seed), or by instance if there are no seeds. A run without a cost is NaN."""
        runs = self.runs[(self.runs.purpose == TEST) == test].dropna(subset="cost")
        columns = ["instance", "seed"] if (runs.seed >= 0).any() else ["instance"]
        return runs.drop_duplicates(["config_id", *columns]).pivot(index="config_id", columns=columns, values="cost")

    def matched(self, *config_ids: str, test: bool = False) -> pd.DataFrame:
        """The costs of these configurations, a column each, on the runs for which all of them have one."""
        for name in config_ids:
            if not (isinstance(name, str) and (self.configs.config_id == name).any()):
                raise InputError("matched", f"{name!r} is no config_id of this run. Give each id as an argument.")
        own = Frames(self.runs[self.runs.config_id.isin(config_ids)], self.configs, self.trajectory)
        return own.cost_matrix(test=test).reindex(list(config_ids)).T.dropna()


def load(directory: Folder | Iterable[Folder], *more: Folder) -> Frames:
    """Reads runs, finished or live. Several are stacked, and told apart by the column `directory`.

    Parameter values stay text, and inactive parameters are missing values.
    """
    if isinstance(directory, str | os.PathLike) and not more:
        return _load(RunDirectory(directory))
    names = [*([directory] if isinstance(directory, str | os.PathLike) else directory), *more]
    loaded = {os.fspath(name): vars(_load(RunDirectory(name))) for name in names}
    return Frames(
        *(
            pd.concat([frames[part].assign(directory=name) for name, frames in loaded.items()], ignore_index=True)
            for part in ("runs", "configs", "trajectory")
        )
    )


def _load(folder: RunDirectory) -> Frames:
    scenario = folder.scenario()
    runs = read_frame(folder.path / checkpoint.RUNS, get_type_hints(Run))
    runs["cost"] = _costs(runs, scenario)
    configs = read_frame(folder.path / checkpoint.CONFIGS, None)
    return Frames(runs, configs, read_frame(folder.path / checkpoint.TRAJECTORY, get_type_hints(Incumbent)))


def _costs(runs: pd.DataFrame, scenario: Scenario) -> "pd.Series[float]":
    """Objective.cost under the scenario's full cutoff, for a million rows at once."""
    objective, solved = Objective.of(scenario), runs.outcome == SOLVED
    settled = (runs.cutoff >= scenario.cutoff_time) & (runs.outcome != CAPPED)
    if not objective.quality:
        return runs.runtime.where(solved, np.where(settled, scenario.cutoff_time * objective.penalty, np.nan))
    reported = settled & (runs.outcome != CRASHED) & (runs.quality != 0) & np.isfinite(runs.quality)
    return runs.quality.where(solved | reported)


def read_frame(path: Path, types: dict[str, Any] | None) -> pd.DataFrame:
    """pandas would take a torn last row for a whole one, and `010` or `None` for anything but text."""
    data = fresh(path).read_bytes() if path.exists() else ",".join(types or ["config_id"]).encode() + b"\n"
    whole = data[: data.rfind(b"\n") + 1]
    frame = pd.read_csv(io.BytesIO(whole), dtype=types or str, keep_default_na=False, na_values=[""])
    if b"'" in whole:
        for column in frame:
            if not types or types[str(column)] is str:
                frame[column] = frame[column].map(unescape, na_action="ignore")
    return frame
