"""The target algorithm as a worker knows it: how it is called, and what its answer means."""

import math
import re
import shlex
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from ..records import CRASHED, NO_SEED, SOLVED, STOPPED, UNSOLVED, RunKey
from ..units import plain
from .answer import NO_BOUND, Answer, to_number
from .command import Command, words
from .dialects import DIALECTS
from .dialects.base import Call, Dialect
from .output import holds
from .status import CRASHED_WORDS, SOLVED_WORDS, TIMEOUT_WORDS, UNSOLVED_WORDS

NO_CUTOFF = 2.0**31 - 1  # seconds; stands for none. It is what a wrapper is told, and fits any integer type.
OWN_LIMIT = 0.98  # of the cutoff; a solver's timer and ours do not start at the same moment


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
    maximize: bool = False
    anytime: bool = False
    curve_pattern: str | None = None  # matches the qualities that the solver prints as it goes
    command: Command | None = None  # in place of `algo`

    @classmethod
    def from_json(cls, fields: list[Any]) -> Target:
        return cls._make([*fields[:-1], fields[-1] and Command(*fields[-1])])

    @property
    def dialect(self) -> Dialect:
        return DIALECTS[self.protocol]

    def wall_limit(self, cutoff: float) -> float:
        return wall_limit(cutoff, self.grace)

    def arguments(self, key: RunKey, info: str, active: Mapping[str, str]) -> list[str]:
        if self.command:
            return self.command.argv(key, active)
        told = Call(key.instance, info, plain(key.cutoff), str(self.cutoff_length), str(max(key.seed, NO_SEED)))
        call = self.dialect.arguments(told)
        for name, value in sorted(active.items()):
            call.append("-" + name)
            call += words(value)
        return call

    def command_line(self, key: RunKey, info: str, active: Mapping[str, str]) -> str:
        """The call as a user would paste it into a shell."""
        by_variable = key.seed >= 0 and not self.dialect.passes_seed and not self.command
        seed = f"export RAMPARILS_SEED={key.seed}; " if by_variable else ""
        return f"{seed}{self.algo} {shlex.join(self.arguments(key, info, active))}".lstrip()

    def find_answer(self, lines: bytes, *, cut: bool = False) -> Answer | None:
        """The first valid result line, of whichever protocol. Text may come before it on its line.

        With `cut`, the line has no line end, so it counts only with all of its fields.
        """
        found = [
            (match, dialect)
            for dialect in DIALECTS.values()
            if any(holds(lines, hint) for hint in dialect.hints)
            for match in dialect.result_line.finditer(lines)
        ]
        for match, dialect in sorted(found, key=lambda entry: entry[0].start()):
            with suppress(ValueError, TypeError, RecursionError):
                status, runtime, quality, runhash = dialect.fields(match)
                if str(quality).strip() or not cut:
                    return Answer(_clean(status), float(str(runtime)), to_number(quality), _clean(runhash))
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
        if solved and not answer.runtime > cutoff:
            return SOLVED, ""
        is_out_of_time = word in TIMEOUT_WORDS or answer.runtime >= OWN_LIMIT * cutoff
        return STOPPED if is_out_of_time and self._has_quality(answer) else UNSOLVED, ""

    def _has_quality(self, answer: Answer) -> bool:
        """A wrapper has to print some quality, and prints 0 when a stopped run has none."""
        is_placeholder = answer.quality == 0 and not (self.command or self.anytime)
        return self.quality and NO_BOUND < answer.quality < math.inf and not is_placeholder


def wall_limit(cutoff: float, grace: float | None) -> float:
    """When a run is killed, unless it is short of CPU time."""
    return cutoff + (grace or 3 + cutoff / 4)


def _clean(text: object) -> str:
    return "".join(filter(str.isprintable, str(text)[:200])).strip()


@lru_cache(maxsize=4)
def plain_words(algo: str) -> tuple[str, ...] | None:
    """The words of shell text that needs no shell."""
    words = tuple(algo.split())
    return words if re.fullmatch(r"[\w@%+=:,./ -]+", algo) and "=" not in words[0] else None
