"""`approach: racing`: a model proposes, a matched race decides."""
