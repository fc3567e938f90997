"""Slow, plain versions of the mathematics, on dense matrices, that share no code with probreg.

The mean is always ``y ~ x + z`` on `examples.simulated`, and variance parameters are
in the units and order that users see.
"""

import numpy as np
from scipy import stats


def columns(data):
    return np.column_stack([np.ones(len(data)), data["x"], data["z"]])


def noise_sd(kind, params, data, mean=None):
    x, err, first = data["x"].to_numpy(), data["err"].to_numpy(), [*params, None][0]
    return {
        "constant": lambda: np.full(len(x), first),
        "weighted": lambda: first / np.sqrt(data["w"].to_numpy()),
        "known": lambda: err,
        "fixed_power": lambda: first * x**0.5,
        "loglinear": lambda: np.exp(columns(data) @ params / 2),
        "group": lambda: np.array([params["abc".index(g)] for g in data["g"]]),
        "power": lambda: first * x ** params[1],
        "power_of_mean": lambda: first * np.abs(mean) ** params[1],
        "fixed_power_of_mean": lambda: first * np.abs(mean),
        "proportional": lambda: np.hypot(first, params[1] * x),
        "scatter": lambda: np.hypot(err, first),
    }[kind]()


def loglik(kind, coef, params, data):
    mean = columns(data) @ coef
    V = np.diag(noise_sd(kind, params, data, mean) ** 2)
    return stats.multivariate_normal(mean, V).logpdf(data["y"])


def gls(X, y, V):
    covariance = np.linalg.inv(X.T @ np.linalg.inv(V) @ X)
    return covariance @ X.T @ np.linalg.inv(V) @ y, covariance


def restricted_loglik(kind, params, data, mean=None):
    """The density of n - p error contrasts, with nlme's constant."""
    X, V = columns(data), np.diag(noise_sd(kind, params, data, mean) ** 2)
    K = np.linalg.svd(X)[0][:, X.shape[1] :]
    contrasts = stats.multivariate_normal(cov=K.T @ V @ K).logpdf(K.T @ data["y"])
    return contrasts - np.linalg.slogdet(X.T @ X)[1] / 2


def two_group_heights(data, log_a, log_b, restricted):
    """The likelihood of ``y ~ x`` on a grid of the log sds of groups a and b, in closed form."""
    gram, total = 0, len(data) * np.log(2 * np.pi)
    for (_, rows), log_sd in zip(data.groupby("g"), np.meshgrid(log_a, log_b), strict=True):
        A = np.column_stack([np.ones(len(rows)), rows["x"], rows["y"] - 1 - 2 * rows["x"]])
        gram = gram + np.exp(-2 * log_sd)[..., None, None] * (A.T @ A)
        total = total + 2 * len(rows) * log_sd
    det = np.linalg.det(gram[..., :2, :2])
    extra = np.log(det) - 2 * np.log(2 * np.pi) if restricted else 0
    return -(total + np.linalg.det(gram) / det + extra) / 2


def jacobian(function, at, step=1e-5):
    """Central differences; the last axis is the argument's."""
    at = np.asarray(at, dtype=float)
    steps = np.diag(step * np.maximum(np.abs(at), 0.1))
    slopes = [(np.asarray(function(at + h)) - function(at - h)) / (2 * h.sum()) for h in steps]
    return np.stack(slopes, axis=-1)


class KenwardRoger:
    """Kenward and Roger (1997), in their notation, without the second-derivative term."""

    def __init__(self, kind, params, data, mean=None):
        X, self.kind, self.params = columns(data), kind, params
        V = np.diag(noise_sd(kind, params, data, mean) ** 2)
        slopes = jacobian(lambda p: noise_sd(kind, p, data, mean) ** 2, params)
        dV, Vi = [np.diag(slope) for slope in slopes.T], np.linalg.inv(V)
        self.coef, self.Phi = gls(X, data["y"].to_numpy(), V)
        projector = Vi - Vi @ X @ self.Phi @ X.T @ Vi
        information = [[np.trace(projector @ a @ projector @ b) / 2 for a in dV] for b in dV]
        self.W = np.linalg.inv(information)
        self.P = [-X.T @ Vi @ a @ Vi @ X for a in dV]
        self.pairs = list(np.ndindex(self.W.shape))
        bias = sum(
            self.W[i, j]
            * (X.T @ Vi @ dV[i] @ Vi @ dV[j] @ Vi @ X - self.P[i] @ self.Phi @ self.P[j])
            for i, j in self.pairs
        )
        self.adjusted = self.Phi + 2 * self.Phi @ bias @ self.Phi

    def df(self, c, v0=0.0, v0_slopes=0.0):
        slopes = np.array([-c @ self.Phi @ P @ self.Phi @ c for P in self.P]) + v0_slopes
        return 2 * (c @ self.Phi @ c + v0) ** 2 / (slopes @ self.W @ slopes)

    def f_test(self, L, value):
        k, gap = len(L), L @ self.coef - value
        Theta = L.T @ np.linalg.inv(L @ self.Phi @ L.T) @ L
        T = [Theta @ self.Phi @ P @ self.Phi for P in self.P]
        A1 = sum(self.W[i, j] * np.trace(T[i]) * np.trace(T[j]) for i, j in self.pairs)
        A2 = sum(self.W[i, j] * np.trace(T[i] @ T[j]) for i, j in self.pairs)
        B, g = (A1 + 6 * A2) / (2 * k), ((k + 1) * A1 - (k + 4) * A2) / ((k + 2) * A2)
        c1, c2, c3 = (top / (3 * k + 2 * (1 - g)) for top in (g, k - g, k + 2 - g))
        E, V = 1 / (1 - A2 / k), 2 / k * (1 + c1 * B) / ((1 - c2 * B) ** 2 * (1 - c3 * B))
        m = 4 + (k + 2) / (k * V / (2 * E**2) - 1)
        return m / (E * (m - 2)) * gap @ np.linalg.solve(L @ self.adjusted @ L.T, gap) / k, m
