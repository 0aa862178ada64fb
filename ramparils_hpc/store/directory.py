"""The inputs that are frozen in a run directory, and the changes to them that a run survives."""

import json
import os
import uuid
from collections.abc import Iterable
from dataclasses import replace
from hashlib import blake2b
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any

import yaml

from ..errors import InputError
from ..scenario.best_known import read_best_known
from ..scenario.features import read_features
from ..scenario.instances import Instances, read_instances, with_known_names
from ..scenario.problem import Problem, find_execdir
from ..scenario.programs import has_changed, wrapper_digests, wrapper_version
from ..scenario.schema import MUTABLE, Scenario
from ..scenario.source import Source
from ..scenario.validate import validate
from ..space import parse
from ..space.model import Space
from ..target.identity import SolverFiles, changed_file
from ..textfile import read_text
from . import checkpoint, lock
from .csvlog import read_rows
from .files import fresh, write_text

FORMAT_VERSION = 2
MANIFEST, SPACE, LISTS = "scenario.yaml", "inputs/params.txt", "inputs/instances.json"
# By the key that names the user's file: its frozen copy, and the field of a Problem that holds it.
_TABLES = {
    "feature_file": ("inputs/features.json", "features"),
    "best_known_file": ("inputs/best_known.json", "best_known_rows"),
}
STATUS, INCUMBENT, LOG, CONTROL, WORKERS = "status.json", "incumbent.yaml", "run.log", "control", "workers"
_OURS = (MANIFEST, "inputs", STATUS, INCUMBENT, LOG, CONTROL, WORKERS, *checkpoint.FILES)
# These keys only say where to find something, which is compared by its content.
_POINTERS = {"paramfile", "instance_file", "instances", "instance_seed_file", "initial_config", "initial_config_file"}
_TEST_KEYS = ("test_instance_file", "test_instance_seed_file")


class RunDirectory:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.name = os.fspath(path)
        self.path = Path(path).absolute()

    @property
    def exists(self) -> bool:
        return (self.path / MANIFEST).exists() and (self.path / LISTS).exists()

    def make(self) -> None:
        """Creates the run directory. Refuses a folder in which the run would overwrite the user's files."""
        try:
            taken = [name for name in _OURS if (self.path / name).exists()]
            if taken and not self.exists and not (self.path / lock.FOLDER).is_dir():
                raise InputError(self.name, f"this is no run directory, and it holds {taken[0]}. Choose another --out.")
            (self.path / lock.FOLDER).mkdir(parents=True, exist_ok=True)
        except (PermissionError, FileExistsError, NotADirectoryError) as error:
            raise InputError(self.name, f"cannot create the folder: {error.strerror}. Choose another --out.") from None

    def manifest(self) -> dict[str, Any]:
        if not self.exists:
            made = Path("runs", self.path.stem) if self.path.is_file() else "runs/scenario"
            raise InputError(self.name, f"this is not a run directory. Give the one that `run` made, such as {made}.")
        try:
            manifest = dict(yaml.load(fresh(self.path / MANIFEST).read_bytes(), Loader=yaml.CSafeLoader))
            found, *_ = (manifest[key] for key in ("format_version", "run_id", "scenario", "start", "wrapper"))
        except yaml.YAMLError, TypeError, ValueError, KeyError:
            raise InputError(self.path / MANIFEST, "the file is damaged. Restore it; change keys with --set.") from None
        if found not in range(1, FORMAT_VERSION + 1):
            raise InputError(self.path / MANIFEST, f"format version {found} is newer than this program. Upgrade it.")
        return _with_its_objective(_with_its_order(_from_version_1(manifest) if found == 1 else manifest))

    def scenario(self) -> Scenario:
        return validate(Source(str(Path(self.name, MANIFEST)), self.manifest()["scenario"]))

    def job_name(self) -> str:
        """The name of the run's Slurm jobs.

        It derives from the run's id and its real path, so a copy of the folder never touches the original's jobs.
        """
        identity = os.fsencode(f"{self.manifest()['run_id']} {self.path.resolve()}")
        return "ramparils-" + blake2b(identity, digest_size=6).hexdigest()

    def save(self, problem: Problem, *, given: Scenario | None = None, same_results: bool = False) -> None:
        """Saves the problem in the run directory.

        `given` is the scenario as the user wrote it, by which a later `run` can tell what they have changed.
        """
        manifest = (
            self.manifest()
            if self.exists
            else {"format_version": FORMAT_VERSION, "version": version("ramparils-hpc"), "run_id": uuid.uuid4().hex}
        )
        scenario = problem.scenario.model_dump(exclude={"instances", "initial_config", "initial_config_file"})
        manifest |= {
            "format_version": FORMAT_VERSION,
            "scenario": scenario | ({"instance_file": LISTS} if problem.scenario.instances else {}),
            "start": problem.start.values,
            "execdir_from_here": os.path.relpath(problem.execdir.resolve(), self.path.resolve()),
            "wrapper": wrapper_digests(problem.scenario),
            "wrapper_version": manifest["wrapper_version"]
            if "wrapper_version" in manifest
            else wrapper_version(problem.scenario),
            "given": _changeable(given) if given else manifest.get("given", _changeable(problem.scenario)),
        }
        if same_results:
            (self.path / checkpoint.INSTANCES).unlink(missing_ok=True)
            checkpoint.accept_new_solver(self.path)
        (self.path / "inputs").mkdir(exist_ok=True)
        write_text(self.path / SPACE, problem.space_text)
        write_text(self.path / LISTS, json.dumps({"train": problem.train, "test": problem.test}))
        for file, held_in in _TABLES.values():
            if table := getattr(problem, held_in):
                write_text(self.path / file, json.dumps(table))
            else:
                (self.path / file).unlink(missing_ok=True)
        write_text(self.path / MANIFEST, yaml.dump(manifest, Dumper=yaml.CSafeDumper, sort_keys=False))

    def space(self, scenario: Scenario) -> tuple[str, Space]:
        """The frozen parameter file, as text and as read."""
        if not (self.path / SPACE).exists():
            raise InputError(self.path / SPACE, "this file is missing. Put a copy of the run's paramfile there.")
        text = read_text(self.path / SPACE, self.name, parse.MAX_MEGABYTES)
        return text, parse.parse_space(text, self.path / SPACE, scenario.grid_points)

    def instances(self) -> tuple[Instances, Instances]:
        """The frozen lists of training and test instances."""
        try:
            lists = json.loads(fresh(self.path / LISTS).read_bytes())
            return Instances.from_json(lists["train"]), Instances.from_json(lists["test"])
        except ValueError, KeyError, TypeError:
            raise InputError(self.path / LISTS, "the file is damaged. Restore it, or start a new run.") from None

    def table(self, key: str) -> dict[str, Any]:
        """The frozen content of the file that the key names."""
        path = self.path / _TABLES[key][0]
        try:
            return dict(json.loads(fresh(path).read_bytes()))
        except FileNotFoundError:
            return {}
        except ValueError, TypeError:
            raise InputError(path, f"the file is damaged. Delete it, and set {key} again.") from None

    def problem(self, overrides: Iterable[str] = (), *, same_results: bool = False) -> Problem:
        """The frozen problem, with `--set` applied but not saved."""
        manifest = self.manifest()
        source = Source(str(Path(self.name, MANIFEST)), manifest["scenario"])
        frozen = validate(source)
        moved = os.path.normpath(self.path.resolve() / manifest["execdir_from_here"])
        if not os.path.isdir(frozen.execdir or "") and all(os.path.exists(Path(moved, n)) for n in manifest["wrapper"]):
            source.data["execdir"] = moved  # the whole project has moved
        scenario = validate(source.set(overrides))
        for name in (
            _differing(frozen, scenario) - MUTABLE - ({"algo", "command", "depends_on"} if same_results else set())
        ):
            may = ", ".join(sorted(MUTABLE))
            raise InputError(
                source.place(name), f"{name} cannot change within a run; start a new one. These can: {may}."
            )
        if scenario.execdir != frozen.execdir:
            scenario = scenario.model_copy(update={"execdir": str(find_execdir(scenario, source))})
        checkpoint.check_complete(self.path)
        text, space = self.space(scenario)
        train, test = self.instances()
        if any(source.place(name).startswith("--") for name in _TEST_KEYS):
            known = [*train.names, *test.names]
            test = with_known_names(read_instances(scenario, source, "test_"), known, Path(scenario.execdir or ""))
        readers = {"feature_file": read_features, "best_known_file": read_best_known}
        tables: list[Any] = [
            readers[key](scenario, source, train.names) if source.place(key).startswith("--") else self.table(key)
            for key in _TABLES
        ]
        return Problem(scenario, space, text, space.config(manifest["start"]), train, test, source, *tables)

    def reconcile(self, given: Problem) -> Problem:
        """Takes over what the user has changed since the scenario was last given, if it is still the same run."""
        frozen = self.problem()
        # A key that is not set keeps the default under which the run began.
        unset = [name for name in self.manifest().get("earlier_defaults", ()) if name not in given.source.data]
        earlier = {name: getattr(frozen.scenario, name) for name in unset}
        given = replace(given, scenario=given.scenario.model_copy(update=earlier))
        if differences := _differences(frozen, given):
            raise InputError(
                given.source.place(differences[0][0]),
                f"{self.name} holds a run of another scenario: {'; '.join(text for _, text in differences[:5])}. "
                "Choose another --out, or delete that folder.",
            )
        before, now = self.manifest()["given"], _changeable(given.scenario)
        overridden = {path[0] for path, place in given.source.places.items() if place.startswith("--set")}
        kept = {
            name: getattr(frozen.scenario, name) for name in now.keys() - overridden if now[name] == before.get(name)
        }
        problem = replace(given, scenario=given.scenario.model_copy(update=kept))
        if any(getattr(problem.scenario, name) != getattr(given.scenario, name) for name in _TEST_KEYS):
            problem = replace(problem, test=frozen.test)
        for key, (_, held_in) in _TABLES.items():
            if getattr(problem.scenario, key) != getattr(given.scenario, key):
                problem = replace(problem, **{held_in: getattr(frozen, held_in)})
        self.check_files(problem)
        return problem

    def check_files(self, problem: Problem) -> None:
        """Refuses a wrapper or an instance that has changed, since results from before and after would not compare."""
        execdir = problem.execdir
        if not execdir.is_dir():
            raise InputError(self.name, f"{execdir} is gone. Name its new place: --set execdir=FOLDER")
        now = wrapper_digests(problem.scenario)
        changed = [("wrapper", name) for name, digest in self.manifest()["wrapper"].items() if now.get(name) != digest]
        if not problem.scenario.slurm and (known := checkpoint.read_solver(self.path)):  # or else workers will look
            keys = problem.scenario
            name = changed_file(known, SolverFiles(keys.algo or keys.command, execdir, keys.depends_on).identity)
            changed += [("file of the solver", name)] if name else []
        if (used := self.path / checkpoint.INSTANCES).exists():
            rows = read_rows(used, checkpoint.INSTANCE_COLUMNS, list)
            changed += [("instance", name) for name, digest in rows if has_changed(name, execdir, digest)]
        for kind, name in changed:
            raise InputError(
                execdir / name if os.path.exists(execdir / name) else name,
                f"this {kind} has changed or gone since the run in {self.name} used it. Restore it, or choose another "
                "--out. If its results are the same as before, use `resume --same-results`.",
            )

    def set_aside(self) -> None:
        """Clears the way for a new start, and keeps what was there."""
        folder = next(path for number in count(1) if not (path := self.path / f"failed-{number}").exists())
        folder.mkdir()
        for name in reversed(_OURS):
            if (self.path / name).exists():
                (self.path / name).rename(folder / name)


def _from_version_1(manifest: dict[str, Any]) -> dict[str, Any]:
    """Migrates the settings of a run of format version 1.

    It keeps the defaults that it began with, or its old and new results would not compare.
    """
    scenario = manifest["scenario"]
    if scenario.get("command"):
        scenario["clock"] = "cpu"
    for keys in (scenario, manifest.get("given", {})):
        if keys.get("slurm") and keys["slurm"].get("cpus_per_run") == 1:
            keys["slurm"]["cpus_per_run"] = None
    return manifest | {"earlier_defaults": ["solved_exit_codes", "clock", "deterministic"]}


def _with_its_order(manifest: dict[str, Any]) -> dict[str, Any]:
    """Migrates a run from when only racing shuffled the instances, and the default approach was `focused`."""
    scenario = manifest["scenario"]
    if scenario.get("instance_shuffle") is not None:
        return manifest
    scenario["instance_shuffle"] = scenario.get("approach") == "racing"
    return manifest | {"earlier_defaults": [*manifest.get("earlier_defaults", ()), "instance_shuffle", "approach"]}


def _with_its_objective(manifest: dict[str, Any]) -> dict[str, Any]:
    """Migrates a run from when the default for a quality was `mean`."""
    if "maximize" in manifest["scenario"]:
        return manifest
    return manifest | {"earlier_defaults": [*manifest.get("earlier_defaults", ()), "overall_obj"]}


def _changeable(scenario: Scenario) -> dict[str, Any]:
    return scenario.model_dump(include=set(MUTABLE))


def _differing(a: Scenario, b: Scenario) -> set[str]:
    return {name for name in Scenario.model_fields if getattr(a, name) != getattr(b, name)}


def _differences(old: Problem, new: Problem) -> list[tuple[str, str]]:
    found = [
        (name, f"{name} was {getattr(old.scenario, name)} and is now {getattr(new.scenario, name)}")
        for name in sorted(_differing(old.scenario, new.scenario) - MUTABLE - _POINTERS)
    ]
    was, now = old.space.describe(), new.space.describe()
    found += [
        ("paramfile", f"in the paramfile, {part} was {was.get(part, 'absent')} and is now {now.get(part, 'absent')}")
        for part in was | now
        if was.get(part) != now.get(part)
    ]
    if was == now and list(old.space.parameters) != list(new.space.parameters):
        found.append(("paramfile", "the paramfile lists the parameters in another order"))
    if old.train != new.train:
        odd = sorted(set(old.train.names) ^ set(new.train.names))
        how = f"{odd[0]} is in only one" if odd else "in their order, seeds or information"
        found.append(("instance_file", f"the lists of instances differ ({how})"))
    if was == now and old.start != new.start:
        found.append(("initial_config", "the initial_config differs"))
    return found
