"""Parameters that the wrapper's `runhash` shows to be dead."""

from collections import Counter
from collections.abc import Mapping

from ..space.model import Config

FEWEST_COMPARISONS = 3


def dead_parameters(hashes: Mapping[str, Mapping[tuple[str, int], str]], configs: Mapping[str, Config]) -> list[str]:
    """The parameters that never changed what the solver did, among configurations that differ in nothing else."""
    same: Counter[str] = Counter()
    alive: set[str] = set()
    others: dict[tuple[str, int], dict[tuple[str, int], str]] = {}
    for config_id, config in configs.items():
        # A sum of hashes names "all but this pair" at no cost. Of text, since sums of tuples' hashes collide.
        total = sum(hash("=".join(pair)) for pair in config.active.items())
        for pair in (pair for pair in config.active.items() if pair[0] not in alive):
            seen = others.setdefault((pair[0], total - hash("=".join(pair))), {})
            for task, runhash in hashes[config_id].items():
                if task not in seen:
                    seen[task] = runhash
                elif seen[task] == runhash:
                    same[pair[0]] += 1
                else:
                    alive.add(pair[0])
    return sorted(name for name, times in same.items() if times >= FEWEST_COMPARISONS and name not in alive)
