"""Which files make up the solver, and a digest of each. Workers find them, since a node has a PATH of its own."""

import json
import os
import re
import shutil
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from hashlib import blake2b
from itertools import islice
from pathlib import Path
lazy import subprocess  # few solvers need it, and it would slow the start of every worker

Identity = dict[str, str]  # from each file's name, as the call or a script spells it, to its digest
GONE, REWRITTEN = "gone", "rewritten"  # in place of a digest; the second is for a data file that changed under a worker

SCRIPT = re.compile(r"[^-].*\.(py|sh|bash|rb|pl|r|jl|js|jar|lua|tcl)", re.IGNORECASE)
INTERPRETER = re.compile(r"(python|pypy|ruby|perl|julia|java|node|Rscript|bash|dash|zsh|sh|env|timeout|nice)[\d.]*")
LOG = re.compile(r"(^|[\W_])(logs?|out|err|calls)([\W_]|$)", re.IGNORECASE)
# Scripts name these, and a system update changes them, but they are not the solver.
_TOOLS = re.compile(
    r"[gm]?awk|basename|bc|(bz|xz|z)?cat|cksum|cp|cut|date|dirname|echo|expr|false|file|find|[ef]?grep|gzip|head|"
    r"hostname|kill|ln|ls|mkdir|mktemp|mv|od|print|printf|pwd|readlink|realpath|rm|sed|seq|setsid|sleep|sort|split|"
    r"stat|tail|tee|test|time|touch|tr|true|uniq|wc|which|xargs|xz|yes"
)
_MODULE = re.compile(r"(\S*(?:python|pypy)[\d.]*)(?:\s+-[A-Za-ln-z]+)*\s+-m\s*(\w+)")
_FIND_MODULE = """
import importlib.util, sys
spec = importlib.util.find_spec(sys.argv[1])
print(next(iter(spec.submodule_search_locations or [spec.origin])))
"""
HALF_SAMPLE, LONGEST_SCRIPT, MAX_FILES = 32 * 2**20, 2**18, 2000
FILES_PER_LOOK = 32


def stamp(path: Path) -> str:
    facts = path.stat()
    return f"{facts.st_size}:{facts.st_mtime_ns}"


def digest(path: Path) -> str:
    """A hash of the file's content; above 64 MB, of its size and both ends."""
    return _read_digest(path, stamp(path))


@lru_cache(maxsize=64)
def _read_digest(path: Path, _stamp: str) -> str:
    with path.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        result = blake2b(b"%d " % size, digest_size=8)
        for start in sorted({0, max(0, size - HALF_SAMPLE)}):
            file.seek(start)
            result.update(file.read(min(size, HALF_SAMPLE)))
    return result.hexdigest()


def identity_id(identity: Mapping[str, str]) -> str:
    return blake2b(json.dumps(identity, sort_keys=True).encode(), digest_size=8).hexdigest()


def changed_file(known: Mapping[str, str], found: Mapping[str, str]) -> str | None:
    """The name of a file of the known solver that is not the same in the one found."""
    return next((name for name, value in known.items() if found.get(name) != value), None)


def is_program(path: Path) -> bool:
    return bool(SCRIPT.fullmatch(path.name)) or os.access(path, os.X_OK)


def _is_readable(path: Path) -> bool:
    return os.path.isfile(path) and os.access(path, os.R_OK)


def named_files(call: str, execdir: Path, *, on_path: bool = False) -> Iterator[tuple[str, Path]]:
    """The words of `algo` or `command` that are files, other than interpreters."""
    for quoted in re.findall(r"""(?:"[^"]*"|'[^']*'|[^\s;&|<>()"'=])+""", call):
        word = re.sub("[\"']", "", quoted)
        path = execdir / os.path.expanduser(word)
        if on_path and not os.path.isfile(path):
            path = Path(shutil.which(word) or path)
        if _is_readable(path) and not INTERPRETER.fullmatch(path.name):
            yield word, path


def _below(name: str, path: Path, pattern: str = ".*") -> Iterator[tuple[str, Path]]:
    """The file itself, or a folder's files whose names match."""
    if not os.path.isdir(path):
        yield name, path
    for folder, folders, files in os.walk(path):
        folders[:] = sorted(set(folders) - {"__pycache__", ".git"})
        for file in (Path(folder, file) for file in sorted(files) if re.fullmatch(pattern, file)):
            yield os.path.join(name, file.relative_to(path)), file


def _modules(text: str, execdir: Path) -> Iterator[tuple[str, Path]]:
    """The code that `python -m NAME` runs. That Python is asked where it is."""
    for python, module in dict.fromkeys(_MODULE.findall(text)):
        with suppress(OSError, subprocess.SubprocessError):
            command = [os.path.expanduser(python), "-c", _FIND_MODULE, module]
            place = subprocess.run(command, cwd=execdir, input=b"", capture_output=True, timeout=20, check=True).stdout
            yield from _below(module, execdir / os.fsdecode(place.strip()), r".*\.(py|so)")


def _mentioned(script: Path, execdir: Path) -> Iterator[tuple[str, Path]]:
    """The programs that a script names, and the Python modules beside it that it imports."""
    with script.open("rb") as file:
        head = file.read(LONGEST_SCRIPT)
    if b"\0" in head:
        return
    text = re.sub(r"(?m)(^|\s)#.*", "", head.decode(errors="ignore"))
    yield from _modules(text, execdir)
    if script.suffix == ".py" or re.match(rb"#!.*python", head):
        for module in re.findall(r"(?m)^\s*(?:from|import)\s+(\w+)", text):
            yield from _below(f"{module}.py", script.parent / f"{module}.py")
            yield from _below(module, script.parent / module, r".*\.(py|so)")
        text = " ".join(re.findall(r"""["']([\w./~+-]+)[\s"']""", text))  # a program's name starts a string
    for word in islice(dict.fromkeys(re.findall(r"[\w./~+-]{2,}", text)), MAX_FILES):
        name = os.path.basename(word)
        if not (_TOOLS.fullmatch(name) or INTERPRETER.fullmatch(name)):
            # The second place is for `$(dirname $0)/solver`.
            places = execdir / os.path.expanduser(word), script.parent / word.lstrip("/"), shutil.which(word) or ""
            programs = (path for path in map(Path, places) if _is_readable(path) and is_program(path))
            yield from ((word, path) for path in islice(programs, 1) if not LOG.search(name))


class SolverFiles:
    """The files that the call names, the programs that its scripts name in turn, and those of `depends_on`."""

    def __init__(self, call: str, execdir: Path, depends_on: Iterable[str]) -> None:
        named = dict(named_files(call, execdir, on_path=True))
        self._data = {name for name, path in named.items() if not is_program(path)}
        found = [(name, path) for name, path in named.items() if not (name in self._data and LOG.search(path.name))]
        found += _modules(call, execdir)
        self._paths: dict[str, Path] = {}
        for name, path in found:  # grows as it is read
            if name not in self._paths and _is_readable(path) and len(self._paths) < MAX_FILES:
                self._paths[name] = path
                if name not in self._data and (name in named or path.suffix == ".sh" or path.parent == execdir):
                    found += _mentioned(path, execdir)
        for given in depends_on:
            path = execdir / os.path.expanduser(given)
            listed = dict(_below(given, path if os.path.exists(path) else Path(shutil.which(given) or path)))
            self._paths |= listed
            self._data -= listed.keys()
        self._turns = deque(self._paths)
        self._stamps: dict[str, object] = {}
        self.identity: Identity = {}
        self.look(len(self._turns))

    def look(self, files: int = FILES_PER_LOOK) -> bool:
        """Looks at the next few files again. Returns whether `identity` has changed."""
        before = self.identity
        for _ in range(min(files, len(self._turns))):
            name = self._turns.popleft()
            value = self._new_digest(name)
            if value and name in self._data and value != before.get(name, value):
                value = REWRITTEN  # perhaps a log, which is not worth reading again and again
            else:
                self._turns.append(name)
            if value and value != before.get(name):
                self.identity = self.identity | {name: value}
        return self.identity is not before

    def _new_digest(self, name: str) -> str | None:
        """None if the file has not been touched."""
        try:
            facts = os.stat(self._paths[name])
            touched = facts.st_size, facts.st_mtime_ns, facts.st_ino
            value = None if touched == self._stamps.get(name) else digest(self._paths[name])
        except OSError:
            self._stamps.pop(name, None)
            return GONE
        self._stamps[name] = touched
        return value
