"""The metrics of scikit-uplift 0.5.1, with its argument order and return shapes.

The outcome must be binary, as there. docs/migration.md lists where the results differ.
"""

from uplift_frames.compat._sklift_curves import (
    perfect_qini_curve,
    perfect_uplift_curve,
    qini_auc_score,
    qini_curve,
    uplift_at_k,
    uplift_auc_score,
    uplift_curve,
)
from uplift_frames.compat._sklift_scorer import make_uplift_scorer
from uplift_frames.compat._sklift_tables import (
    average_squared_deviation,
    max_prof_uplift,
    response_rate_by_percentile,
    treatment_balance_curve,
    uplift_by_percentile,
    weighted_average_uplift,
)

__all__ = [
    "average_squared_deviation",
    "make_uplift_scorer",
    "max_prof_uplift",
    "perfect_qini_curve",
    "perfect_uplift_curve",
    "qini_auc_score",
    "qini_curve",
    "response_rate_by_percentile",
    "treatment_balance_curve",
    "uplift_at_k",
    "uplift_auc_score",
    "uplift_by_percentile",
    "uplift_curve",
    "weighted_average_uplift",
]
