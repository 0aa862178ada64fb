"""Reading the text files that users write."""

from pathlib import Path

from .errors import InputError


def read_text(path: Path, place: object, max_megabytes: int) -> str:
    """The file's text with plain line ends. `place` is where the user named it."""
    try:
        with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
            text = file.read(max_megabytes * 2**20 + 1)
    except OSError as error:
        raise InputError(place, f"cannot read {path}: {error.strerror}. Check the path.") from None
    if len(text) > max_megabytes * 2**20:
        raise InputError(path, f"the file is over the limit of {max_megabytes} MB. Is it the right one?")
    try:
        text.replace("\0", "\udc00").encode()
    except UnicodeEncodeError as error:
        line = text.count("\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}", "this is not UTF-8 text. Save the file as UTF-8.") from None
    return text
