"""The wrappers of AClib 2, which answer in JSON."""

import json
import re

from .base import Dialect, Fields
from .paramils import HINTS, PREFIX


def _fields(match: re.Match[bytes]) -> Fields:
    fields = json.loads(match[2].decode(errors="replace"))
    return Fields(fields.get("status", ""), fields.get("runtime", "nan"), fields.get("cost"))


DIALECT = Dialect(
    arguments=lambda call: ["--instance", call.instance, "--cutoff", call.cutoff, "--seed", call.seed, "--config"],
    result_form='Result of this algorithm run: {"status": ..., "cost": ..., "runtime": ...}',
    result_line=re.compile(PREFIX + rb"[ \t]*(\{.*)", re.IGNORECASE),
    hints=HINTS,
    fields=_fields,
)
