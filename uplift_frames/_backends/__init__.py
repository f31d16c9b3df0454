"""Lazy tables on polars and on Spark. The layers above are written once, against `Backend`."""
