"""The ways of calling a wrapper, by the value of `protocol`. To add one, write a file like these and list it here."""

from . import aclib, paramils, ramparils

DIALECTS = {"ramparils": ramparils.DIALECT, "paramils": paramils.DIALECT, "aclib": aclib.DIALECT}
