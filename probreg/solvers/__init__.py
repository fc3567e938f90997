"""Least squares, Newton's method, gradient descent, and the likelihoods that they climb."""
