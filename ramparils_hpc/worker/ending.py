"""From how a solver's process ended, and what it printed, to the result of its run."""

import math
import re
import signal
from typing import NamedTuple

from ..records import CAPPED, CRASHED, SOLVED, Run
from ..target.answer import Answer, to_number
from ..target.command import Command
from ..target.curve import Curve, to_numbers
from ..target.target import OWN_LIMIT, Target
from .gap import Gap
from .orders import Order

KILLED = "it was killed by signal 9, as the kernel does when memory runs out"
# A shell exits with 128 + N when signal N has killed the program that it ran.
_FATAL = {signal.SIGILL, signal.SIGTRAP, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGKILL, signal.SIGSEGV}
_CRASH_REPORT = re.compile(rb"^Traceback \(most recent call last\)|Segmentation fault|core dumped", re.MULTILINE)


class Ending(NamedTuple):
    code: int  # the exit status, or minus the signal
    stopped: str | None  # the status that the worker gave it, if the worker ended it
    wall: float
    cpu: float
    runtime: float  # as measured for a `command`; for a stopped run, a lower bound
    answer: Answer | None  # a wrapper's result line
    found: dict[str, str]  # what the patterns of a `command` matched
    stdout: bytes
    stderr: bytes
    curve: Curve = ()


def interpret(order: Order, target: Target, ending: Ending, gap: Gap) -> tuple[Run, str]:
    """The run, and for a crash its cause and last output."""
    cutoff = order.key.cutoff
    if target.command:
        answer, silence = _command_answer(target.command, ending, cutoff, quality=target.quality)
    else:
        answer, form = ending.answer or Answer(), target.dialect.result_form
        silence = f"it exited with status {ending.code} and left no valid result line on stdout, of the form `{form}`"
        if answer.runtime == 0 and not target.quality:
            answer = answer._replace(runtime=round(gap.runtime_behind_zero(ending.wall), 6))
    outcome, cause = target.judge(answer, cutoff) if answer.status or ending.answer else (CRASHED, silence)
    if cause and target.command and target.quality and answer.status and "quality" not in ending.found:
        cause += "; its output has no match for quality_pattern"
    if ending.stopped in ("TIMEOUT", "MEMOUT"):
        quality = ending.curve[-1][1] if ending.curve and math.isnan(answer.quality) else answer.quality
        answer = Answer(ending.stopped, min(ending.wall, cutoff), quality)
        outcome, cause = target.judge(answer, cutoff)
    elif ending.stopped:
        outcome, cause, answer = CAPPED, "", Answer(ending.stopped, round(min(ending.runtime, cutoff), 6))
    elif (outcome in (SOLVED, CRASHED) or ending.code < 0) and (death := _death(ending, answered=outcome == SOLVED)):
        outcome, cause = CRASHED, death
    for name, tail in (("stdout", ending.stdout), ("stderr", ending.stderr)) if cause else ():
        if text := tail.decode(errors="replace").rstrip():
            cause += f"\n{name}:\n{text}"
    return observation(order, answer._replace(curve=ending.curve), outcome, ending.wall, ending.cpu), cause


def _command_answer(command: Command, ending: Ending, cutoff: float, *, quality: bool) -> tuple[Answer, str]:
    """The answer, and what to say if it has no status."""
    status, silence = command.status(ending.code, ending.found, quality=quality)
    # An exit status alone does not tell a solution from a solver that stopped at the limit which it was given.
    if status == "OK" and not quality and "{cutoff}" in command.line and ending.wall >= OWN_LIMIT * cutoff:
        return Answer("TIMEOUT", cutoff), ""
    return Answer(status, round(ending.runtime, 6), to_number(ending.found.get("quality"))), silence


def _death(ending: Ending, *, answered: bool) -> str:
    """The cause, if the process or its child died. Even a result that it printed before does not count then."""
    number = -ending.code if ending.code < 0 else ending.code - 128
    if ending.code < 0 or number in _FATAL:
        return KILLED if number == signal.SIGKILL else f"it was killed by signal {number} ({signal.strsignal(number)})"
    if answered and ending.code and _CRASH_REPORT.search(ending.stderr):
        return f"it printed a result, but then crashed with exit status {ending.code}"
    return ""


def observation(order: Order, answer: Answer, outcome: str, wall: float = 0.0, cpu: float = 0.0) -> Run:
    status, runtime, quality, runhash, curve = answer
    censored = outcome not in (SOLVED, CRASHED)
    times = round(wall, 6), round(cpu, 6)
    run = Run(*order.key, status or "CRASHED", outcome, runtime, censored, quality, runhash, *times, order.purpose)
    return run._replace(numbers=to_numbers(curve)) if curve else run
