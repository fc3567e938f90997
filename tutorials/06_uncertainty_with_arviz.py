# %% [markdown]
# # 6. Uncertainty with ArviZ
#
# The likelihood has a peak, and also a width. Multiply it by a **prior** and scale it to have
# total 1, and it becomes a distribution over the parameters: the **posterior**. Draws from it are
# a set of plausible models. probreg makes the draws, and ArviZ summarises and plots them.
#
# For the models here, probreg's prior is flat in the coefficients and in the parameters of the
# log variance. There is nothing to set.
#
# ArviZ changed its plotting functions between versions 0.23 and 1. This tutorial shows both.

# %%
import os
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import xarray as xr

import probreg as pr

with warnings.catch_warnings():
    warnings.simplefilter("ignore", FutureWarning)  # 0.23 announces its successor
    import arviz as az

# ArviZ makes some calls that pandas and xarray have deprecated. They do not affect the results.
warnings.filterwarnings("ignore", category=FutureWarning, module="arviz")
warnings.filterwarnings("ignore", category=DeprecationWarning, module="arviz")
OLD_ARVIZ = az.__version__.startswith("0.")

HERE = Path(__file__).parent if "__file__" in globals() else Path.cwd()  # a notebook has no file
OUTPUT = Path(os.environ.get("PROBREG_TUTORIAL_OUTPUT", HERE / "output"))
OUTPUT.mkdir(parents=True, exist_ok=True)
BLUE = "#003f6b"


def save(fig, name):
    fig.savefig(OUTPUT / name, dpi=110)
    print(f"Saved {OUTPUT / name}")


# %% [markdown]
# ## A summary
#
# We return to the two fits of Engel's data. `lower` and `upper` cut off 2.5% of the draws at
# each end. The last three columns check the sampler, which makes 4,000 draws in four chains.
# `r_hat` should be at most 1.01, meaning that the chains agree. The effective sample sizes
# (`ess`) say how many independent draws they are worth, and should be 400 or more.

# %%
data = pr.datasets.engel()
fits = {
    "constant": pr.GaussianLinearModel("foodexp ~ income").fit(data),
    "growing": pr.GaussianLinearModel("foodexp ~ income", pr.Power("income")).fit(data),
}
summaries = {name: fit.posterior_summary(seed=0) for name, fit in fits.items()}
print(f"The posterior under growing noise, by ArviZ {az.__version__}:")
print(summaries["growing"].round(3).to_string())

# %% [markdown]
# ## Posterior and confidence intervals
#
# They make different claims. A 95% confidence interval comes from a recipe that catches the
# true value in 95% of repeated experiments. A 95% posterior interval holds the value with
# probability 95%, given these data, the model and the prior.
#
# With constant noise and this prior, the two are the same numbers, apart from the randomness of
# the draws. With modelled noise they need not be the same, but with many rows they are close.

# %%
print("\nThe slope's 95% interval:")
for name, fit in fits.items():
    confidence = fit.coef_table().loc["income", ["lower", "upper"]].to_numpy()
    posterior = summaries[name].loc["coef[income]", ["lower", "upper"]].to_numpy()
    print(f"  {name:8} confidence {confidence.round(3)}, posterior {posterior.round(3)}")

# %% [markdown]
# ## The draws themselves
#
# `to_arviz` returns them in the container that your ArviZ takes. Inside are xarray arrays, which
# are NumPy arrays with named axes. We pick out each model's slope for a **forest plot**. The thin
# line is a 95% interval, and the thick one holds half of the draws.

# %%
draws = {name: fit.to_arviz(seed=0) for name, fit in fits.items()}

slopes = xr.Dataset({name: draws[name].posterior["coef"].sel(term="income") for name in draws})
if OLD_ARVIZ:
    az.plot_forest(slopes, combined=True, hdi_prob=0.95, colors=BLUE, textsize=10)
else:
    az.plot_forest(
        xr.DataTree.from_dict({"posterior": slopes}), combined=True, ci_probs=(0.5, 0.95)
    )
fig = plt.gcf()
fig.set(size_inches=(7, 2.4), layout_engine="constrained")
fig.axes[-1].set(xlabel="slope (francs on food for each extra franc)", title="")
bottom, top = fig.axes[-1].get_ylim()
fig.axes[-1].set_ylim(bottom - (top - bottom) / 4, top + (top - bottom) / 4)
print()
save(fig, "06_forest.png")

# %% [markdown]
# Draws make new questions easy. Work out any quantity for each draw, and you have its posterior.
# Engel's law says that richer households spend a smaller *share* of their income on food. By how
# much does that share fall between incomes of 500 and 2,000 francs?

# %%
coef = draws["growing"].posterior["coef"]
intercept, slope = (coef.sel(term=term).to_numpy().ravel() for term in ["Intercept", "income"])
fall = 100 * ((intercept + slope * 500) / 500 - (intercept + slope * 2000) / 2000)
low, middle, high = np.quantile(fall, [0.025, 0.5, 0.975])
print(f"\nFood's share falls by {middle:.1f} percentage points ({low:.1f} to {high:.1f}).\n")

# %% [markdown]
# ## Predictive checks
#
# All of that takes the model on trust. To test it, let each draw simulate a whole data set, and
# see whether the real one stands out. `to_arviz` has already done the simulating. Here is the
# distribution of food spending in the real data, and in 50 sets from the constant model.

# %%
if OLD_ARVIZ:
    az.plot_ppc(draws["constant"], num_pp_samples=50, random_seed=0, mean=False, textsize=10)
else:
    az.plot_ppc_dist(
        draws["constant"], num_samples=50, kind="kde", visuals={"observed_dist": {"width": 2.5}}
    )
fig = plt.gcf()
fig.set(size_inches=(7, 4), layout_engine="constrained")
fig.axes[0].set(xlabel="food spending (francs a year)", ylabel="density")
fig.axes[0].set_title("The real data (black) and simulations with constant noise")
save(fig, "06_predictive_density.png")

# %% [markdown]
# That view pools rich and poor, so it is a blunt test. A sharper one measures the very thing we
# doubt. For each data set, fit a line, and divide the residual sd of the richest third of the
# households by that of the poorest third.

# %%
income = data["income"].to_numpy()
X = np.column_stack([np.ones(len(income)), income])
poor, rich = income <= np.quantile(income, 1 / 3), income > np.quantile(income, 2 / 3)


def fanning(y):
    """Measure one data set, or several with a column each."""
    residuals = y - X @ np.linalg.lstsq(X, y)[0]
    return residuals[rich].std(axis=0) / residuals[poor].std(axis=0)


observed = fanning(data["foodexp"].to_numpy())
print(f"\nIn the real data, the richest third scatter {observed:.1f} times as much as the poorest.")

fig, axes = plt.subplots(1, 2, figsize=(9, 3.4), sharey=True, layout="constrained")
as_extreme = {}
for ax, name in zip(axes, draws, strict=True):
    simulated = draws[name].posterior_predictive["foodexp"].to_numpy().reshape(-1, len(data))
    ratios = fanning(simulated.T)
    as_extreme[name] = np.mean(ratios >= observed)
    outcome = "passes" if 0.025 < as_extreme[name] < 0.975 else "fails"
    print(f"  {name}: {as_extreme[name]:.0%} of simulations fan out as much, so it {outcome}.")
    ax.hist(ratios, bins=np.linspace(0, 6, 61), color="#6baed6", label="simulated")
    ax.axvline(observed, color="black", linestyle="--", label="real")
    ax.set(xlabel="residual sd, richest third / poorest third", title=f"{name.capitalize()} noise")
axes[0].set_ylabel("simulated data sets")
axes[0].legend()
save(fig, "06_predictive_check.png")

# %% [markdown]
# ## Leave-one-out comparison
#
# Tutorial 3 left rows out and refitted. `az.loo` estimates the result without refitting, by
# reweighting the draws. Its score, **elpd**, adds up the log density that each row gets when it
# is left out. Higher is better.
#
# The shortcut fails for a row that sways the fit too much. ArviZ warns when a row's "Pareto k"
# is above 0.7.

# %%
with warnings.catch_warnings(record=True) as caught:
    warnings.filterwarnings("always", message="Estimated shape parameter")
    loos = {name: az.loo(draws[name], pointwise=True) for name in draws}
for warning in caught:
    print(f"\nWarning: {warning.message}")

for name, loo in loos.items():
    doubtful = income[loo.pareto_k.to_numpy() > 0.7]
    print(f"  {name}: incomes with k above 0.7: {doubtful.round().tolist() or 'none'}")
print(f"  The highest income in the data is {income.max():.0f}.")

# %% [markdown]
# `az.compare` ranks the models. Judge `elpd_diff` against its standard error, `dse`. Its sign
# differs between ArviZ versions, but the best model is always first.

# %%
ranking = az.compare(loos) if OLD_ARVIZ else az.compare(loos, round_to="none")
gap, gap_se = abs(ranking["elpd_diff"].iloc[1]), ranking["dse"].iloc[1]
print(f"\n{ranking[['rank', 'elpd_diff', 'dse']].round(1)}")
print(f"'{ranking.index[0]}' predicts better, by {gap / gap_se:.1f} standard errors.")

# %% [markdown]
# AICc estimates $-2 \times$ elpd too, though it relies on the model being about right. When in
# doubt, take the slow way: `cross_validate` really refits, and its `log_score` is elpd per row.

# %%
elpd = pd.DataFrame(index=list(fits))
elpd["az.loo"] = [loo.elpd_loo if OLD_ARVIZ else loo.elpd for loo in loos.values()]
elpd["-AICc / 2"] = [-fit.aicc / 2 for fit in fits.values()]
refitted = pr.cross_validate(pr.GaussianLinearModel("foodexp ~ income"), data, folds="loo")
refitted_elpd = len(data) * refitted["log_score"]
print(f"\n{elpd.round(1)}")
print(f"By {len(data)} refits, the constant model's elpd is {refitted_elpd:.1f}.")

# %% [markdown]
# **Try it.** Compare the two kinds of interval on the spring, with its five rows. Does the
# agreement under constant noise need a large sample?
#
# **Next:** reading a fitted line backwards.
