"""Progress on stderr: a live display on a terminal, plain lines in a log."""

import os
import sys
import time
from contextlib import suppress

lazy from rich.console import Console, RenderableType
lazy from rich.live import Live
lazy from rich.progress_bar import ProgressBar
lazy from rich.table import Table
lazy from rich.text import Text

from ..store.status import Snapshot
from . import wording

FIRST_LINE, SLOWEST_LINES = 5.0, 300.0


def panel(now: Snapshot) -> RenderableType:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    stage = "Evaluating" if now.study else "Final race" if now.stage == "confirm" else "Searching"
    table.add_row(stage if now.state == "running" else now.state.capitalize(), ProgressBar(1, now.budget_spent, 40))
    for label, text in wording.rows(now):
        table.add_row(label, Text(text))
    if now.message or now.study:
        table.add_row("", Text(now.message or now.study))
    return table


class Progress:
    def __init__(self, *, quiet: bool) -> None:
        self._quiet = quiet
        self._live: Live | None = None
        self._started = time.monotonic()
        self._next_line = self._started + FIRST_LINE

    @property
    def is_live(self) -> bool:
        return self._live is not None

    def print(self, text: str) -> None:
        try:
            if self._live:
                self._live.console.out(text, highlight=False)
            else:
                print(text, file=sys.stderr, flush=True)
        except OSError:
            self._terminal_closed()

    def update(self, now: Snapshot) -> None:
        if self._quiet:
            return
        if not self._live and sys.stderr.isatty():
            self._live = Live(console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False)
            self._live.start()
        if self._live:
            try:
                self._live.update(panel(now), refresh=True)
            except OSError:
                self._terminal_closed()
        elif (moment := time.monotonic()) >= self._next_line:
            self._next_line = moment + min(max(FIRST_LINE, (moment - self._started) / 5), SLOWEST_LINES)
            self.print(f"[{now.elapsed:8.2f}s] {wording.line(now)}")

    def close(self) -> None:
        if self._live:
            with suppress(OSError):
                self._live.stop()
            self._live = None

    def _terminal_closed(self) -> None:
        """Stops the display when the terminal is gone. The run goes on."""
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        self._quiet = True
        self.close()
