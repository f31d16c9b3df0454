"""From influences to covariances and intervals."""
