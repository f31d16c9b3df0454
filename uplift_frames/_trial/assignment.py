"""The factors that say how rows came into their arms: the arm, its chance, weight and cluster."""

from uplift_frames._engines.rows import Expr, Rows, all_of, any_of
from uplift_frames._errors import UpliftError
from uplift_frames._request.arms import label_key
from uplift_frames._request.study import Study
from uplift_frames._trial.labels import numbered
from uplift_frames._trial.screening import Screened, is_missing

_FACTORS = {"weight": "w", "count": "copies"}


def assignment_factors(rows: Rows, study: Study, screened: Screened) -> dict[str, Expr]:
    control, *treated = screened.arms
    columns = {"t": ~control}
    if study.separate_arms or study.has("adjust"):
        columns["arm"] = numbered(rows, treated)
    columns |= {
        _FACTORS[slot.role]: rows.real(rows.col(slot.key)) for slot in study.role(*_FACTORS)
    }
    if study.has("cluster"):
        is_text = rows.kinds["cluster0"] == "text"
        columns["cluster"] = rows.text("cluster0") if is_text else rows.col("cluster0")
    if study.has("propensity"):
        columns |= _chances(rows, study, screened)
        columns["log_ipw"] = rows.log(columns["ipw"])
    return columns


def _chances(rows: Rows, study: Study, screened: Screened) -> dict[str, Expr]:
    """`chance` of any treatment, `ipw` and, with separate arms, `chance0`... of each arm."""
    columns = [rows.real(rows.col(slot.key)) for slot in study.role("propensity")]
    if not study.separate_arms:
        (chance,) = columns
        return {"chance": chance, "ipw": 1.0 / rows.when(screened.arms[0], 1.0 - chance, chance)}
    given = [label_key(slot.arm) for slot in study.role("propensity")]
    for label in (keys[0] for keys in screened.arm_keys if keys[0] not in given):
        raise UpliftError(f"propensity= needs a column for every arm, and lacks {label!r}.")
    # Among the arms analysed, whose chances may not add up to 1.
    chances = [columns[given.index(keys[0])] for keys in screened.arm_keys]
    total = sum(chances, 0.0)
    own = sum((rows.real(arm) * p for arm, p in zip(screened.arms, chances, strict=True)), 0.0)
    each = {f"chance{arm}": chance / total for arm, chance in enumerate(chances)}
    return each | {"chance": 1.0 - each["chance0"], "ipw": total / own}


def with_dropped_rows(rows: Rows, study: Study, screened: Screened) -> Rows | None:
    """The rows whose assignment is known, with the incomplete ones marked as `dropped`.

    None if no row is dropped. Screening has not checked the values in incomplete rows.
    """
    if screened.complete is None or not study.drop_missing or study.effects:
        return None
    slots = study.role("treatment", "weight", "count", "propensity", "cluster")
    unknown = [is_missing(rows, slot) for slot in slots]
    for slot in study.role("weight", "count", "propensity"):
        values = rows.real(rows.col(slot.key))
        unknown += [limit.breaks(values, limit.bound) for limit in slot.limits]
    columns = assignment_factors(rows, study, screened) | {"dropped": rows.real(~screened.complete)}
    rows = rows.filter(all_of([any_of(screened.arms), ~any_of(unknown)])).with_columns(columns)
    return rows.select(["segment", *columns])
