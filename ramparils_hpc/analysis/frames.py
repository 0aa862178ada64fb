"""A run directory's CSVs as typed DataFrames."""

import io
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_type_hints

import pandas as pd

from ..records import Incumbent, Run
from ..store import checkpoint
from ..store.csvlog import unescape
from ..store.directory import RunDirectory
from ..store.files import fresh


@dataclass(frozen=True)
class Frames:
    runs: pd.DataFrame
    configs: pd.DataFrame
    trajectory: pd.DataFrame


def load(directory: str | os.PathLike[str]) -> Frames:
    """Reads a run, finished or live. Parameter values stay text, and inactive parameters are missing values."""
    folder = RunDirectory(directory)
    folder.manifest()
    return Frames(
        _read(folder.path / checkpoint.RUNS, get_type_hints(Run)),
        _read(folder.path / checkpoint.CONFIGS, None),
        _read(folder.path / checkpoint.TRAJECTORY, get_type_hints(Incumbent)),
    )


def _read(path: Path, types: dict[str, Any] | None) -> pd.DataFrame:
    """pandas would take a torn last row for a whole one, and `010` or `None` for anything but text."""
    data = fresh(path).read_bytes() if path.exists() else ",".join(types or ["config_id"]).encode() + b"\n"
    whole = data[: data.rfind(b"\n") + 1]
    frame = pd.read_csv(io.BytesIO(whole), dtype=types or str, keep_default_na=False, na_values=[""])
    if b"'" in whole:
        for column in frame:
            if not types or types[str(column)] is str:
                frame[column] = frame[column].map(unescape, na_action="ignore")
    return frame
