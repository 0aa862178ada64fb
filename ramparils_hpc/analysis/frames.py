"""A run directory's CSVs as typed DataFrames."""

import csv
import io
import os
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, get_type_hints

import numpy as np
import pandas as pd

from ..errors import InputError
from ..history.objective import Objective
from ..records import NO_SEED, TEST, Incumbent, Origin, Run
from ..scenario.schema import Scenario
from ..scenario.tables import of_instances
from ..store import checkpoint
from ..store.csvlog import lacks_only_its_newline, read_rows, stored_columns, unescape
from ..store.directory import RunDirectory
from ..store.files import fresh
from .effects import Effect, Learnt, learn
from .states import last_states

Folder = str | os.PathLike[str]


@dataclass(frozen=True)
class Frames:
    runs: pd.DataFrame
    configs: pd.DataFrame
    trajectory: pd.DataFrame
    voided: pd.DataFrame
    controls: pd.DataFrame
    _folders: tuple[RunDirectory, ...] = field(default=(), repr=False)
    _is_stacked: bool = field(default=False, repr=False)

    @cached_property
    def _learnt(self) -> dict[str, Learnt]:
        found = {}
        for folder in self._folders:
            problem = folder.problem()
            states = last_states(problem, folder.path)[1]
            found[folder.name] = learn(problem, folder.path, states[0].incumbent if states else problem.start)
        return found

    @property
    def importance(self) -> pd.Series[float]:
        """Each parameter's share of the variance around the start and the winner, most important first."""
        parts = {
            name: pd.Series(own.importance, name="importance", dtype=float).rename_axis("parameter")
            for name, own in self._learnt.items()
        }
        return pd.concat(parts, names=["directory"]) if self._is_stacked else next(iter(parts.values()))

    @property
    def effects(self) -> pd.DataFrame:
        """For each value, the relative change from the start's value that it makes, with a 95% interval."""
        parts = [pd.DataFrame(own.effects, columns=Effect._fields) for own in self._learnt.values()]
        if not self._is_stacked:
            return parts[0]
        named = zip(self._learnt, parts, strict=True)
        return pd.concat([part.assign(directory=name) for name, part in named], ignore_index=True)

    @property
    def interactions(self) -> pd.DataFrame:
        """The pairs of parameters that clearly interact, strongest first, on the scale of `importance`."""
        rows = [(*pair, share, name) for name, own in self._learnt.items() for pair, share in own.interactions.items()]
        frame = pd.DataFrame(rows, columns=["first", "second", "importance", "directory"])
        return frame if self._is_stacked else frame.drop(columns="directory")

    def cost_matrix(self, *, test: bool = False) -> pd.DataFrame:
        """Configurations by (instance, seed), or by instance if there are no seeds. A run without a cost is NaN."""
        runs = self.runs[(self.runs.purpose == TEST) == test].dropna(subset="cost")
        columns = ["instance", "seed"] if (runs.seed != NO_SEED).any() else ["instance"]
        return runs.drop_duplicates(["config_id", *columns]).pivot(index="config_id", columns=columns, values="cost")

    def matched(self, *config_ids: str, test: bool = False) -> pd.DataFrame:
        """The costs of these configurations, a column each, on the runs for which all of them have one."""
        for name in config_ids:
            if not (isinstance(name, str) and (self.configs.config_id == name).any()):
                raise InputError("matched", f"{name!r} is no config_id of this run. Give each id as an argument.")
        own = replace(self, runs=self.runs[self.runs.config_id.isin(config_ids)])
        return own.cost_matrix(test=test).reindex(list(config_ids)).T.dropna()


def load(directory: Folder | Iterable[Folder], *more: Folder) -> Frames:
    """Reads runs, finished or live. Several are stacked, and told apart by the column `directory`.

    Parameter values stay text, and inactive parameters are missing values.
    """
    if isinstance(directory, str | os.PathLike) and not more:
        return _load(RunDirectory(directory))
    names = [*([directory] if isinstance(directory, str | os.PathLike) else directory), *more]
    loaded = {os.fspath(name): vars(_load(RunDirectory(name))) for name in names}
    parts = {
        part: pd.concat([frames[part].assign(directory=name) for name, frames in loaded.items()], ignore_index=True)
        for part in ("runs", "configs", "trajectory", "voided", "controls")
    }
    return Frames(**parts, _folders=tuple(map(RunDirectory, loaded)), _is_stacked=True)


def _load(folder: RunDirectory) -> Frames:
    scenario, types = folder.scenario(), get_type_hints(Run)
    checkpoint.check_complete(folder.path)
    runs = read_frame(folder.path / checkpoint.RUNS, types)
    if voided := checkpoint.read_voided(folder.path):
        runs = runs[~is_among(runs, voided)].reset_index(drop=True)
    train, test = folder.instances()
    best_known = of_instances(rows, [*train.names, *test.names]) if (rows := folder.table("best_known_file")) else {}
    objective = Objective.of(scenario, test.expected | train.expected, best_known)
    runs["cost"] = _costs(runs, objective, scenario.cutoff_time)
    return Frames(
        runs,
        _configs(folder, scenario),
        read_frame(folder.path / checkpoint.TRAJECTORY, get_type_hints(Incumbent)).sort_values(
            "elapsed", kind="stable", ignore_index=True
        ),
        read_frame(folder.path / checkpoint.VOIDED, types | {"reason": str}),
        read_frame(folder.path / checkpoint.CONTROLS, types),
        (folder,),
    )


def _configs(folder: RunDirectory, scenario: Scenario) -> pd.DataFrame:
    """Reads configs.csv, with the values as the solver got them even if another program has saved the file since."""
    space = folder.space(scenario)[1]
    configs = read_frame(folder.path / checkpoint.CONFIGS, dict.fromkeys(["config_id", *space.parameters], str))
    respelt = any(
        parameter.spelling(cell) != cell
        for name, parameter in space.parameters.items()
        for cell in configs[name].dropna().unique()
    )
    if respelt or configs[[name for name in space.parameters if name not in space.conditions]].isna().any(axis=None):
        stored = checkpoint.read_configs(folder.path, space, set(configs.config_id))
        rows = [{"config_id": name, **config.active} for name, config in stored.items()]
        return pd.DataFrame(rows, columns=configs.columns)
    return configs


def is_among(runs: pd.DataFrame, origins: Collection[Origin]) -> pd.Series[bool]:
    found = runs.offset.isin({origin[-1] for origin in origins})
    if found.any():
        own = runs.loc[found, ["config_id", "instance", "seed", "worker", "offset"]].astype(object).fillna("")
        found[found] = np.array([origin in origins for origin in own.itertuples(index=False, name=None)])
    return found


def _costs(runs: pd.DataFrame, objective: Objective, cutoff: float) -> Any:
    objective.learn(runs)
    return np.where(objective.settles(runs, cutoff), objective.shown(objective.value(runs, cutoff)), np.nan)


def read_frame(path: Path, types: dict[str, Any]) -> pd.DataFrame:
    """Reads one of a run's CSVs.

    Plain `read_csv` would take a half-written last row for a whole one, and would not keep `010` or `None` as text.
    """
    data = fresh(path).read_bytes() if path.exists() else b""
    whole = data[: data.rfind(b"\n") + 1]
    if lacks_only_its_newline(path, data[len(whole) :], len(types)):
        whole = data + b"\n"
    if not whole:
        return pd.DataFrame({name: pd.Series(dtype=kind) for name, kind in types.items()})
    names = list(types)[: stored_columns(path, list(types))]
    try:
        if b"\0" in whole:
            raise ValueError("the file has a hole")
        frame = _parse(whole, names, types)
    except ValueError:  # row by row, which passes over what is no row and names a damaged one
        parsers = [float if types[name] in (int, float) else str for name in names]
        rows = read_rows(path, list(types), lambda row: _checked(row[: len(names)], parsers))
        text = io.StringIO()
        csv.writer(text).writerows([names, *rows])
        try:
            frame = _parse(text.getvalue().encode(), names, types)
        except ValueError as error:
            raise InputError(path, f"a cell is damaged ({error}). If the file was edited, restore it.") from None
    if b"'" in whole:
        for column in (name for name in names if types[name] is str):
            frame[column] = frame[column].map(unescape, na_action="ignore")
    return frame.assign(**{name: pd.Series(dtype=str) for name in list(types)[len(names) :]})


def _checked(row: list[str], parsers: Sequence[Callable[[str], object]]) -> list[str]:
    for cell, parse in zip(row, parsers, strict=True):
        parse(cell or "nan")
    return row


def _parse(data: bytes, names: list[str], types: dict[str, Any]) -> pd.DataFrame:
    frame = pd.read_csv(
        io.BytesIO(data),
        header=0,
        names=names,
        dtype=types,
        keep_default_na=False,
        na_values=[""],
        encoding_errors="replace",
    )
    if not isinstance(frame.index, pd.RangeIndex):
        raise ValueError("a row has too many cells")
    return frame
