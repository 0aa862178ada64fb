"""The wrappers of ParamILS, SMAC and GPS."""

import re

from .base import Dialect, Fields

PREFIX = rb"Result (?:for|of) (ParamILS|SMAC|HAL|GPS|this wrapper|(?:this )?algorithm run):"
HINTS = b"esult ", b"ESULT "


def _fields(match: re.Match[bytes]) -> Fields:
    cells = match[2].decode(errors="replace").split(",")
    if match[1].lower() == b"gps":
        return Fields(*[*cells, "", ""][:3])
    status, runtime, _runlength, quality, _seed = cells[
        :5
    ]  # with a field left out, the seed would pass for the quality
    return Fields(status, runtime, quality)


DIALECT = Dialect(
    arguments=lambda call: [call.instance, call.info or "0", call.cutoff, call.cutoff_length, call.seed],
    result_form="Result for ParamILS: <status>, <runtime>, <runlength>, <quality>, <seed>",
    result_line=re.compile(PREFIX + rb"(?![ \t]*\{)(.*)", re.IGNORECASE),
    hints=HINTS,
    fields=_fields,
)
