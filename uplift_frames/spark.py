"""Importing this module registers `.uplift` on PySpark DataFrames, classic and Connect.

Spark checks, groups and sums; only a tally reaches the driver. Scores are always pooled, into
65,536 cells unless `resolution` says otherwise. Each method runs at once and returns a small
Spark DataFrame.
"""

from pyspark.sql import DataFrame as _DataFrame

import uplift_frames._run.spark  # noqa: F401
from uplift_frames._accessor import ColumnAware as _ColumnAware

__all__: list[str] = []

_DataFrame.uplift = _ColumnAware()  # type: ignore[attr-defined]
