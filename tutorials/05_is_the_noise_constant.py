# %% [markdown]
# # 5. Is the noise constant?
#
# Least squares assumes that every row is equally noisy. Real data often fan out. Here we spot
# that, model it, and see what it changes.
#
# The data are Ernst Engel's, from 1857: the yearly income and food spending of 235 Belgian
# households, in francs.

# %%
import os
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import probreg as pr

HERE = Path(__file__).parent if "__file__" in globals() else Path.cwd()  # a notebook has no file
OUTPUT = Path(os.environ.get("PROBREG_TUTORIAL_OUTPUT", HERE / "output"))
OUTPUT.mkdir(parents=True, exist_ok=True)


def save(fig, name):
    fig.savefig(OUTPUT / name, dpi=110)
    print(f"Saved {OUTPUT / name}")


# %% [markdown]
# ## Look at the residuals
#
# Start with constant noise. If that is right, the residuals (top left) form an even band, the
# local average of their size (top right) is flat, and the Q-Q plot (bottom left) follows its
# line. Leverage (bottom right) is how hard a row pulls the fit towards itself. Beware of a row
# with both high leverage and a large residual.

# %%
data = pr.datasets.engel()
constant = pr.GaussianLinearModel("foodexp ~ income").fit(data)
save(constant.plot_diagnostics(), "05_diagnostics_constant.png")

thirds = pd.qcut(data["income"], 3, labels=["poorest", "middle", "richest"])
spread = constant.residuals.groupby(thirds, observed=True).std()
print("\nResidual sd in each third of the households, in francs:")
print(spread.round().astype(int).to_string(header=False))

# %% [markdown]
# Could chance do that? A small p-value says that constant noise would rarely look this uneven.
# `restricted_lr` assumes Gaussian noise, and heavy tails can fool it. `koenker` does not assume
# that, so read both.

# %%
tests = constant.test_constant_variance()
print(f"\nTests of constant variance:\n{tests}")

# %% [markdown]
# ## Model the noise
#
# Give each row its own sd, $s_i$. The log-likelihood of tutorial 4 becomes
#
# $$\ell = -\sum_i \left( \log s_i + \frac{r_i^2}{2 s_i^2} \right) - \frac{n}{2} \log 2\pi.$$
#
# A residual now counts in units of its row's sd, so noisy rows have less say in the line. The
# $\log s_i$ term stops the model from calling every row noisy.
#
# We cannot learn 235 separate sds from 235 rows. A **variance model** gives them all from a few
# parameters. `Power("income")` is $s_i = \sigma \cdot \text{income}_i^{\,k}$, with $k$ called
# `sd_power`. A power of 0 is constant noise, and 1 is a fixed percentage of income. The line and
# the noise each depend on the other, so probreg fits them together. Then look at the residuals
# again: they still fan out, but now the fitted noise should fan out with them.

# %%
growing = pr.GaussianLinearModel("foodexp ~ income", variance=pr.Power("income")).fit(data)
print(f"\n{growing.summary()}\n")
save(growing.plot_diagnostics(), "05_diagnostics_growing.png")

# %% [markdown]
# ## What changes
#
# First, the predictions. A 95% band should hold about 95% of the households at every income.
# An overall count can hide a band that is too wide at one end and too narrow at the other.

# %%
fits = {"constant": constant, "growing": growing}
coverage, width = pd.DataFrame(), pd.DataFrame()
for name, fit in fits.items():
    band = fit.predict(data)
    inside = data["foodexp"].between(band["lower"], band["upper"])
    coverage[name] = inside.groupby(thirds, observed=True).mean()
    width[name] = (band["upper"] - band["lower"]).groupby(thirds, observed=True).median()
print("\nThe 95% prediction band, in each third of the households:")
print(pd.concat({"% inside": 100 * coverage, "median width": width}, axis=1).round().astype(int))

# %% [markdown]
# Second, the line itself. Under constant noise, the richest household has as much say as any
# other, and it sits far out on a long lever. Leave it out, and see how far each slope moves.

# %%
others = data.drop(data["income"].idxmax())
print("\nThe slope, with and without the richest household:")
for name, variance in {"constant": pr.Constant(), "growing": pr.Power("income")}.items():
    without = pr.GaussianLinearModel("foodexp ~ income", variance).fit(others).coef["income"]
    print(f"  {name:8} {fits[name].coef['income']:.3f} and {without:.3f}")

# %% [markdown]
# ## The verdict
#
# `Power` was a guess. `compare_variances` tries the usual candidates and ranks them by AICc,
# which is $-2\ell$ plus a charge for each parameter. Lower is better, and `delta` is the
# distance from the lowest. On your own data, this one call is the place to start.

# %%
comparison = pr.compare_variances("foodexp ~ income", data)
print(f"\n{comparison}\n")

fig, axes = plt.subplots(1, 2, figsize=(9.5, 4), sharey=True, layout="constrained")
for ax, (name, fit) in zip(axes, fits.items(), strict=True):
    fit.plot(ax)
    ax.set_title(f"{name.capitalize()} noise: slope {fit.coef['income']:.3f}")
    ax.set(xlabel="income (francs a year)", ylabel="food spending (francs a year)")
    ax.label_outer()
axes[0].get_legend().set_loc("upper left")
axes[1].get_legend().remove()
save(fig, "engel.png")

# %% [markdown]
# When variance models tie, check that your answer does not depend on which you take.

# %%
slopes = np.array([comparison.fits[name].coef["income"] for name in comparison.ties])
print(
    f"\nOf each extra franc, the leading models put {slopes.min():.3f} to {slopes.max():.3f} on "
    f"food. Constant noise says {constant.coef['income']:.3f}."
)

# %% [markdown]
# One caution. If the mean really is a straight line, both fits estimate the same slope, and the
# right noise model does so more precisely. A large move can also mean that the line bends, as
# the two fits listen to different rows. So let it bend, and ask about the noise again.

# %%
bent = pr.compare_variances("foodexp ~ income + I(income**2)", data).table
gain = comparison.table["aicc"].min() - bent["aicc"].min()
print(f"Letting the line bend {'improves' if gain > 0 else 'worsens'} AICc by {abs(gain):.0f}.")
print(f"With the bend, constant noise is {bent.loc['constant', 'delta']:.0f} behind the leader.")

# %% [markdown]
# **Try it.** Fit `log(foodexp) ~ log(income)`. Taking logarithms is the old remedy for noise that
# is a percentage. Does it make the noise constant here?
#
# **Next:** the same uncertainty, as draws from a posterior.
