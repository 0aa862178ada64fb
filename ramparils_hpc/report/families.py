"""The comparison of the winner with the default, for each family of instances."""

import os
import re
from collections.abc import Callable, Sequence

import numpy as np

from ..analysis.paired import Paired
from ..units import factor, scores

MOST_FAMILIES = 40


def _folder(instance: str) -> str:
    return os.path.dirname(instance)


def _prefix(instance: str) -> str:
    return re.split(r"[\d._-]", os.path.basename(instance))[0]


def families_of(instances: Sequence[str]) -> list[str]:
    """Each instance's folder, or else the letters that its name begins with. Empty if neither makes useful groups."""
    groupings: list[Callable[[str], str]] = [_folder, _prefix]
    for grouping in groupings:
        names = list(map(grouping, instances))
        if 1 < len(set(names)) <= min(MOST_FAMILIES, len(set(instances)) / 2):
            return [name or "(other)" for name in names]
    return []


def table(paired: Paired, objective: str) -> list[tuple[str, ...]]:
    families, rows = np.array(families_of(paired.instances)), list[tuple[str, ...]]()
    for family in sorted(set(families.tolist())):
        own = paired.subset(np.flatnonzero(families == family).tolist())
        cells = [family, str(len(set(own.instances)))]
        if not own.objective.counts_solved:
            cells += scores(objective, *map(own.objective.shown, own.scores))
        if not own.objective.quality:
            logs = own.log_runtimes
            cells += [f"{solved:.0f} of {len(own.instances)}" for solved in own.solved.sum(1)]
            cells.append(factor(float(np.exp((logs[0] - logs[1]).mean()))) if logs.size else "-")
        rows.append(tuple(cells))
    head = ["Family", "Instances", *([] if paired.objective.counts_solved else [f"Default's {objective}", "Tuned"])]
    head += [] if paired.objective.quality else ["Default solves", "Tuned solves", "Speed-up where both solve"]
    return [tuple(head), *rows] if rows else []
