"""The wrappers of RamParILS."""

import re

from .base import Dialect, Fields


def _fields(match: re.Match[bytes]) -> Fields:
    return Fields(*[*match[1].decode(errors="replace").split(","), "", "", ""][:4])


DIALECT = Dialect(
    arguments=lambda call: [call.instance, call.cutoff],
    result_form="#%# RamParIls #%# <status>, <runtime>, <quality>",
    result_line=re.compile(rb"#%# RamParIls #%#(.*)", re.IGNORECASE),
    hints=(b"#%# ",),
    fields=_fields,
    passes_seed=False,
    has_columns=False,
)
