"""From a frame's columns to tallies: checks, segments, ranking and cumulative sums.

The rules are written once against `rows.Rows`, which polars and Spark each implement with their
own lazy expressions. What reaches the driver is always a small polars frame.
"""
