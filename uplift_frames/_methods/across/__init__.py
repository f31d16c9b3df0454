"""`across`: subgroup analysis."""
