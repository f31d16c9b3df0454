"""From checked rows to a tally: the choice of a path, each path, and the cumulative sums."""
