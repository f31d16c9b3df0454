"""A file for each result. It declares its typed columns and the sums that it needs."""
