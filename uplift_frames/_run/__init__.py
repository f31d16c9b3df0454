"""The executor, and the adapters for pandas, polars and Spark frames."""
