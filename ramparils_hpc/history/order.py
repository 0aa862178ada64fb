"""The order in which configurations are run on the instance-seed pairs."""

from collections.abc import Callable, Sequence

from ..records import InstanceSeed


class PairOrder:
    """One list for all searches of a tuning run, so that their incumbents have a prefix of it in common.

    Racing moves the most telling of the first pairs to the front. This is the only place where the list is permuted.
    """

    def __init__(self, pairs: Sequence[InstanceSeed], origins: Sequence[int] = ()) -> None:
        """`origins` restores an earlier order."""
        self.pairs = list(pairs)
        self.index: dict[tuple[str, int], int] = {pair: index for index, pair in enumerate(self.pairs)}
        self.origins: list[int] = []  # for each of the first pairs, its position in the scenario's list
        self.in_use: dict[int, int] = {}  # by search, the length of the prefix on which it compares configurations
        self.on_change: list[Callable[[], None]] = []
        self._permute(origins)

    @property
    def text(self) -> str:
        return " ".join(map(str, self.origins))

    def sort(self, end: int, key: Callable[[int], float]) -> None:
        """Sorts the pairs before `end` by `key` of their positions.

        The prefix that a search is using stays as it is.
        """
        fixed = max(self.in_use.values(), default=0)
        self._permute([*range(fixed), *sorted(range(fixed, end), key=key)])

    def _permute(self, positions: Sequence[int]) -> None:
        self.origins += range(len(self.origins), len(positions))
        self.origins[: len(positions)] = [self.origins[old] for old in positions]
        self.pairs[: len(positions)] = [self.pairs[old] for old in positions]
        self.index.update((self.pairs[index], index) for index in range(len(positions)))
        for notify in self.on_change:
            notify()
