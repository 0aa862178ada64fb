"""Instance lists, and the order in which configurations meet them."""

from pathlib import Path
from random import Random

from ..errors import InputError
from ..records import Task
from ..textfile import read_text
from .schema import Scenario

MAX_MEGABYTES = 256
# ParamILS's limit on the runs of one configuration, for solvers that take a seed.
SEEDED_RUNS = 2000


def read_instances(path: Path, place: str) -> list[str]:
    lines = (line.strip() for line in read_text(path, place, MAX_MEGABYTES).split("\n"))
    names = [line for line in lines if line and not line.startswith("#")]
    if not names:
        raise InputError(f"{path}:1", "no instance is listed. Write one per line.")
    return names


def training_tasks(scenario: Scenario, instances: list[str]) -> list[Task]:
    """The runs that score a configuration, in order. A fidelity of n means the first n."""
    names = list(instances)
    if scenario.instance_shuffle:
        seed = scenario.num_run if scenario.instance_shuffle_seed is None else scenario.instance_shuffle_seed
        Random(seed).shuffle(names)
    if scenario.deterministic:
        return [Task(name) for name in names[: scenario.max_fidelity]]
    grows = scenario.approach not in ("basic", "random")
    total = scenario.max_fidelity or max(len(names), SEEDED_RUNS * grows)
    seeds = Random(f"seeds/{scenario.num_run}").sample(range(1, 2**31 - 1), total)
    return [Task(names[index % len(names)], seed) for index, seed in enumerate(seeds)]
