"""Configurations as vectors of levels, and what is believed of each parameter's effect before any run."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...space.model import Config, Space
from ...space.parameter import Parameter, number

Floats = NDArray[np.floating[Any]]
Levels = NDArray[np.integer[Any]]

MAX_BASIS, PAIR_BASIS, SMOOTH_PAIR_BASIS = 32, 7, 2
SMOOTHNESS, ROUGH_SHARE = 0.35, 0.08


class Encoding:
    """Parameter p has the levels 0 to L - 1, and L when inactive. Parents come before their children."""

    def __init__(self, space: Space, start: Config) -> None:
        self.space = space
        self.names = [name for name in space.parameters if name not in space.conditions] + list(space.conditions)
        self.parameters = [space.parameters[name] for name in self.names]
        self.values = [parameter.levels for parameter in self.parameters]
        self.sizes = np.array([len(values) for values in self.values])
        self.offsets = np.concatenate([[0], np.cumsum(self.sizes + 1)])
        self._level_of = [{value: level for level, value in enumerate([*values, None])} for values in self.values]
        kernels = [_kernel(parameter) for parameter in self.parameters]
        self.bases = [_basis(kernel) for kernel in kernels]
        self.pair_bases = [_leading(basis) for basis in self.bases]
        # How far each level is from the start. Defaults are mostly well chosen, and the model learns how well.
        starts = self.levels(start.values)
        self.departure = np.concatenate([[*(1 - kernel[at]), 0] for kernel, at in zip(kernels, starts, strict=True)])
        position = {name: p for p, name in enumerate(self.names)}
        self.gates: dict[int, list[tuple[int, NDArray[np.bool_]]]] = {}
        for child, tests in space.conditions.items():
            # For each test on a single parent, the levels that pass it. A test on several is taken to pass.
            self.gates[position[child]] = [
                (position[name], np.array([*(test({name: value}) for value in self.values[position[name]]), False]))
                for test in tests
                for name in test.names
                if len(test.names) == 1
            ]

    def levels(self, values: dict[str, str]) -> Levels:
        found = list(map(dict.get, self._level_of, map(values.get, self.names), strict=True))
        if None in found:
            found = [
                self.parameters[p].nearest_level(values[self.names[p]]) if at is None else at
                for p, at in enumerate(found)
            ]
        return np.array(found, dtype=np.int32)


def _kernel(parameter: Parameter) -> Floats:
    """How alike two levels are expected to do. In an ordered domain, close values do alike."""
    size = len(parameter.levels)
    numbers = [number(value) for value in parameter.levels]
    if size < 3 or not (parameter.ordered or not any(map(math.isnan, numbers))):
        return np.eye(size)
    ranks = np.arange(size) if parameter.ordered else np.argsort(np.argsort(numbers))
    distance = np.abs(ranks[:, None] - ranks) / max(size - 1, 4)
    # Numbers are often codes for unrelated modes, so each also gets a part of its own.
    rough = np.exp(-distance * 12) if parameter.span else np.eye(size)
    return np.asarray((1 - ROUGH_SHARE) * np.exp(-0.5 * (distance / SMOOTHNESS) ** 2) + ROUGH_SHARE * rough)


def _basis(kernel: Floats) -> Floats:
    """Features whose unit-normal weights give that kernel, less its mean, strongest first. Inactive is all zero."""
    centred = kernel - kernel.mean(0) - kernel.mean(1)[:, None] + kernel.mean()
    strengths, directions = np.linalg.eigh(centred)
    keep = np.flatnonzero(strengths > max(1e-6, 0.012 * strengths.max()))[::-1][:MAX_BASIS]
    features = directions[:, keep] * np.sqrt(strengths[keep])
    return np.vstack([features, np.zeros(features.shape[1])]).astype(np.float32)


def _leading(basis: Floats) -> Floats:
    """The features that take part in pairs. Of an ordered domain, these are its trend and its bend."""
    strengths = (basis**2).sum(0)
    smooth = len(strengths) > 2 and strengths[2] < 0.5 * strengths[0]
    return basis[:, : SMOOTH_PAIR_BASIS if smooth else PAIR_BASIS]
