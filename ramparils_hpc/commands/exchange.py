"""`import-cache` and `export`: results from RamParILS, and to the tools that read its layout."""

import json
import math
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing
from functools import reduce
from operator import xor
from pathlib import Path
from typing import Any

from ..cache.reuse import NO_CACHE, Reuse
from ..errors import InputError
from ..records import CAPPED, NO_SEED, SOLVED, Run
from ..scenario.instances import locate
from ..scenario.problem import Problem
from ..session.result import as_yaml
from ..space.model import Space
from ..store import checkpoint
from ..store.directory import RunDirectory
from ..target.answer import Answer
from ..units import count

_QUERY = """
SELECT config, path, status, results.* FROM results
JOIN instances ON instances.id = instance_id
JOIN statuses ON statuses.id = status_id
LEFT JOIN strategies ON strategies.hash = strategy_hash
"""


def import_cache(file: Path, problem: Problem) -> str:
    """Copies a RamParILS cache into the scenario's cache.

    The results are taken to be those of the wrapper and the instances as they are now.
    """
    named = problem.scenario.cache_db.lower() != NO_CACHE
    cache_db = locate(problem.scenario.cache_db, problem.execdir) if named else file
    target, ids, runs, total = problem.target, {}, [], 0
    for row in _rows(file):
        total += 1
        if row["config"] not in ids:
            ids[row["config"]] = _config_id(row["config"], problem.space)
        runhash = "" if row.get("runhash") is None else f"{row['runhash'] % 2**64:016x}"
        runtime, quality = (math.nan if row[name] is None else row[name] for name in ("runtime", "quality"))
        outcome = target.judge(Answer(row["status"], runtime, quality), row["cutoff"])[0]
        if config_id := ids[row["config"]]:
            key = config_id, row["path"], NO_SEED, row["cutoff"]
            runs.append(Run(*key, row["status"], outcome, runtime, False, quality, runhash, 0.0, 0.0, "import"))
    with closing(Reuse(problem, cache_db)) as reuse:
        new = reuse.take_in(runs)
    lines = [f"Imported {count(new, 'result')} of {total:,} into {cache_db}.d"]
    if new < total:
        lines.append(f"Left out: {total - len(runs):,} from outside this space, {len(runs) - new:,} crashed or known.")
    if not named:
        lines.append(f"To use them, add to the scenario: cache_db: {file.absolute()}")
    return "\n".join(lines)


def _rows(file: Path) -> Iterator[dict[str, Any]]:
    """Reads the database's rows from a copy, since even reading one with a write-ahead log changes its files."""
    if not file.is_file():
        raise InputError(file, "there is no such file. Name RamParILS's cache, usually *.dbcache.")
    with tempfile.TemporaryDirectory() as folder:
        for suffix in ("", "-wal"):
            if Path(f"{file}{suffix}").exists():
                shutil.copyfile(f"{file}{suffix}", f"{folder}/cache{suffix}")
        try:
            with closing(sqlite3.connect(f"{folder}/cache")) as database:
                database.row_factory = sqlite3.Row
                database.execute("SELECT cutoff FROM results LIMIT 1")
                yield from map(dict, database.execute(_QUERY))
        except sqlite3.Error as error:
            raise InputError(file, f"this is not a cache of RamParILS 0.2 or newer ({error}).") from None


def _config_id(stored: str | None, space: Space) -> str | None:
    """A configuration's id, worked out from its values, since RamParILS's own hashes are not portable."""
    pairs = json.loads(stored or "{}")
    values = {name: space.parameters[name].spelling(text) for name, text in pairs.items() if name in space.parameters}
    config = space.config({name: value for name, value in values.items() if value is not None})
    return config.id if config.active == values and len(values) == len(pairs) else None


def _runtime(run: Run) -> float:
    return run.cutoff if math.isnan(run.runtime) else run.runtime


def export(directory: RunDirectory, out: Path, *, as_json: bool) -> str:
    space, stem = directory.problem().space, directory.path.resolve().name
    results: dict[str, dict[str, Run]] = {}
    for run in checkpoint.read_runs(directory.path):
        known = results.setdefault(run.config_id, {}) if run.outcome != CAPPED else None
        if known is not None and (run.instance not in known or known[run.instance].cutoff < run.cutoff):
            known[run.instance] = run
    files, hashes = {}, []
    for name, config in sorted(checkpoint.read_configs(directory.path, space, set(results)).items()):
        runs = [run for _, run in sorted(results[name].items())]
        files[f"solved/{stem}/{name}"] = "".join(f"{run.instance}\n" for run in runs if run.outcome == SOLVED)
        files[f"status/{stem}/{name}"] = "".join(
            f"{run.instance}\t{run.status}\t{_runtime(run):.3f}\t{run.runhash}\n" for run in runs
        )
        files[f"confs/{stem}/{name}"] = json.dumps(config.active) + "\n" if as_json else as_yaml(config.active)
        if own := [
            int(run.runhash, 16) for run in runs if run.runhash and not run.runhash.strip("0123456789abcdefABCDEF")
        ]:
            hashes.append(f"{name} {reduce(xor, own):016x} {len(runs)}\n")
    for name, text in (files | {f"runhashes/{stem}.txt": "".join(hashes)}).items():
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (out / name).write_text(text, encoding="utf-8")
    return f"Exported {count(len(files) // 3, 'configuration')} to {out}"
