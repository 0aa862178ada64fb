"""A Bayesian linear model of each value's effect, and of the pairs of parameters that the data speak for."""
