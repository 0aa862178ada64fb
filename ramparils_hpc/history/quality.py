"""`run_obj: quality`."""

import math

from ..columns import Runs, Values, among, count, distinct, negated, says, where
from ..records import ANSWERED, CAPPED, SOLVED, STOPPED, UNSOLVED, Run
from ..scenario.schema import Scenario
from ..target.answer import NO_BOUND
from ..target.status import UNSOLVED_WORDS
from .objective import INVALID, Facts, Objective


class Quality(Objective):
    """A run costs the quality that it reports, negated if that is maximised.

    A run that was stopped may report a placeholder or a partial count. So unless the scenario says `anytime`, its
    quality is invalid on an instance where some run has finished.
    """

    quality = True

    def __init__(self, scenario: Scenario, facts: Facts) -> None:
        super().__init__(scenario, facts)
        self.floor = -math.inf if scenario.usable_floor is None else scenario.usable_floor
        self.finished: set[str] = set()  # the instances on which stopped runs do not count
        self._anytime, self._ceiling = scenario.anytime, -NO_BOUND if scenario.maximize else math.inf
        # A wrapper has to print some quality, and prints 0 when a stopped run has none.
        self._zero_is_none = not (scenario.command or scenario.anytime)

    def settles(self, runs: Runs, cutoff: float) -> Values:
        """A solver that is given more time may find a better quality, so a run answers for its own cutoff only."""
        return (runs.outcome != CAPPED) & (runs.cutoff == cutoff)

    def _value(self, runs: Runs, cutoff: float) -> Values:
        return self._signed(runs)

    def measure(self, run: Run) -> float:
        return float(self._unless_wrong(run, self._signed(run)))

    def _signed(self, runs: Runs) -> Values:
        outdone = _was_stopped(runs) & among(runs.instance, self.finished)
        return where(self.succeeded(runs) & negated(outdone), self.sign * runs.quality, INVALID)

    def succeeded(self, runs: Runs) -> Values:
        placeholder = (runs.quality == 0) & _was_stopped(runs) & self._zero_is_none
        valid = (runs.quality > NO_BOUND) & (runs.quality < self._ceiling) & negated(placeholder)
        return valid & among(runs.outcome, ANSWERED)

    def learn(self, runs: Runs) -> None:
        if not self._anytime:
            self.finished.update(distinct(runs.instance, runs.outcome == SOLVED))
        if self.floor > -math.inf and count(self.succeeded(runs) & (runs.quality < self.floor)):
            self.floor = -math.inf  # the user's floor was wrong, so it cannot be used for capping

    def is_provisional(self, run: Run) -> bool:
        return not self._anytime and run.instance not in self.finished and bool(_was_stopped(run))


def _was_stopped(runs: Runs) -> Values:
    """Whether the run was cut short, as opposed to finished, even if late."""
    return among(runs.outcome, (STOPPED, UNSOLVED)) & says(runs.status, UNSOLVED_WORDS)
