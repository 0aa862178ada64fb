"""Writes the examples that ship with the package."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from importlib import resources
from pathlib import Path

from .errors import InputError, suggest

_PROGRAMS = {"minisat": "minisat"}


def write_example(name: str, folder: Path) -> str:
    """Returns what to do next."""
    shipped = resources.files("ramparils_hpc.examples").iterdir()
    examples = {entry.name: entry for entry in shipped if (entry / "scenario.yaml").is_file()}
    if name not in examples:
        raise InputError(name, f"there is no such example. {suggest(name, sorted(examples))}")
    texts = {file.name: file.read_text(encoding="utf-8") for file in examples[name].iterdir() if file.is_file()}
    # The wrapper needs this environment's packages, which need not be the PATH's.
    texts["scenario.yaml"] = re.sub(
        r"^algo: python3 (.*)",
        lambda algo: "algo: " + json.dumps(f"{shlex.quote(sys.executable)} {algo[1]}", ensure_ascii=False),
        texts["scenario.yaml"],
        flags=re.MULTILINE,
    )
    _write_all(texts, folder)
    subprocess.run([sys.executable, folder / "generate.py"], check=True)
    advice = f"Wrote {folder}. Tune it with: ramparils-hpc run {shlex.quote(str(folder / 'scenario.yaml'))}"
    if name in _PROGRAMS and not shutil.which(_PROGRAMS[name]):
        advice += f"\nFirst install {_PROGRAMS[name]}; on Debian: apt-get install {_PROGRAMS[name]}"
    return advice


def _write_all(texts: dict[str, str], folder: Path) -> None:
    for name, text in texts.items():
        if (folder / name).exists() and (folder / name).read_bytes() != text.encode():
            raise InputError(folder / name, "this file exists and would be overwritten. Name another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8")
