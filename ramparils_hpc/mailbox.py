"""The two append-only files through which a driver and one worker talk. Each has one writer.

A message is a JSON list on one line. To the worker:

    ["driver", token, target, orphan_exit]   the first line; a new driver replaces the whole file
    ["run", key, cap, purpose, alone, info, changes]   changes to the previous run's parameters, null for inactive
    ["control", key, patience, info, parameters]   a control run, which goes ahead of those that wait
    ["cancel", key]   ["recall", key] (only if it has not started)   ["beat", poll interval]   ["quit"]

To the driver:

    ["hello", token, node, keys of the runs in progress]
    ["solver", digests by file]   after "hello", and whenever one of the solver's files has changed
    ["done", run, cause of a crash]   ["returned", key, purpose] (to be run again)   ["progress", key, lower bound]
    ["crowded", run]   it was killed, perhaps for the memory that its neighbours took; to be run again alone
    ["beat"]   ["closing"] (takes no more runs)   ["bye", reason]   ["died", cause]
"""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

Message = list[Any]
BEAT = 5.0
UNUSED = b"\n"  # what a worker's file starts with, since a reader needs a known byte
TIME_IS_UP = "its time is up"
_encode = json.JSONEncoder(separators=(",", ":")).encode


def encode(messages: Iterable[Message]) -> bytes:
    return "".join([_encode(message) + "\n" for message in messages]).encode()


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

    def read(self) -> list[tuple[Message, int]]:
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
                messages.append((json.loads(line), self.offset))
        return messages
