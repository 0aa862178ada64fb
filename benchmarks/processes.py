"""Finds what a test or benchmark has started, however it detached, by a mark in its environment."""

from contextlib import suppress

import psutil


def marked(variable: str, value: str, word: str = "") -> list[psutil.Process]:
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(variable) == value and word in " ".join(process.cmdline()):
                found.append(process)
    return found
