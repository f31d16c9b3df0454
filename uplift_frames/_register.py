"""Puts `.uplift` on pandas and polars objects. Running it again changes nothing."""

import pandas as pd
import polars as pl

import uplift_frames._hosts.pandas
import uplift_frames._hosts.polars  # noqa: F401
from uplift_frames._accessor import Uplift
from uplift_frames._expressions import UpliftExpressions


def register() -> None:
    for owner, decorator, namespace in (
        (pd.DataFrame, pd.api.extensions.register_dataframe_accessor, Uplift),
        (pl.DataFrame, pl.api.register_dataframe_namespace, Uplift),
        (pl.LazyFrame, pl.api.register_lazyframe_namespace, Uplift),
        (pl.Expr, pl.api.register_expr_namespace, UpliftExpressions),
    ):
        if getattr(owner, "uplift", None) is not namespace:
            decorator("uplift")(namespace)
