"""The two append-only files through which a driver and one worker talk. Each has one writer, and one message a line."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from .messages import Message, from_json, to_json

BEAT = 5.0
UNUSED = b"\n"  # what a worker's file starts with, since a reader needs a known byte
TIME_IS_UP = "its time is up"
_encode = json.JSONEncoder(separators=(",", ":")).encode


def encode(messages: Iterable[Message]) -> bytes:
    return "".join([_encode(to_json(message)) + "\n" for message in messages]).encode()


def append(descriptor: int, data: bytes, *, sync: bool) -> None:
    """Other NFS clients see a write only after `sync`."""
    while data:
        data = data[os.write(descriptor, data) :]
    if sync:
        os.fdatasync(descriptor)


class Reader:
    def __init__(self, path: Path, offset: int = 0, *, replaceable: bool = False) -> None:
        self.path = os.fspath(path)
        self.offset = offset
        self._replaceable = replaceable
        self._head = b""

    def read(self) -> list[tuple[Any, int]]:
        """New whole messages, each with the offset of its end."""
        # Opening again makes NFS revalidate, and reading a byte that is already known refreshes a cached size.
        with open(self.path, "rb", buffering=0) as file:
            if self._replaceable:
                head = file.read(32)
                if head != self._head:
                    self._head, self.offset = head, 0
            known = min(self.offset, 1)
            file.seek(self.offset - known)
            file.read(known)
            data = file.readall()
        # NFS can show a hole where a write has not arrived yet.
        *lines, _torn = data.partition(b"\0")[0].split(b"\n")
        messages = []
        for line in lines:
            self.offset += len(line) + 1
            with suppress(ValueError):  # the half line of a worker that was killed, which its guardian has closed
                messages.append((from_json(json.loads(line)), self.offset))
        return messages
