"""Automated algorithm configuration on a laptop or a Slurm cluster."""

from .errors import InputError, TuningError

# Imported on first use, since every worker and `--help` import this package too.
lazy from .analysis.frames import load
lazy from .api import ablate, specialize, tune
lazy from .session.result import Result

__all__ = ["InputError", "Result", "TuningError", "ablate", "load", "specialize", "tune"]
