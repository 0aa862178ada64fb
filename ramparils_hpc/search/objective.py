"""From what was observed of a run to what it costs."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from ..records import CAPPED, SOLVED, UNSOLVED, Run
from ..scenario.schema import Scenario
from ..worker.protocol import NO_BOUND
from ..worker.status import UNSOLVED_WORDS, satisfiable

# The cost of a run that gave no quality, or an answer that is known to be wrong. Fewer of these always wins.
INVALID = math.nan


def was_stopped(run: Run) -> bool:
    """Whether the run was cut short, as opposed to finished, even if late."""
    return run.outcome == UNSOLVED and run.status.lower() in UNSOLVED_WORDS


class Objective(NamedTuple):
    quality: bool = False
    median: bool = False
    penalty: float = 1
    floor: float = 0.0
    zero_is_none: bool = True  # a wrapper has to print some quality, and prints 0 when a stopped run has none
    # The instances on which some run has finished, so that a stopped run's quality is invalid. None under `anytime`.
    finished: set[str] | None = None
    expected: Mapping[str, bool] = {}  # whether an instance is satisfiable, where that is known

    @classmethod
    def of(cls, scenario: Scenario, expected: Mapping[str, bool] | None = None) -> "Objective":
        quality, overall = scenario.run_obj == "quality", scenario.overall_obj
        floor = 0.0 if not quality else -math.inf if scenario.quality_floor is None else scenario.quality_floor
        penalty = int(overall[3:]) if overall.startswith("par") else 1
        finished: set[str] | None = set() if quality and not scenario.anytime else None
        zero_is_none = not (scenario.command or scenario.anytime)
        return cls(quality, overall == "median", penalty, floor, zero_is_none, finished, expected or {})

    def cost(self, run: Run, cutoff: float) -> float | None:
        """The cost under `cutoff`, which need not be the run's own. None if the run does not settle it."""
        if run.outcome == CAPPED:
            return None
        if run.instance in self.expected and satisfiable(run.status) == (not self.expected[run.instance]):
            return INVALID
        if run.outcome == SOLVED and not run.runtime > cutoff:
            return run.quality if self.quality else run.runtime
        if not self.quality:
            return cutoff * self.penalty if run.cutoff >= cutoff else None
        if run.cutoff != cutoff:
            return None
        outdone = was_stopped(run) and run.instance in (self.finished or ())
        return run.quality if self.has_quality(run) and not outdone else INVALID

    def has_quality(self, run: Run) -> bool:
        placeholder = run.quality == 0 and self.zero_is_none and was_stopped(run)
        return run.outcome in (SOLVED, UNSOLVED) and NO_BOUND < run.quality < math.inf and not placeholder

    def succeeded(self, run: Run) -> bool:
        """Whether the run shows that the solver works."""
        return run.outcome == SOLVED or (self.quality and self.has_quality(run))

    def note_finish(self, run: Run) -> None:
        if self.finished is not None and run.outcome == SOLVED:
            self.finished.add(run.instance)
