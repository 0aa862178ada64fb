"""Files of configurations that the user names."""

from collections.abc import Iterable
from pathlib import Path

from ..errors import InputError
from ..space.model import Config, Space
from ..textfile import read_text
from .problem import read_config
from .source import MAX_MEGABYTES, KeyPath, parse_yaml

MOST_CONFIGS = 100


def read_named(paths: Iterable[Path], space: Space, named_at: str) -> dict[str, Config]:
    """A file holds one configuration, which takes the file's name, or several under their own names."""
    configs: dict[str, Config] = {}
    for path in paths:
        source = parse_yaml(read_text(path, named_at, MAX_MEGABYTES), str(path))
        prefixes: list[KeyPath] = [()]
        if all(isinstance(values, dict) for values in source.data.values()):
            prefixes = [(name,) for name in source.data] or prefixes
        for prefix in prefixes:
            name, place = str(prefix[0] if prefix else path), source.place(*prefix)
            config = read_config(source.data[name] if prefix else source.data, space, source, prefix)
            if clause := space.forbids(config):
                raise InputError(place, f"the clause at {clause} forbids this configuration. Change it.")
            if configs.setdefault(name, config) != config:
                raise InputError(place, f"an earlier configuration is named {name} too. Rename one.")
            if len(configs) > MOST_CONFIGS:
                raise InputError(place, f"there are over {MOST_CONFIGS} configurations. Test fewer at a time.")
    return configs
