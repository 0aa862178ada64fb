"""The order in which configurations are run on the instance-seed pairs."""

from collections.abc import Sequence

from ..records import InstanceSeed


class PairOrder:
    """One list for all searches of a tuning run, so that their incumbents have a prefix of it in common."""

    def __init__(self, pairs: Sequence[InstanceSeed]) -> None:
        self.pairs = list(pairs)
        self.index: dict[tuple[str, int], int] = {pair: index for index, pair in enumerate(self.pairs)}
