"""What a search asks of the driver."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import NamedTuple, TypeVar

from ..records import RunKey
from ..space.model import Config
from .table import Table


class Request(NamedTuple):
    """A run may be stopped once its runtime is past `cap`. With None, its progress is of no interest either."""

    key: RunKey
    config: Config
    cap: float | None
    purpose: str


class Want(NamedTuple):
    """`runs` is lazy, most urgent first, and lists runs in progress too: one that was lost simply stays wanted.

    A run in progress further down the list goes on if `keeps` says so. `spare` runs are for slots that would idle.
    """

    runs: Iterable[Request] = ()
    keeps: Callable[[RunKey], bool] = lambda _: False
    spare: Iterable[Request] = ()


# The search goes on only once every doubt about the results so far is settled. If some are voided, it is restarted.
SETTLE = Want(keeps=lambda _: False)
# The search has committed a state with another list of tasks, and is to be restarted from it.
RESTART = Want(keeps=lambda _: False)

T = TypeVar("T")
Step = Generator[Want, None, T]


class Need(NamedTuple):
    """A configuration's first n runs, for as long as its score can stay within `limit`."""

    config: Config
    n: int
    limit: float = math.inf


def requests(table: Table, needs: Iterable[Need], purpose: str, *, pruning: bool) -> Iterator[Request]:
    timed = pruning and not table.objective.quality
    for config, n, limit in needs:
        summed = timed and not table.objective.median and limit < math.inf
        # A hair over the limit, so that the stopped run's bound does prove the loss.
        slack = (limit - table.bound(config.id, n)) * n * 1.001 + 1e-5 if summed else math.inf
        bounds = table[config.id].bounds
        for index in table.missing(config.id, n):
            yield request(table, config, index, slack + bounds.get(index, 0.0) if timed else None, purpose)


def request(table: Table, config: Config, index: int, cap: float | None, purpose: str) -> Request:
    if cap is not None and cap >= table.cutoff:
        cap = math.inf  # a timeout is worth more than a bound: it is finished
    return Request(RunKey(config.id, *table.tasks[index], table.cutoff), config, cap, purpose)


def finish(table: Table, configs: list[Config], purpose: str) -> Step[None]:
    """All of the table's runs for each configuration, uncapped."""
    n = len(table.tasks)
    while needs := {config.id: Need(config, n) for config in configs if table.finished(config.id) < n}:
        yield Want(requests(table, needs.values(), purpose, pruning=False), covers(table, needs))
    yield SETTLE


def covers(table: Table, needs: dict[str, Need]) -> Callable[[RunKey], bool]:
    def keeps(key: RunKey) -> bool:
        need = needs.get(key.config_id)
        return need is not None and key.cutoff == table.cutoff and table.index.get(key[1:3], need.n) < need.n

    return keeps
