"""From what was observed of a run to what it costs."""

import math
from typing import NamedTuple

from ..records import CAPPED, CRASHED, SOLVED, Run
from ..scenario.schema import Scenario

# The cost of a run that gave no quality. Fewer of these always wins.
INVALID = math.nan


class Objective(NamedTuple):
    quality: bool = False
    median: bool = False
    penalty: float = 1
    floor: float = 0.0

    @classmethod
    def of(cls, scenario: Scenario) -> "Objective":
        quality, overall = scenario.run_obj == "quality", scenario.overall_obj
        floor = 0.0 if not quality else -math.inf if scenario.quality_floor is None else scenario.quality_floor
        return cls(quality, overall == "median", int(overall[3:]) if overall.startswith("par") else 1, floor)

    def cost(self, run: Run, cutoff: float) -> float | None:
        """The cost under `cutoff`, which need not be the run's own. None if the run does not settle it."""
        if run.outcome == CAPPED:
            return None
        if run.outcome == SOLVED and not run.runtime > cutoff:
            return run.quality if self.quality else run.runtime
        if not self.quality:
            return cutoff * self.penalty if run.cutoff >= cutoff else None
        if run.cutoff != cutoff:
            return None
        # Wrappers print 0 when they have no quality to give.
        return INVALID if run.outcome == CRASHED or run.quality == 0 or math.isinf(run.quality) else run.quality
