"""From an estimate's influence to its covariance and its confidence interval."""
