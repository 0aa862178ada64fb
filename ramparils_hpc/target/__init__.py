"""The target algorithm: how a solver or its wrapper is called, what its output means, and which files it has."""
