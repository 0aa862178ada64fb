"""Times, sizes and numbers as people write and read them."""

import re

_NUMBER = r"(?:\d+\.?\d*|\.\d+)"
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_PART = rf"({_NUMBER})\s*(d(?:ays?)?|h(?:ours?|rs?)?|m(?:inutes?|ins?)?|s(?:econds?|ecs?)?)\s*"


def seconds(value: object) -> float:
    """Seconds in `90`, `90m`, `1h30m`, or Slurm's `1-12:00:00`, `12:00:00` and `30:00`."""
    text = str(value).strip().lower()
    if re.fullmatch(rf"[-+]?{_NUMBER}(e[-+]?\d+)?", text):
        return float(text)
    if re.fullmatch(f"(?:{_PART})+", text):
        return sum(float(amount) * _SECONDS[unit[0]] for amount, unit in re.findall(_PART, text))
    clock = re.fullmatch(r"(\d+)-(\d+)(?::(\d+))?(?::(\d+))?", text) or re.fullmatch(r"()(?:(\d+):)?(\d+):(\d+)", text)
    if not clock:
        raise ValueError(f"'{value}' is not a time. Write seconds, or 90m, 4h or 1-12:00:00")
    return sum(float(part or 0) * unit for part, unit in zip(clock.groups(), _SECONDS.values(), strict=True))


def megabytes(value: object) -> float:
    """Megabytes in `500`, `500M` or `4G`; as in Slurm, a gigabyte has 1024 of them."""
    size = re.fullmatch(rf"({_NUMBER})\s*(?:([kmgt])i?b?)?", str(value).strip().lower())
    if not size:
        raise ValueError(f"'{value}' is not an amount of memory. Write megabytes, or 500M or 4G")
    return float(size[1]) * 1024.0 ** ("kmgt".index(size[2] or "m") - 1)


def plain(number: float) -> str:
    """The shortest exact spelling, with no `.0`: shell wrappers do integer arithmetic on cutoffs."""
    return repr(float(number)).removesuffix(".0")


def clock(duration: float) -> str:
    minutes, second = divmod(round(duration), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{second:02}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def significant(*numbers: float, digits: int = 3) -> list[str]:
    """In so many significant digits, or in as many more as it takes to tell unequal numbers apart."""
    for shown in range(digits, 13):
        texts = [f"{float(f'{number:.{shown}g}'):.12g}" for number in numbers]
        if len(set(texts)) == len(set(numbers)):
            break
    return texts


def scores(objective: str, *numbers: float, digits: int = 3) -> list[str]:
    """Scores under the objective of that name. Gaps are percentages."""
    if "gap" in objective:
        return [f"{text}%" for text in significant(*(100 * number for number in numbers), digits=min(digits, 4))]
    return significant(*numbers, digits=digits)


def heading(objective: str) -> str:
    """The objective's name as the label of a column or an axis."""
    return objective.replace("par", "PAR", 1) if objective.startswith("par") else objective.capitalize()


def factor(ratio: float) -> str:
    return f"{ratio:.2f}x" if 0.1 <= ratio < 100 else f"{significant(ratio, digits=2 + (ratio > 1))[0]}x"
