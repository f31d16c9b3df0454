"""`Backend`: lazy tables on polars and Spark."""
