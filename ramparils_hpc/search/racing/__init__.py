"""Racing: a surrogate proposes challengers, and matched runs decide whether one replaces the incumbent."""
