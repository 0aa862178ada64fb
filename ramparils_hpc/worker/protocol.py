"""How a wrapper is called, and what its answer means."""

import json
import math
import re
import shlex
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from ..records import CRASHED, NO_SEED, SOLVED, UNSOLVED, RunKey
from ..units import plain
from .command import Command, to_number, words
from .output import holds
from .status import CRASHED_WORDS, SOLVED_WORDS, UNSOLVED_WORDS

# Solvers print numbers of this size to mean "none".
NO_BOUND = -1e30
RESULT_FORMS = {
    "ramparils": "#%# RamParIls #%# <status>, <runtime>, <quality>",
    "paramils": "Result for ParamILS: <status>, <runtime>, <runlength>, <quality>, <seed>",
    "aclib": 'Result of this algorithm run: {"status": ..., "cost": ..., "runtime": ...}',
}
_RESULT = re.compile(
    rb"(?:#%# RamParIls #%#|"
    rb"Result (?:for|of) (ParamILS|SMAC|HAL|GPS|this wrapper|(?:this )?algorithm run):)(.*)",
    re.IGNORECASE,
)
_RESULT_HINTS = (b"#%# ", b"esult ", b"ESULT ")  # output that holds none of these is not searched


class Answer(NamedTuple):
    status: str = ""
    runtime: float = math.nan
    quality: float = math.nan
    runhash: str = ""


class Target(NamedTuple):
    """What a worker needs to know of the scenario."""

    algo: str
    execdir: str
    quality: bool
    solved_statuses: list[str]
    grace: float | None
    memory_limit: float | None
    protocol: str = "ramparils"
    cutoff_length: int = 0
    clock: str = "auto"
    cpus: int = 1
    depends_on: tuple[str, ...] = ()
    command: Command | None = None  # in place of `algo`

    @classmethod
    def from_json(cls, fields: list[Any]) -> "Target":
        return cls._make([*fields[:-1], fields[-1] and Command(*fields[-1])])

    def wall_limit(self, cutoff: float) -> float:
        return wall_limit(cutoff, self.grace)

    def arguments(self, key: RunKey, info: str, active: Mapping[str, str]) -> list[str]:
        if self.command:
            return self.command.argv(key, active)
        cutoff, seed = plain(key.cutoff), str(max(key.seed, NO_SEED))
        call = [key.instance, cutoff]
        if self.protocol == "paramils":
            call = [key.instance, info or "0", cutoff, str(self.cutoff_length), seed]
        elif self.protocol == "aclib":
            call = ["--instance", key.instance, "--cutoff", cutoff, "--seed", seed, "--config"]
        for name, value in sorted(active.items()):
            call.append("-" + name)
            call += words(value)
        return call

    def command_line(self, key: RunKey, info: str, active: Mapping[str, str]) -> str:
        """The call as a user would paste it into a shell."""
        by_variable = key.seed >= 0 and self.protocol == "ramparils" and not self.command
        seed = f"export RAMPARILS_SEED={key.seed}; " if by_variable else ""
        return f"{seed}{self.algo} {shlex.join(self.arguments(key, info, active))}".lstrip()

    def find_answer(self, lines: bytes, *, cut: bool = False) -> Answer | None:
        """The first valid result line, of whichever protocol. Text may come before it on its line.

        With `cut`, the line has no line end, so it counts only with all of its fields.
        """
        for dialect, text in _RESULT.findall(lines) if any(holds(lines, hint) for hint in _RESULT_HINTS) else ():
            try:
                status, runtime, quality, runhash = _fields(dialect.lower(), text.decode(errors="replace").strip())
                if cut and not str(quality).strip():
                    continue
                return Answer(_clean(status), float(runtime), to_number(quality), _clean(runhash))
            except (ValueError, TypeError, RecursionError):
                continue
        return None

    def judge(self, answer: Answer, cutoff: float) -> tuple[str, str]:
        """The outcome, and for a crash its cause."""
        word = answer.status.lower()
        solved = word in SOLVED_WORDS or any(word == extra.lower() for extra in self.solved_statuses)
        if not solved and (word in CRASHED_WORDS or answer.status == "UNKNOWN"):
            return CRASHED, f"the wrapper reported '{answer.status}'"
        if not solved and word not in UNSOLVED_WORDS:
            return CRASHED, f"the status '{answer.status}' is unfamiliar; if it means solved, add it to solved_statuses"
        if answer.runtime < 0 or (math.isnan(answer.runtime) and not self.quality):
            return CRASHED, f"the runtime {answer.runtime} is not valid"
        if solved and self.quality and not NO_BOUND < answer.quality < math.inf:
            return CRASHED, f"the quality {answer.quality} is not valid"
        return SOLVED if solved and not answer.runtime > cutoff else UNSOLVED, ""


def wall_limit(cutoff: float, grace: float | None) -> float:
    """When a run is killed, unless it is short of CPU time."""
    return cutoff + (grace or 3 + cutoff / 4)


def _fields(dialect: bytes, text: str) -> list[Any]:
    """Status, runtime, quality and runhash."""
    if text.startswith("{"):
        fields = json.loads(text)
        return [fields.get("status", ""), fields.get("runtime", "nan"), fields.get("cost"), ""]
    if dialect not in (b"", b"gps") and text.count(",") < 4:
        raise ValueError  # with a field left out, the seed would pass for the quality
    cells = [*text.split(","), "", "", ""]
    return [*cells[:2], cells[2 if dialect == b"gps" else 3], ""] if dialect else cells[:4]


def _clean(text: object) -> str:
    return "".join(filter(str.isprintable, str(text)[:200])).strip()


@lru_cache(maxsize=4)
def plain_words(algo: str) -> tuple[str, ...] | None:
    """The words of shell text that needs no shell."""
    words = tuple(algo.split())
    return words if re.fullmatch(r"[\w@%+=:,./ -]+", algo) and "=" not in words[0] else None
