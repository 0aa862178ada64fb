"""Instance lists, and the order in which configurations meet them."""

import csv
import glob
import os
import re
from collections.abc import Iterable
from pathlib import Path
from random import Random
from typing import NamedTuple

from ..errors import InputError
from ..records import NO_SEED, InstanceSeed
from ..target.dialects import DIALECTS
from ..target.status import satisfiable
from ..textfile import read_text
from .schema import Scenario
from .source import Source

MAX_MEGABYTES = 256
# ParamILS's limit on the runs of one configuration, for solvers that take a seed.
SEEDED_RUNS = 2000
CHECKED_FILES = 5000  # of a longer list, a sample, since each is a request to the file server
FRESH_RUNS = 200  # on which the finalists of a noisy solver can meet, unless there are more instances
_UNUSABLE = re.compile("[\n\r\udc80-\udcff]")
_SEED = re.compile(r"-?\d{1,18}")


class Instances(NamedTuple):
    names: list[str] = []  # noqa: RUF012
    info: dict[str, str] = {}  # noqa: RUF012  # what follows an instance on its line; the classic protocols pass it on
    seeded: list[InstanceSeed] = []  # noqa: RUF012  # the runs, if the list gave seeds

    @property
    def expected(self) -> dict[str, bool]:
        return {name: answer for name, info in self.info.items() if (answer := satisfiable(info)) is not None}

    @classmethod
    def from_json(cls, stored: list[list[str] | dict[str, str]]) -> Instances:
        listed = cls._make(stored)
        return listed._replace(seeded=[InstanceSeed._make(pair) for pair in listed.seeded])


def locate(name: str, execdir: Path) -> Path:
    """The path, as short as it can be for messages."""
    path = execdir / os.path.expanduser(name)
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def read_instances(scenario: Scenario, source: Source, prefix: str = "") -> Instances:
    """The training instances, or with the prefix `test_` the held-out ones."""
    execdir = Path(scenario.execdir or "")
    if scenario.instances is not None and not prefix:
        names = [match for name in scenario.instances for match in _matches(name, execdir) or [name]]
        if not names:
            raise InputError(source.place("instances"), "no instance is listed. Add at least one.")
        return _distinct(Instances(names), source)
    seeds = bool(getattr(scenario, f"{prefix}instance_seed_file"))
    key = f"{prefix}instance{'_seed' * seeds}_file"
    if not (given := getattr(scenario, key)):
        return Instances()
    given = given.replace("<numRun>", str(scenario.num_run))
    path = locate(given, execdir)
    if os.path.isdir(path) or (glob.has_magic(given) and not os.path.exists(path)):
        pattern = os.path.join(glob.escape(given), "**", "*") if os.path.isdir(path) else given
        names = [name for name in _matches(pattern, execdir) if name.endswith(scenario.instance_suffix or "")]
        if not names:
            raise InputError(source.place(key), f"there is no instance file in {path}. Check the path.")
        return Instances(names)
    lines = enumerate((line.strip() for line in read_text(path, source.place(key), MAX_MEGABYTES).split("\n")), 1)
    rows = {f"{path}:{row}": line for row, line in lines if line and not line.startswith("#")}
    if not rows:
        raise InputError(f"{path}:1", "no instance is listed. Write one per line.")
    if not seeds and not DIALECTS[scenario.protocol].has_columns:
        named = {place: _split_answer(line, execdir) for place, line in rows.items()}
        _note_missing({place: name for place, (name, _) in named.items()}, execdir, source)
        answers = {name: answer for name, answer in named.values() if answer}
        return _distinct(Instances([name for name, _ in named.values()], answers), source)
    listed = _columns(rows, execdir, seeds=seeds)
    unseeded = scenario.deterministic and "deterministic" in source.data
    return _distinct(listed._replace(seeded=[]) if unseeded else listed, source, quietly=bool(listed.seeded))


def _split_answer(line: str, execdir: Path) -> tuple[str, str]:
    """`a.cnf UNSAT` is an instance and its expected answer, unless a file has that whole name."""
    *rest, word = line.replace(",", " ").replace(";", " ").rsplit(None, 1) or [""]
    is_answer = satisfiable(word) is not None or word.lower() == "unknown"
    if rest and is_answer and not os.path.exists(execdir / line):
        return line[: len(rest[0])], word
    return line, ""


def with_known_names(listed: Instances, known: Iterable[str], execdir: Path) -> Instances:
    """A file that goes by one of the `known` names too gets that name, so that it is seen to be the same instance."""

    def inode(name: str) -> tuple[int, int] | str:
        try:
            facts = os.stat(os.path.join(execdir, name))
        except OSError:
            return name
        return facts.st_dev, facts.st_ino

    if not listed.names:
        return listed
    names = dict.fromkeys(known)
    by_inode = {inode(name): name for name in reversed(names)}
    new = {name: name if name in names else by_inode.get(inode(name), name) for name in listed.names}
    return Instances(
        list(dict.fromkeys(new.values())),
        {new[name]: info for name, info in listed.info.items()},
        list(dict.fromkeys(InstanceSeed(new[name], seed) for name, seed in listed.seeded)),
    )


def _note_missing(rows: dict[str, str], execdir: Path, source: Source) -> None:
    """Notes listed instances that are not files.

    An instance need not be a file. But where the others are, one that is not is likely a slip.
    """
    sample = list(rows.items())[:: -(-len(rows) // CHECKED_FILES)]
    missing = [f"{place}: there is no file {name}" for place, name in sample if not os.path.exists(execdir / name)]
    if 0 < len(missing) < len(sample):
        source.notes.append(f"{missing[0]} ({len(missing)} such found), though other instances are files.")


def _matches(pattern: str, execdir: Path) -> list[str]:
    if not glob.has_magic(pattern) or os.path.exists(execdir / pattern):
        return []
    found = glob.glob(os.path.expanduser(pattern), root_dir=execdir, recursive=True)
    names = sorted(name for name in found if os.path.isfile(execdir / name))
    for name in filter(_UNUSABLE.search, names):
        shown = os.fsencode(locate(name, execdir)).decode(errors="backslashreplace")
        raise InputError(shown, "this file's name is not UTF-8, or has a line break. Rename it.")
    return names


def _columns(rows: dict[str, str], execdir: Path, *, seeds: bool) -> Instances:
    """Reads lines of the form `[seed] name [information]`, split at spaces or as quoted CSV."""

    def split(line: str) -> list[str]:
        if line.startswith('"') or ',"' in line:
            return [cell.strip() for cell in next(csv.reader([line], skipinitialspace=True))]
        cells = line.split()
        return [line] if len(cells) > 1 and os.path.exists(execdir / line) else cells

    table = {place: split(line) for place, line in rows.items()}
    seeds = seeds or all(len(cells) > 1 and _SEED.fullmatch(cells[0]) for cells in table.values())
    listed = Instances([], {}, [])
    for place, cells in table.items():
        if seeds and not (len(cells) > 1 and _SEED.fullmatch(cells[0])):
            raise InputError(place, "this line has no seed. Write: SEED INSTANCE")
        name, info = cells[seeds], " ".join(cells[seeds + 1 :])
        if not name or listed.info.setdefault(name, info) != info:
            raise InputError(place, f"'{name}' is empty, or has other information on an earlier line. Correct it.")
        listed.names.append(name)
        listed.seeded.extend([InstanceSeed(name, int(cells[0]))] if seeds else [])
    return listed._replace(info={name: info for name, info in listed.info.items() if info})


def _distinct(listed: Instances, source: Source, *, quietly: bool = False) -> Instances:
    names = list(dict.fromkeys(listed.names))
    if len(names) < len(listed.names) and not quietly:
        source.notes.append(f"{len(listed.names) - len(names)} repeated lines of an instance list count once.")
    return Instances(names, listed.info, list(dict.fromkeys(listed.seeded)))


def training_pairs(scenario: Scenario, instances: Instances) -> list[InstanceSeed]:
    """The runs that score a configuration, in order. A fidelity of n means the first n."""
    pairs = list(instances.seeded) or [InstanceSeed(name) for name in instances.names]
    if scenario.instance_shuffle:
        seed = scenario.num_run if scenario.instance_shuffle_seed is None else scenario.instance_shuffle_seed
        Random(seed).shuffle(pairs)
    if scenario.deterministic or instances.seeded:
        return pairs[: scenario.max_fidelity]
    grows = scenario.approach_choice.adds_runs
    return _with_seeds(
        pairs, scenario.max_fidelity or max(len(pairs), SEEDED_RUNS * grows), f"seeds/{scenario.num_run}"
    )


def _with_seeds(pairs: list[InstanceSeed], total: int, origin: str) -> list[InstanceSeed]:
    seeds = Random(origin).sample(range(1, 2**31 - 1), total)
    return [InstanceSeed(pairs[index % len(pairs)].instance, seed) for index, seed in enumerate(seeds)]


def repeated_pairs(pairs: list[InstanceSeed], total: int, *, fresh: bool = False) -> list[InstanceSeed]:
    """For a solver that takes no seed but proves noisy: the pairs again and again, numbered by seeds below -1.

    `fresh` gives a list of its own, which shares no run with the search's.
    """
    first = NO_SEED - SEEDED_RUNS * fresh
    return [InstanceSeed(pairs[index % len(pairs)].instance, first - index // len(pairs)) for index in range(total)]


def held_out_pairs(scenario: Scenario, instances: Instances) -> list[InstanceSeed]:
    """The runs of the test. `test_seeds` overrules a list's own seeds, and repeats a solver that takes none."""
    if instances.seeded and not scenario.test_seeds:
        return list(instances.seeded)
    pairs = [InstanceSeed(name) for name in instances.names]
    total = len(pairs) * (scenario.test_seeds or 1)
    is_seeded = instances.seeded or not scenario.deterministic
    return _with_seeds(pairs, total, "test") if is_seeded else repeated_pairs(pairs, total)
