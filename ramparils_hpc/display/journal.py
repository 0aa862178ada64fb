"""run.log, and the copies of it that the debug keys ask for."""

import math
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TextIO

from ..errors import InputError
from ..records import UNSOLVED, Run
from ..request import Request
from ..scenario.problem import Problem
from ..search.state import Event, NewIncumbent
from ..space.model import Config
from ..units import count, plain

LOGGED_CRASHES = 20


class Journal(ExitStack):
    """The driver's listener. It also keeps the first crash and the first timeout, for the messages at the end."""

    def __init__(self, problem: Problem, path: Path, show: Callable[[str], None] = lambda _: None) -> None:
        super().__init__()
        self._scenario, self._problem, self._show = problem.scenario, problem, show
        self.clock: Callable[[], float] = lambda: 0.0
        self.first_crash = self.first_unsolved = self._last_reason = ""
        self.crashes_on: Counter[str] = Counter()
        self._files = [self._open(path)]
        self._errors: TextIO | None = None
        for key in ("debug_log", "error_log"):
            if name := getattr(self._scenario, key):
                try:
                    file = self._open(problem.execdir / name)
                except OSError as error:
                    self.close()
                    raise InputError(problem.source.place(key), f"cannot write {name}: {error.strerror}.") from None
                if key == "debug_log":
                    self._files.append(file)
                else:
                    self._errors = file

    def _open(self, path: Path) -> TextIO:
        path.parent.mkdir(parents=True, exist_ok=True)
        return self.enter_context(path.open("a", buffering=1, encoding="utf-8", errors="replace"))

    def log(self, text: str, *, show: bool = False) -> None:
        line = f"[{self.clock():8.2f}s] {text}"
        if show or self._scenario.debug:
            self._show(line)
        self.keep(line)

    def keep(self, text: str) -> None:
        """Writes text to the log alone, since it reaches the terminal some other way."""
        for file in self._files:
            _write(file, text + "\n")

    def say(self, text: str) -> None:
        self.log(text, show=True)

    def call(self, request: Request) -> None:
        if self._scenario.debug_wrapper:
            self.say(f"wrapper: {self._problem.command_line(request.key, request.config)}")

    def result(self, run: Run, config: Config | None, cause: str) -> None:
        if self._scenario.debug_solver:
            self.say(
                f"solver: {run.config_id} {run.instance}: {run.status}, {run.runtime}, {run.quality} ({run.outcome})"
            )
        if run.outcome == UNSOLVED and not self.first_unsolved:
            seen = f"'{run.status}' after {run.runtime:g} s, with a cutoff of {run.cutoff:g} s"
            self.first_unsolved = f"{self._call(run, config)}\nended as {seen}."
        if not cause:
            return
        self.crashes_on[run.instance] += 1
        text = self.describe_crash(run, config, cause)
        self.first_crash = self.first_crash or text
        if self._errors:
            _write(self._errors, text + "\n\n")
        if self.crashes_on.total() <= LOGGED_CRASHES:
            self.log(text)

    def voided(self, voided: list[tuple[Run, str]]) -> None:
        for reason, times in Counter(reason for _, reason in voided).items():
            if reason != self._last_reason:
                self.log(f"Voided {count(times, 'result')}, and will void others like it: {reason}.")
            self._last_reason = reason

    def describe_crash(self, run: Run, config: Config | None, cause: str) -> str:
        return f"{self._call(run, config)}\ncrashed: {cause}"

    def _call(self, run: Run, config: Config | None) -> str:
        command = self._problem.command_line(run.key, config) if config else f"{run.config_id} on {run.instance}"
        return f"In {self._problem.execdir}:\n  {command}"

    def new_incumbent(self, entry: NewIncumbent) -> None:
        self.log(f"ils: new incumbent: hash={_hash(entry.config)} score={entry.score:.6f} instances={entry.n_runs}")

    def event(self, event: Event) -> None:
        if text := _line(event):
            self.log(text)


def _write(file: TextIO, text: str) -> None:
    try:
        if not file.closed:
            file.write(text)
    except OSError as error:  # the logs may be on several disks
        with suppress(OSError):
            file.close()
        raise OSError(error.errno, error.strerror, file.name) from None


def _hash(config: Config) -> str:
    return config.id.removeprefix("ram-")


def changes(old: Config, new: Config) -> str:
    return "; ".join("{}: {} -> {}".format(*change) for change in old.changes_to(new, "<inactive>"))


def _line(event: Event) -> str:
    """The log line for an event. The `ils:` lines have RamParILS's form, which people's scripts read."""
    match event:
        case Event("move", {"old": old, "new": new, "score": score}):
            return f"ils: bls improvement score={score} changes: {changes(old, new)}"
        case Event("optimum", {"score": score}):
            return f"ils: bls local optimum score={score}"
        case Event("home", {"old": old, "new": new, "score": score}) if old != new:
            return (
                f"ils: new home base: hash={_hash(new)} score={score} instances={score.n} changes: {changes(old, new)}"
            )
        case Event("fidelity", {"n": n, "of": total, "incumbent": incumbent, "home": home}):
            return f"ils: n_runs increased to {n}/{total} incumbent_score={incumbent} home_base_score={home}"
        case Event(
            "restart", {"reason": reason, "target": target, "strength": steps, "score": score, "failures": lost}
        ):
            return (
                f"ils: restart: reason={reason} target={target} strength={steps} score={score} instances={score.n} "
                f"after {lost} rejected local optima"
            )
        case Event("phase", {"number": number, "of": total, "phase": phase, "limit": limit}):
            due = f"{phase.deadline * limit.seconds:g}s" if limit.seconds < math.inf else f"{phase.deadline:.1%}"
            return (
                f"id: starting phase {number}/{total} instances={phase.n} cutoff={plain(phase.cutoff)}s deadline={due}"
            )
        case Event("refuted", {"config": config}):
            return f"ils: incumbent hash={_hash(config)} is set aside: its answers are contradicted"
        case Event("confirm", {"finalists": finalists}):
            return f"confirm: racing {finalists} finalists"
        case Event("summary", {"state": state, "incumbents": incumbents}):
            rounds, gated = (state.counts().get(name, 0) for name in ("rounds", "gated"))
            return (
                f"ils: summary rounds={rounds} searched={rounds - gated} gated={gated} "
                f"incumbents={incumbents} evals={state.evals} capped={state.capped}"
            )
    return ""
