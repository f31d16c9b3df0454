"""Whether a result differs between groups of people."""

from dataclasses import replace
from typing import Literal, Unpack

import numpy as np

from uplift_frames._api.method import method
from uplift_frames._core.tables.across import Across, Effect
from uplift_frames._core.tables.areas import Area
from uplift_frames._core.tables.top import Top
from uplift_frames._errors import UpliftError
from uplift_frames._request import arguments as valid
from uplift_frames._request.keywords import NamedColumns, StudyArguments
from uplift_frames._request.question import Question
from uplift_frames._request.study import InnerLimit, make_study

_MOST_GROUPS = 50
_BIN_IT = (
    f"and across takes {_MOST_GROUPS} at most. Bin it first, as in pl.col(name) // 10 in polars, "
    "lambda df: pd.qcut(df[name], 5) in pandas, or floor(col(name) / 10) in Spark."
)


@method
def across(
    columns: NamedColumns,
    metric: Literal["effect", "at_k", "qini", "auuc"] = "effect",
    *,
    k: float | None = None,
    **study: Unpack[StudyArguments],
) -> Question:
    """Whether the effect, or a model's merit, differs between groups of people.

    Each column must be known before treatment. Splitting by anything that the treatment can
    change, such as having opened the mail, makes the arms of a group differ for other reasons.

    Args:
        columns: A column, list or dict. Each is split into its distinct values, 50 at most, and
            null is a group.
        metric: "effect" is treated less control, and reads no score. "at_k", "qini" and "auuc"
            rank each group on its own. "effect" and "at_k" take a `Ratio`.
        k: For "at_k", one share.

    Returns:
        `model, column, label, n, estimate, std_error, conf_low, conf_high, difference,
        difference_low, difference_high, p_value, p_adjusted, p_any, metric, share`. The interval
        is the metric's with `by=` that column, and `n` the size of the whole group. `difference`
        is the group less the other groups' mean, weighted by size, and `p_value` tests it.
        `p_adjusted` is Holm's adjustment over the groups of all the columns. `p_any` tests that
        all of one column's groups are alike. A group with no estimate takes no part in the tests.

    Examples:
        >>> df = uplift_frames.datasets.make_campaign()
        >>> groups = df.uplift.across("segment")
        >>> groups["label"].to_list(), groups["p_any"][0] < 0.05
        (['lapsed', 'loyal', 'new'], True)
    """
    valid.choice("metric", metric, "effect", "at_k", "qini", "auuc")
    if (metric == "at_k") == (k is None):
        raise UpliftError("metric='at_k' and k= go together: pass both, or neither.")
    if metric == "effect":
        checked = make_study(study, across=columns, score=None, ratios=True)
        checked.refuse("across", "metric='effect' ranks nobody", "within", "fold")
    else:
        checked = make_study(study, across=columns, ratios=metric == "at_k")
    if not checked.has("across"):
        raise UpliftError("across needs a column to split by, or a list of them.")
    if checked.level is None:
        raise UpliftError("across needs a level for its tests; pass level=0.95, not None.")
    for slot in checked.role("across"):
        for other in checked.role("treatment", "outcome"):
            if not (slot.computed or other.computed) and slot.source == other.source:
                raise UpliftError(
                    f"across splits by columns from before the treatment, and {other} is not one."
                )
    result = Across(_measured(metric, k))
    checked = replace(checked, inner_limit=InnerLimit(_MOST_GROUPS, _BIN_IT))
    return Question(checked, result)


def _measured(metric: str, k: float | None) -> Effect | Top | Area:
    if metric == "effect":
        return Effect()
    if metric == "at_k":
        return Top(np.array(valid.shares(valid.number("k", k))))
    return Area("qini" if metric == "qini" else "uplift")
