"""What a search asks of the driver."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from ..history.comparison import Comparison
from ..records import RunKey
from ..request import Request
from ..space.model import Config


class Want(NamedTuple):
    """The runs that are wanted now. The driver starts those that are missing, and cancels any other.

    `runs` is lazy and most urgent first. It lists runs in progress too, so one that was lost simply stays wanted. The
    driver reads only as many as the workers can take, so `keeps` says whether a run in progress is wanted further down.
    `spare` runs are for slots that would otherwise idle.
    """

    runs: Iterable[Request] = ()
    keeps: Callable[[RunKey], bool] = lambda _: False
    spare: Iterable[Request] = ()

    def led_by(self, first: Request | None) -> Want:
        """The same, with one more run as the most urgent."""
        if first is None:
            return self
        return self._replace(runs=chain([first], (run for run in self.runs if run.key != first.key)))


# The search goes on only once every doubt about the results so far is settled. If some are voided, it is restarted.
SETTLE = Want(keeps=lambda _: False)
# The search has committed a state with another list of pairs, and is to be restarted from it.
RESTART = Want(keeps=lambda _: False)

type Step[T] = Generator[Want, None, T]  # a piece of a search: it yields what it wants until it can return its result


class Need(NamedTuple):
    """A configuration's first n runs, for as long as its score can stay within `limit`."""

    config: Config
    n: int
    limit: float = math.inf


def requests(results: Comparison, needs: Iterable[Need], purpose: str, *, pruning: bool) -> Iterator[Request]:
    """The missing runs of each need.

    Under `pruning`, each is capped where it alone would put the score over the limit.
    """
    timed = pruning and not results.objective.quality
    for config, n, limit in needs:
        summed = timed and not results.objective.median and limit < math.inf
        # A hair over the limit, so that the stopped run's bound does prove the loss.
        slack = (limit - results.bound(config.id, n)) * n * 1.001 + 1e-5 if summed else math.inf
        bounds = results[config.id].bounds
        for index in results.missing(config.id, n):
            yield request(results, config, index, slack + bounds.get(index, 0.0) if timed else None, purpose)


def request(results: Comparison, config: Config, index: int, cap: float | None, purpose: str) -> Request:
    if cap is not None and cap >= results.cutoff:
        cap = math.inf  # a timeout is worth more than a bound: it is finished
    return Request(RunKey(config.id, *results.pairs[index], results.cutoff), config, cap, purpose)


def finish(results: Comparison, configs: list[Config], purpose: str) -> Step[None]:
    """Runs each configuration on every pair, uncapped."""
    n = len(results.pairs)
    while needs := {config.id: Need(config, n) for config in configs if results.finished(config.id) < n}:
        yield Want(requests(results, needs.values(), purpose, pruning=False), covers(results, needs))
    yield SETTLE


def covers(results: Comparison, needs: dict[str, Need]) -> Callable[[RunKey], bool]:
    """A `Want.keeps` for these needs."""

    def keeps(key: RunKey) -> bool:
        need = needs.get(key.config_id)
        return need is not None and key.cutoff == results.cutoff and results.index.get(key[1:3], need.n) < need.n

    return keeps


def until(stop: Callable[[], bool], step: Step[None]) -> Step[bool]:
    """Runs the step until `stop` holds. Returns whether it came to its own end. It sees the latest results first."""
    for want in step:
        if stop():
            return False
        yield want
    return True
