"""Reads configs.csv after pandas or a spreadsheet has saved it, with `3` as `3.0`, `0.80` as `0.8` and `on` as `On`."""

from itertools import islice, product
from sys import intern

from ..space.model import Config, Space
from ..space.parameter import Parameter, number

_TAKEN_FOR_MISSING = frozenset(
    ["na", "n/a", "nan", "none", "null", "<na>"]
)  # by pandas, which then saves an empty cell
MAX_GUESSES = 4096


def originals(parameter: Parameter, cell: str) -> list[str]:
    """The values of the parameter that the cell may have held, the likeliest first."""
    if parameter.span:
        return [value] if (value := parameter.span.read(cell)) else []
    alike = (value for value in parameter.values if value.lower() == cell.lower() or number(value) == number(cell))
    missing = (value for value in parameter.values if not cell and value.lower() in _TAKEN_FOR_MISSING)
    return sorted([*alike, *missing], key=lambda value: value != cell)


def stored_config(row: list[str], space: Space) -> Config | None:
    """The configuration of a row. Its id is a hash of its values, which tells the right reading from a wrong one.

    None if no reading has that id, since a value was really changed.
    """
    config_id, *cells = row
    config = space.config({name: intern(cell) for name, cell in zip(space.parameters, cells, strict=True) if cell})
    if config.id == config_id:
        return config
    choices = {name: originals(p, cell) for (name, p), cell in zip(space.parameters.items(), cells, strict=True)}
    choices = {name: values for name, values in choices.items() if values}
    for values in islice(product(*choices.values()), MAX_GUESSES):
        if (config := space.config(dict(zip(choices, values, strict=True)))).id == config_id:
            return config
    return None
