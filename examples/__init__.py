"""Runnable scenarios, which `ramparils-hpc example` writes out."""
