"""Turns a solver's stdout, as it arrives in pieces, into whole lines without terminal codes."""

import re

LONGEST_LINE = 2**16
_TERMINAL_CODE = re.compile(rb"\x1b(?:\[[0-?]*[ -/]*[@-~]|\([0-B])")


class Lines:
    """Splits output into lines. A carriage return ends a line too, since progress bars redraw with it."""

    def __init__(self) -> None:
        self._open = b""

    def feed(self, data: bytes) -> bytes:
        """Returns the lines that `data` completes. Of an overlong line that is still open, the end is kept."""
        if b"\r" in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        end = data.rfind(b"\n") + 1
        if not end:
            self._open = (self._open + data)[-LONGEST_LINE:]
            return b""
        lines, self._open = self._open + memoryview(data)[:end], data[end:]
        return _without_codes(lines)

    @property
    def unfinished(self) -> bytes:
        """The last line, if it has no line end."""
        return _without_codes(self._open)


def _without_codes(lines: bytes) -> bytes:
    return _TERMINAL_CODE.sub(b"", lines) if b"\x1b" in lines else lines


def holds(lines: bytes, word: bytes) -> bool:
    """`word in lines`. One byte is found many times faster than a word, so each odd one is looked for first."""
    return all(byte in lines for byte in word if not 97 <= byte <= 122) and word in lines
