"""Writes the examples that ship with the package."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from importlib import resources
from pathlib import Path

from ..errors import InputError, suggest

_PACKAGE = "ramparils_hpc.examples"
_PROGRAMS = {"minisat"}


def write_example(name: str, folder: Path) -> str:
    """Writes the example into a folder. Returns the text that tells the user what to do next."""
    names = [entry.name for entry in resources.files(_PACKAGE).iterdir() if (entry / "generate.py").is_file()]
    if name not in names:
        raise InputError(name, f"there is no such example. {suggest(name, sorted(names))}")
    _write_all(_texts(name), folder)
    subprocess.run([sys.executable, folder / "generate.py"], check=True)
    advice = f"Wrote {folder}. Tune it with: ramparils-hpc run {shlex.quote(str(folder / 'scenario.yaml'))}"
    if name in _PROGRAMS and not shutil.which(name):
        advice += f"\nFirst install {name}; on Debian: apt-get install {name}"
    return advice


def write_starter(folder: Path) -> str:
    texts = _texts("starter")
    _write_all(texts, folder)
    check = f"ramparils-hpc check {shlex.quote(str(folder / 'scenario.yaml'))}"
    return f"Wrote {', '.join(sorted(texts))}. They run as they are; put your solver in, and try it with: {check}"


def _texts(name: str) -> dict[str, str]:
    files = (resources.files(_PACKAGE) / name).iterdir()
    texts = {file.name: file.read_text(encoding="utf-8") for file in files if file.is_file()}
    # The wrapper needs this environment's packages, which need not be the PATH's.
    texts["scenario.yaml"] = re.sub(
        r"^(algo|command): python3 (.*)",
        lambda call: f"{call[1]}: " + json.dumps(f"{shlex.quote(sys.executable)} {call[2]}", ensure_ascii=False),
        texts["scenario.yaml"],
        flags=re.MULTILINE,
    )
    return texts


def _write_all(texts: dict[str, str], folder: Path) -> None:
    for name, text in texts.items():
        if (folder / name).exists() and (folder / name).read_bytes() != text.encode():
            raise InputError(folder / name, "this file exists and would be overwritten. Name another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8")
