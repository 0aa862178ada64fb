"""The user's files that results depend on: that they exist, and that they stay the same."""

import os
import re
import shlex
import shutil
from hashlib import blake2b
from pathlib import Path

from ..errors import InputError
from ..worker.protocol import plain_words

_SCRIPT = re.compile(r"[^-].*\.(py|sh|bash|rb|pl|r|jl|js|jar|lua|tcl)", re.IGNORECASE)
_INTERPRETER = re.compile(r"(python|pypy|ruby|perl|julia|java|node|Rscript|bash|dash|zsh|sh|env|timeout|nice)[\d.]*")
_SAMPLE = 2**16


def check_program(algo: str, execdir: Path, place: str, *, elsewhere: bool) -> None:
    """Catches a mistyped wrapper. Shell text is left to the shell, and other machines' paths to those machines."""
    words = plain_words(algo) or ()
    for position, word in enumerate(words[:2]):
        path = execdir / word
        if elsewhere and os.path.isabs(word):
            continue
        if position == 0 and "/" not in word:
            if not shutil.which(word) and path.is_file():
                raise InputError(place, f"the command '{word}' is not on the PATH. Write ./{word}")
        elif (position == 0 or (_INTERPRETER.fullmatch(Path(words[0]).name) and _SCRIPT.fullmatch(word))) and (
            not path.is_file()
        ):
            raise InputError(place, f"there is no file {path}. Correct the path, or set execdir.")
        elif position == 0 and not os.access(path, os.X_OK):
            raise InputError(place, f"{path} is not executable. Run: chmod +x {shlex.quote(str(path))}")


def wrapper_digests(algo: str, execdir: Path) -> dict[str, str]:
    """Digests of the scripts and programs that `algo` names. Its other files may be logs, which do change."""
    digests = {}
    for quoted in re.findall(r"""(?:"[^"]*"|'[^']*'|[^\s;&|<>()"'])+""", algo):
        word = re.sub("[\"']", "", quoted)
        path = execdir / os.path.expanduser(word)
        ours = not _INTERPRETER.fullmatch(path.name) and (_SCRIPT.fullmatch(word) or os.access(path, os.X_OK))
        if ours and os.path.isfile(path) and os.access(path, os.R_OK):
            digests[word] = blake2b(path.read_bytes(), digest_size=8).hexdigest()
    return digests


def instance_digest(instance: str, execdir: Path) -> str:
    """From the size and both ends, since instances reach gigabytes. Empty if the name is no readable file."""
    path = execdir / instance
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return ""
    with path.open("rb") as file:
        head = file.read(_SAMPLE)
        size = file.seek(0, os.SEEK_END)
        file.seek(max(0, size - _SAMPLE))
        return blake2b(b"%d %b%b" % (size, head, file.read()), digest_size=8).hexdigest()
