"""Automated algorithm configuration on a laptop or a Slurm cluster."""

from importlib import import_module
from typing import TYPE_CHECKING

from .errors import InputError, TuningError

if TYPE_CHECKING:
    from .analysis.frames import load
    from .api import ablate, specialize, tune
    from .session.result import Result

__all__ = ["InputError", "Result", "TuningError", "ablate", "load", "specialize", "tune"]

# Imported on first use, since every worker and `--help` import this package too.
_HOMES = {"load": ".analysis.frames", "Result": ".session.result"} | dict.fromkeys(
    ["ablate", "specialize", "tune"], ".api"
)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
