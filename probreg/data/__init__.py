"""Tables and formulas in, checked blocks of rows out."""
