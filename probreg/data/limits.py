"""The sizes past which probreg refuses, before it allocates anything large."""

COEFFICIENTS = 2_000
"""Columns in the design of the mean, or of a variance formula."""

LEVELS = 2_000
"""Levels of one categorical column."""

VARIANCE_PARAMETERS = 1_000

DEGREE = 50
"""Degree of one polynomial or spline."""

FORMULA_LENGTH = 100_000
"""Characters in a formula."""

DESIGN_CELLS = 10**9
"""Rows times columns of a design built in memory (8 GB)."""

CORRECTION_CELLS = 10**8
"""Variance parameters times coefficients squared: what the intervals keep."""

MAGNITUDE = 1e60
"""A column's typical size lies between ``1 / MAGNITUDE`` and this, so no variance overflows."""

SAVED_BYTES = 256 * 2**20
