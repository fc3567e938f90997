"""ArviZ, statsmodels and saved files."""
