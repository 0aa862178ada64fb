"""The user's files that results depend on: that they exist, and that they stay the same."""

import json
import os
import shlex
import shutil
import signal
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path

from ..errors import InputError
from ..target.command import words
from ..target.identity import HALF_SAMPLE, INTERPRETER, LOG, SCRIPT, digest, is_program, named_files, stamp
from ..target.target import plain_words
from .schema import Scenario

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
    script = INTERPRETER.fullmatch(os.path.basename(first)) and SCRIPT.fullmatch(second)
    for word in [first] * ("/" in first) + [second] * bool(script):
        path = execdir / word
        if not (os.path.isfile(path) or (elsewhere and os.path.isabs(word))):
            raise InputError(place, f"there is no file {path}. Correct the path, or set execdir.")
        if word == first and os.path.isfile(path) and not os.access(path, os.X_OK):
            raise InputError(place, f"{path} is not executable. Run: chmod +x {shlex.quote(str(path))}")


def check_dependencies(scenario: Scenario, place: str) -> None:
    """Checks that the entries of `depends_on` exist. On Slurm, a name or absolute path may be on the nodes alone."""
    for name in scenario.depends_on:
        elsewhere = scenario.slurm and (os.path.isabs(name) or "/" not in name)
        if not (
            elsewhere or os.path.exists(Path(scenario.execdir or "", os.path.expanduser(name))) or shutil.which(name)
        ):
            raise InputError(place, f"depends_on names '{name}', which is no file, folder or program. Correct it.")


def _named_files(scenario: Scenario, *, on_path: bool = False) -> Iterator[tuple[str, Path]]:
    return named_files(scenario.algo or scenario.command, Path(scenario.execdir or ""), on_path=on_path)


def wrapper_digests(scenario: Scenario) -> dict[str, str]:
    """Digests of the scripts and programs that the call names. Its other files may be logs, which do change."""
    return {word: digest(path) for word, path in _named_files(scenario) if is_program(path)}


def fingerprint(scenario: Scenario) -> str:
    """A hash of the call and of the files that it names.

    It is the name of the call's folder in a cache, so it must stay the same between releases.
    """
    files = _named_files(scenario, on_path=True)
    digests = [digest(path) for _, path in files if is_program(path) or not LOG.search(path.name)]
    keys = ["algo", "command", "protocol", "cutoff_length", "grace", "memory_limit", "param_format", "param_formats"]
    call = [getattr(scenario, key) for key in keys]
    call += [scenario.solved_exit_codes or [0, 10, 20], scenario.quality_pattern, scenario.answer_pattern]
    facts = [digests, wrapper_version(scenario), call]
    return blake2b(json.dumps(facts, sort_keys=True).encode(), digest_size=8).hexdigest()


def wrapper_version(scenario: Scenario) -> str:
    """The wrapper's reply to `--version`.

    A wrapper whose text lacks that word would take it for an instance, and is not asked.
    """
    files = (path for _, path in _named_files(scenario) if is_program(path) and path.stat().st_size < HALF_SAMPLE)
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


def instance_digest(instance: str, execdir: Path) -> str:
    """A digest of the instance's file. Empty if the name is no readable file."""
    path = execdir / instance
    return digest(path) if os.path.isfile(path) and os.access(path, os.R_OK) else ""


def stamped_digest(instance: str, execdir: Path) -> str:
    """The digest with the file's size and time, so that a resume need not read the file again."""
    content = instance_digest(instance, execdir)
    return content and f"{content}:{stamp(execdir / instance)}"


def has_changed(instance: str, execdir: Path, stamped: str) -> bool:
    content, _, then = stamped.partition(":")
    if not content or (os.path.isfile(execdir / instance) and stamp(execdir / instance) == then):
        return False
    return instance_digest(instance, execdir) != content
