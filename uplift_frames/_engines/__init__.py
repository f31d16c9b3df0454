"""Lazy tables. The layers above are written once against `Rows`; polars and Spark implement it."""
