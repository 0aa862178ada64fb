"""The approaches, objectives and surrogates that there are. To add one, write its class and give it an entry here.

Classes are named as `module:Class` and imported on first use, since some need NumPy, which is slow to import.
"""

from importlib import import_module
from typing import Any, NamedTuple


class ApproachChoice(NamedTuple):
    implementation: str  # a subclass of search.approach.Approach
    # Whether good configurations get ever more runs. If so, a randomised solver gets many seeds per instance.
    adds_runs: bool = True
    # These two only decide what `check` prints: whether the approach tries only the grid points of a range, and whether
    # it uses the scenario's bound_multiplier.
    on_grid: bool = True
    heeds_bound_multiplier: bool = True


class OverallChoice(NamedTuple):
    implementation: str  # a subclass of history.objective.Objective
    run_obj: str
    name: str  # of a score, in messages


APPROACHES = {
    "racing": ApproachChoice("search.racing.approach:Racing", on_grid=False, heeds_bound_multiplier=False),
    "focused": ApproachChoice("search.ils.variants:FocusedIls"),
    "paramils": ApproachChoice("search.ils.variants:ParamIls"),
    "basic": ApproachChoice("search.ils.loop:Ils", adds_runs=False),
    "random": ApproachChoice("search.ils.variants:RandomRestarts", adds_runs=False),
}
# By the value of `run_obj`. Each is a subclass of history.objective.Objective.
OBJECTIVES = {"runtime": "history.runtime:Runtime", "quality": "history.quality:Quality"}
# The values of `overall_obj` other than mean, median and parK.
OVERALL = {
    "solved": OverallChoice("history.runtime:Solved", "runtime", "solved count"),
    "relative": OverallChoice("history.scaled:Relative", "quality", "mean relative gap"),
    "rank": OverallChoice("history.scaled:Rank", "quality", "mean rank"),
    "area": OverallChoice("history.scaled:Area", "quality", "mean area under the gap"),
}
# Each is a subclass of surrogate.base.Surrogate. `search/racing/constants.py` names the one that racing uses.
SURROGATES = {"linear": "surrogate.linear.model:LinearSurrogate"}


def implementation(entry: str) -> Any:
    module, _, name = entry.partition(":")
    return getattr(import_module(f".{module}", __package__), name)
