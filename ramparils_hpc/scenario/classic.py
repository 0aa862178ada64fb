"""The `key = value` scenario files of ParamILS, SMAC and AClib."""

import os
import re
from pathlib import Path

from ..errors import InputError
from .schema import Scenario
from .source import Source

# By our key. Their spellings differ in case, dashes and underscores, which are ignored.
_ALIASES = {
    "algo": "algoexec ta",
    "execdir": "algoexecdir",
    "paramfile": "pcsfile pcsfn",
    "deterministic": "algodeterministic",
    "run_obj": "runobjective",
    "overall_obj": "intraobj intrainstanceobj",
    "cutoff_time": "algocutofftime targetruncputimelimit cutoff",
    "cutoff_length": "algocutofflength",
    "cpu_budget": "tunertimeout cputimelimit tunertimelimit",
    "tuner_timeout": "wallclocklimit runtimelimit",
    "max_runs": "runcountlimit numberofrunslimit maxevals totalnumrunslimit",
    "instance_file": "instances instancedir",
    "test_instance_file": "testinstances testinstancedir",
    "feature_file": "instancefeaturefile featurefn",
    "out_dir": "outputdir outputdirectory",
    "num_run": "seed",
    "max_fidelity": "n maxincumbentruns",
    "use_instances": "",
    "initial_incumbent": "",
}
_KEYS = {name.replace("_", ""): name for name in (*Scenario.model_fields, *_ALIASES)} | {
    alias: name for name, aliases in _ALIASES.items() for alias in aliases.split()
}
_PATHS = (
    "paramfile",
    "instance_file",
    "test_instance_file",
    "instance_seed_file",
    "test_instance_seed_file",
    "feature_file",
)
# Their own bookkeeping and models, none of which changes what is asked.
_IGNORED = re.compile(
    r"\w*(validation\w*|loglevel)|validn|testfeaturefile|rungroup\w*|userunlog|alwaysracedefault|abortonfirstruncrash|"
    r"check(satconsistency\w*|instancesexist)"
)
_LINE = re.compile(r"([\w.-]+)\s*=(.*)")


def _lines(text: str) -> list[tuple[int, str]]:
    numbered = enumerate((line.strip() for line in text.split("\n")), 1)
    return [(row, line) for row, line in numbered if line and not line.startswith("#")]


def is_classic(text: str) -> bool:
    return any(_LINE.fullmatch(line) for _, line in _lines(text)[:1])


def parse_classic(text: str, path: Path) -> Source:
    source = Source(str(path), places={(): f"{path}:1"}, folder=path.absolute().parent, classic=True)
    for row, line in _lines(text):
        place = f"{path}:{row}"
        if not (match := _LINE.fullmatch(line)):
            raise InputError(place, f"cannot read '{line[:100]}'. Write `key = value`, or start a comment with #.")
        # Spelt our way, tuner_timeout is our wall time; spelt any of theirs, it is solver time.
        name = match[1] if match[1] == "tuner_timeout" else _KEYS.get(re.sub("[-_]", "", match[1].lower()), match[1])
        if _IGNORED.fullmatch(re.sub("[-_]", "", match[1].lower())):
            source.notes.append(f"{place}: {match[1]} has no counterpart here, and is ignored.")
            continue
        key = tuple(name.split("."))
        if key in source.places:
            raise InputError(place, f"{name} is already set at {source.places[key]}. Remove one of the two.")
        source.put(key, match[2].strip(), place)
    _translate(source)
    return source


def _translate(source: Source) -> None:
    data = source.data
    if str(data.pop("initial_incumbent", "default")).lower() != "default":
        raise InputError(source.place("initial_incumbent"), "only DEFAULT is read. Use initial_config_file.")
    if str(data.pop("use_instances", "")).lower() in ("false", "0"):
        data["instances"] = ["dummy"]
    runtime = str(data.get("run_obj", "runtime")).lower() == "runtime"
    overall = str(data.get("overall_obj", "mean10" if runtime else "mean")).lower()
    data["overall_obj"] = "mean" if overall == "avg" or (overall.startswith("mean") and not runtime) else overall
    data.setdefault("deterministic", False)
    if "command" not in data:
        data.setdefault("protocol", "paramils")
    # Their paths start where the tuner is started, which is seldom execdir.
    bases = [Path.cwd(), source.folder]
    bases += [base / str(data["execdir"]) for base in bases if "execdir" in data]
    for name in _PATHS:
        if isinstance(given := data.get(name), str) and "execdir" in data:
            landmark = re.split(r"[^/]*[*?<]", given)[0]
            data[name] = next((str(base / given) for base in bases if os.path.exists(base / landmark)), given)
