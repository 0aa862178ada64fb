"""A scenario's raw keys, and where each was written."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from ..errors import InputError

MAX_MEGABYTES = 16
MAX_DEPTH = 8
KeyPath = tuple[str | int, ...]


@dataclass
class Source:
    name: str
    data: dict[str, Any] = field(default_factory=dict)
    places: dict[KeyPath, str] = field(default_factory=dict)
    folder: Path = field(default_factory=Path.cwd)
    notes: list[str] = field(default_factory=list)  # remarks for the user
    classic: bool = False  # written for ParamILS or SMAC

    def place(self, *path: str | int) -> str:
        """Where the key stands, or else the nearest section around it."""
        while path and path not in self.places:
            path = path[:-1]
        return self.places.get(path, self.name)

    def set(self, assignments: Iterable[str]) -> Source:
        """Applies `--set KEY=VALUE`; a dot reaches into a section."""
        for assignment in assignments:
            place = f"--set {assignment}"
            dotted, equals, text = (part.strip() for part in assignment.partition("="))
            if not equals:
                raise InputError(place, "there is no value. Write --set KEY=VALUE.")
            self.put(tuple(dotted.split(".", 1 if dotted.startswith("initial_config.") else -1)), text, place)
        return self

    def put(self, path: tuple[str, ...], text: str, place: str) -> None:
        section = self.data
        for depth, name in enumerate(path[:-1], 1):
            if not isinstance(section.get(name), dict):
                section[name] = {}
                self.places[path[:depth]] = place
            section = section[name]
        nested = text[:1] + text[-1:] in ("[]", "{}") and not path[-1].endswith(("command", "format", "pattern"))
        section[path[-1]] = parse_yaml(f"value: {text}", place).data["value"] if nested else text
        self.places = {key: at for key, at in self.places.items() if key[: len(path)] != path} | {path: place}


def from_mapping(mapping: Mapping[str, object], name: str = "scenario") -> Source:
    def copy(value: object) -> object:
        if isinstance(value, Mapping):
            return {str(key): copy(item) for key, item in value.items()}
        if isinstance(value, Iterable) and not isinstance(value, str | bytes):
            return [copy(item) for item in value]
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    return Source(name, {key: copy(value) for key, value in mapping.items()})


def parse_yaml(text: str, name: str) -> Source:
    """Parses a scenario's YAML. Every scalar stays the text that was typed, so `off`, `1.10` and `010` survive."""
    source = Source(name, places={(): f"{name}:1"})
    text = text.replace("\N{NO-BREAK SPACE}", " ")  # as pasted from a web page
    try:
        _check_size(text, name)
        root = yaml.compose(text, Loader=yaml.CBaseLoader)
    except yaml.MarkedYAMLError as error:
        line = min(error.problem_mark.line + 1, text.rstrip().count("\n") + 1) if error.problem_mark else 1
        remedy = "Write `key: value`, indent with spaces, and quote a value that has : or # or starts with { or [."
        raise InputError(f"{name}:{line}", f"not valid YAML: {error.problem}. {remedy}") from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise InputError(f"{name}:{line}", "there is a control character. Remove it.") from None
    if not isinstance(root, yaml.MappingNode):
        raise InputError(f"{name}:1", "expected lines of the form `key: value`, with a space after the colon.")
    source.data = _plain(root, (), source)
    return source


def _check_size(text: str, name: str) -> None:
    """Refuses deep nesting, and aliases that would multiply the file, before any tree is built."""
    depth = aliases = 0
    for event in yaml.parse(text, Loader=yaml.CBaseLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        aliases += isinstance(event, yaml.AliasEvent)
        if depth > MAX_DEPTH or aliases > 20:
            line = event.start_mark.line + 1 if event.start_mark else 1
            raise InputError(f"{name}:{line}", f"over {MAX_DEPTH} levels of nesting or 20 aliases. Write values out.")


def _plain(node: yaml.Node, path: KeyPath, source: Source) -> Any:
    if len(path) > MAX_DEPTH:
        raise InputError(source.place(*path), "an alias refers to itself. Write its value out.")
    if isinstance(node, yaml.ScalarNode):
        return node.value
    items = enumerate(node.value) if isinstance(node, yaml.SequenceNode) else node.value
    result = {}
    for label, child in items:
        place = f"{source.name}:{(child if isinstance(label, int) else label).start_mark.line + 1}"
        name = label if isinstance(label, int) else label.value
        if isinstance(name, list):
            raise InputError(place, "a key must be a plain word. Quote a value that starts with { or [.")
        if name in result:
            raise InputError(place, f"'{name}' is already set at {source.place(*path, name)}. Remove one of the two.")
        source.places[(*path, name)] = place
        result[name] = _plain(child, (*path, name), source)
    return list(result.values()) if isinstance(node, yaml.SequenceNode) else result
