"""The user's files that results depend on: that they exist, and that they stay the same."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from hashlib import blake2b
from pathlib import Path

from ..errors import InputError
from ..worker.command import Command, words
from ..worker.protocol import plain_words
from .schema import Scenario

_SCRIPT = re.compile(r"[^-].*\.(py|sh|bash|rb|pl|r|jl|js|jar|lua|tcl)", re.IGNORECASE)
_INTERPRETER = re.compile(r"(python|pypy|ruby|perl|julia|java|node|Rscript|bash|dash|zsh|sh|env|timeout|nice)[\d.]*")
_LOG = re.compile(r"(^|[\W_])(logs?|out|err|calls)([\W_]|$)", re.IGNORECASE)
HALF_SAMPLE = 32 * 2**20
VERSION_TIMEOUT = 3


def check_program(scenario: Scenario, place: str) -> None:
    """Catches a mistyped program. Shell text is left to the shell, and other machines' paths to those machines."""
    first, second, *_ = [*list(words(scenario.command) or plain_words(scenario.algo) or ()), "", ""]
    execdir, elsewhere = Path(scenario.execdir or ""), scenario.slurm is not None
    if first and "/" not in first and not shutil.which(first):
        if os.path.isfile(execdir / first):
            raise InputError(place, f"the command '{first}' is not on the PATH. Write ./{first}")
        if scenario.command and not elsewhere:
            raise InputError(place, f"the command '{first}' is not on the PATH. Install it, or give its path.")
    script = _INTERPRETER.fullmatch(os.path.basename(first)) and _SCRIPT.fullmatch(second)
    for word in [first] * ("/" in first) + [second] * bool(script):
        path = execdir / word
        if not (os.path.isfile(path) or (elsewhere and os.path.isabs(word))):
            raise InputError(place, f"there is no file {path}. Correct the path, or set execdir.")
        if word == first and os.path.isfile(path) and not os.access(path, os.X_OK):
            raise InputError(place, f"{path} is not executable. Run: chmod +x {shlex.quote(str(path))}")


def _named_files(scenario: Scenario, *, on_path: bool = False) -> Iterator[tuple[str, Path]]:
    for quoted in re.findall(r"""(?:"[^"]*"|'[^']*'|[^\s;&|<>()"'=])+""", scenario.algo or scenario.command):
        word = re.sub("[\"']", "", quoted)
        path = Path(scenario.execdir or "", os.path.expanduser(word))
        if on_path and not os.path.isfile(path):
            path = Path(shutil.which(word) or path)
        if os.path.isfile(path) and os.access(path, os.R_OK) and not _INTERPRETER.fullmatch(path.name):
            yield word, path


def _is_program(path: Path) -> bool:
    return bool(_SCRIPT.fullmatch(path.name)) or os.access(path, os.X_OK)


def wrapper_digests(scenario: Scenario) -> dict[str, str]:
    """Of the scripts and programs that the call names. Its other files may be logs, which do change."""
    return {word: _digest(path) for word, path in _named_files(scenario) if _is_program(path)}


def fingerprint(scenario: Scenario) -> str:
    """Of all that may bear on a result. A cache can afford to be stricter than a resume."""
    files = _named_files(scenario, on_path=True)
    digests = [_digest(path) for _, path in files if _is_program(path) or not _LOG.search(path.name)]
    keys = ["algo", "command", "protocol", "cutoff_length", "grace", "memory_limit", *Command._fields[1:]]
    facts = [digests, wrapper_version(scenario), [getattr(scenario, key) for key in keys]]
    return blake2b(json.dumps(facts, sort_keys=True).encode(), digest_size=8).hexdigest()


def wrapper_version(scenario: Scenario) -> str:
    """Its reply to `--version`. A wrapper without that word would take it for an instance, and is not asked."""
    files = (path for _, path in _named_files(scenario) if _is_program(path) and path.stat().st_size < HALF_SAMPLE)
    if not (scenario.algo and any(b"--version" in path.read_bytes() for path in files)):
        return ""
    return _ask_version(scenario.algo, scenario.execdir)


def _ask_version(algo: str, execdir: str | None) -> str:
    quiet, reply = subprocess.DEVNULL, b""
    with subprocess.Popen(
        f"{algo} --version",
        shell=True,
        cwd=execdir,
        stdin=quiet,
        stdout=subprocess.PIPE,
        stderr=quiet,
        start_new_session=True,
    ) as process:
        try:
            with suppress(subprocess.TimeoutExpired):
                reply = process.communicate(timeout=VERSION_TIMEOUT)[0]
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    return "" if process.returncode else reply[:1000].decode(errors="replace").strip()


def _stamp(path: Path) -> str:
    facts = path.stat()
    return f"{facts.st_size}:{facts.st_mtime_ns}"


def _digest(path: Path) -> str:
    return _read_digest(path, _stamp(path))


@lru_cache(maxsize=64)
def _read_digest(path: Path, _stamp: str) -> str:
    """Of the content; above 64 MB, of the size and both ends."""
    with path.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        digest = blake2b(b"%d " % size, digest_size=8)
        for start in sorted({0, max(0, size - HALF_SAMPLE)}):
            file.seek(start)
            digest.update(file.read(min(size, HALF_SAMPLE)))
    return digest.hexdigest()


def instance_digest(instance: str, execdir: Path) -> str:
    """Empty if the name is no readable file."""
    path = execdir / instance
    return _digest(path) if os.path.isfile(path) and os.access(path, os.R_OK) else ""


def stamped_digest(instance: str, execdir: Path) -> str:
    """With the file's size and time, so that a resume need not read it again."""
    digest = instance_digest(instance, execdir)
    return digest and f"{digest}:{_stamp(execdir / instance)}"


def has_changed(instance: str, execdir: Path, stamped: str) -> bool:
    digest, _, stamp = stamped.partition(":")
    if not digest or (os.path.isfile(execdir / instance) and _stamp(execdir / instance) == stamp):
        return False
    return instance_digest(instance, execdir) != digest
