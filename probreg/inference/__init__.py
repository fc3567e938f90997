"""Intervals, prediction, tests, the posterior and inverse prediction."""
