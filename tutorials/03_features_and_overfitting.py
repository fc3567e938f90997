# %% [markdown]
# # 3. Features and overfitting
#
# A linear model is linear in its coefficients. The features can be anything: with
# $1, x, x^2, \dots$ least squares fits a curve. More features never raise the RSS, so RSS cannot
# tell us when to stop. This tutorial finds something that can.

# %%
import os
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import probreg as pr

HERE = Path(__file__).parent if "__file__" in globals() else Path.cwd()  # a notebook has no file
OUTPUT = Path(os.environ.get("PROBREG_TUTORIAL_OUTPUT", HERE / "output"))
OUTPUT.mkdir(parents=True, exist_ok=True)
BLUE, ORANGE, GREY = "#003f6b", "#d55e00", "#777777"


def save(fig, name):
    fig.savefig(OUTPUT / name, dpi=110)
    print(f"Saved {OUTPUT / name}")


# %% [markdown]
# ## Polynomials on the spring
#
# In a formula, `weight + I(weight**2)` is a quadratic. `poly(weight, 2)` gives the same curve,
# from features that stay well behaved at high degrees.
#
# Degree 4 has five coefficients for five points, so it can pass through them all. probreg
# warns about that.

# %%
spring = pr.datasets.spring()
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always", pr.ProbregWarning)
    spring_fits = {
        f"degree {degree}": pr.GaussianLinearModel(f"length ~ poly(weight, {degree})").fit(spring)
        for degree in [1, 2, 3, 4]
    }
for warning in caught:
    print(f"Warning: {warning.message}\n")

loads = np.linspace(0.05, 2.2, 200)
fig, axes = plt.subplots(1, 4, figsize=(11, 3.2), sharey=True, layout="constrained")
for ax, (name, fit) in zip(axes, spring_fits.items(), strict=True):
    length = fit.predict({"weight": [1.5]})["mean"].item()
    print(f"{name}: RSS {fit.rss:.3f}, and {length:.1f} cm predicted at 1.5 kg")
    ax.plot(loads, fit.predict({"weight": loads})["mean"], color=BLUE)
    ax.plot(spring["weight"], spring["length"], "o", color="black")
    ax.set(xlabel="weight (kg)", title=f"{name}: RSS = {fit.rss:.2f}", ylim=(15, 115))
axes[0].set_ylabel("length (cm)")
save(fig, "03_spring.png")

# %% [markdown]
# The curves agree where there are points, and disagree in the gap. The extra bends follow the
# errors of these five measurements, which a sixth will not share. That is **overfitting**.
#
# One defence is to charge for each parameter. `compare` ranks fits by AICc, a measure of misfit
# plus such a charge; lower is better. The charge is steep when rows are few. Five rows can pay
# for a line and its noise, and no more.

# %%
spring_comparison = pr.compare(spring_fits)
print(f"\n{spring_comparison}")

# %% [markdown]
# ## Training, validation and test
#
# The more direct defence is to try the model on rows that it has not seen. That needs more
# data, so we simulate some: a wave, plus noise.
#
# We deal the rows into three sets. The **training** set fits the coefficients. The
# **validation** set chooses the degree. The **test** set is used once, at the end.

# %%
rng = np.random.default_rng(0)
NOISE_SD = 0.3


def simulate(n):
    x = rng.uniform(-1, 1, n)
    return pd.DataFrame({"x": x, "y": np.sin(3 * x) + rng.normal(0, NOISE_SD, n)})


data = simulate(60)
train, validation, test = pr.split(data, validation=0.25, test=0.25, seed=0)
print(f"\nSimulated rows: {len(train)} training, {len(validation)} validation, {len(test)} test")

# %% [markdown]
# The sets differ in size, so we use the root mean squared error (RMSE) in place of RSS. Even the
# true curve has an RMSE of about `NOISE_SD` on new rows. A small set can score lower, but only
# by luck.

# %%
degrees = range(1, 13)
models = {degree: pr.GaussianLinearModel(f"y ~ poly(x, {degree})") for degree in degrees}
fits = {degree: model.fit(train) for degree, model in models.items()}

errors = pd.DataFrame(index=pd.Index(degrees, name="degree"))
errors["training"] = [fit.score(train)["rmse"] for fit in fits.values()]
errors["validation"] = [fit.score(validation)["rmse"] for fit in fits.values()]
print(errors.round(3))

chosen = errors["validation"].idxmin()
test_rmse = fits[chosen].score(test)["rmse"]
print(f"Training error favours degree {errors['training'].idxmin()}; validation, degree {chosen}.")
print(f"On the test set, degree {chosen} has an RMSE of {test_rmse:.3f}.")

# %% [markdown]
# ## Why not choose on the test set?
#
# A score on a few rows is part merit and part luck. Pick the best of twelve scores and you pick
# good luck along with merit. The luck does not carry over to new rows.
#
# We can measure this, because simulated rows are free. Draw 1,000 test sets. On each, pick the
# degree that scores best and note its score. Then score that same fit on another test set, which
# had no say in the choice.

# %%
repeats, size = 1000, len(test)
fresh = simulate(repeats * size)
misses = np.array([fresh["y"] - fit.predict(fresh, noise=False)["mean"] for fit in fits.values()])
scores = np.sqrt(np.mean(misses.reshape(len(fits), repeats, size) ** 2, axis=2))  # degree by set

sets = np.arange(repeats)
winners = scores.argmin(axis=0)
claimed = scores[winners, sets].mean()
delivered = scores[winners, np.roll(sets, 1)].mean()
print(f"\nThe winner's average RMSE on the set that chose it: {claimed:.3f}")
print(f"The winner's average RMSE on another set:           {delivered:.3f}")
if claimed < delivered:
    print(f"Choosing on the test set understates the error by {1 - claimed / delivered:.0%}.")

# %% [markdown]
# The winner's validation score flatters for the same reason. That is why there is a third set.
#
# ## Cross-validation
#
# A small validation set is a noisy judge, and its rows are lost to training.
# **Cross-validation** deals the rows into folds, and predicts each fold from a fit to the
# others. So every row is scored once, by a fit that did not see it.
#
# The test set still stays out. One seed for all the degrees gives them the same folds.

# %%
working = pd.concat([train, validation])
errors["cross-validation"] = [
    pr.cross_validate(model, working, folds=10, seed=0)["rmse"] for model in models.values()
]
cross_validated = errors["cross-validation"].idxmin()
lowest = errors["cross-validation"].min()
print(f"\nCross-validation favours degree {cross_validated}, with an RMSE of {lowest:.3f}.")

fig, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
for name, style, colour in zip(errors, ["o-", "s--", "^-."], [GREY, ORANGE, BLUE], strict=True):
    left.plot(errors[name], style, color=colour, markersize=5, label=name)
left.axhline(NOISE_SD, color="black", linestyle=":", linewidth=1, label="noise sd")
left.set(xlabel="degree", ylabel="RMSE", xticks=degrees, ylim=(0, 0.8), title="Error by degree")
left.legend()

x = np.linspace(-1, 1, 300)
right.plot(train["x"], train["y"], "o", color="black", markersize=4, label="training rows")
right.plot(x, np.sin(3 * x), ":", color="black", label="true curve")
for degree, style, colour in [(chosen, "-", BLUE), (max(degrees), "--", ORANGE)]:
    mean = fits[degree].predict({"x": x})["mean"]
    right.plot(x, mean, style, color=colour, label=f"degree {degree}")
right.set(xlabel="x", ylabel="y", ylim=(-2, 2), title="Fits to the simulated data")
right.legend(loc="upper left")
save(fig, "03_validation.png")

# %% [markdown]
# With very few rows, make each row its own fold. This is **leave-one-out**, and it works even on
# the spring.

# %%
print()
left_out = {}
for degree in [1, 2]:
    model = pr.GaussianLinearModel(f"length ~ poly(weight, {degree})")
    left_out[degree] = pr.cross_validate(model, spring, folds="loo")["rmse"]
    print(f"Spring, degree {degree}: leave-one-out RMSE {left_out[degree]:.2f} cm")
print(f"Degree {min(left_out, key=left_out.get)} predicts the missing point better.")

# %% [markdown]
# **Try it.** Simulate 600 rows in place of 60. Does degree 12 still do harm?
#
# **Next:** why we square the residuals at all.
