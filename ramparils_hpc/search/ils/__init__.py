"""Iterated local search, as in ParamILS and RamParILS."""
