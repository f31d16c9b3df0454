"""Watching a live rule, period by period."""

from dataclasses import replace
from typing import Unpack, cast

from uplift_frames._api.decisions import money_columns
from uplift_frames._api.method import method
from uplift_frames._api.policy import policy
from uplift_frames._api.rule import Rule
from uplift_frames._core.tables.monitor import Monitor
from uplift_frames._core.tables.policy import Policy
from uplift_frames._errors import UpliftError
from uplift_frames._request import arguments as valid
from uplift_frames._request.keywords import Name, PolicyArguments
from uplift_frames._request.question import Guards, Question
from uplift_frames._request.slots import Slot
from uplift_frames._request.study import InnerLimit, make_study
from uplift_frames._rules.forms import Allocation

_LONGEST_HORIZON = 400


@method
def monitor(
    rule: Rule | Name | None = None,
    *,
    time: Name,
    value: float | Name | None = None,
    cost: float | Name = 0,
    incurred: Name | None = None,
    horizon: int = 52,
    **study: Unpack[PolicyArguments],
) -> Question:
    """Watch a live rule, with alarms that stay valid though one looks after every period.

    The gain is per person selected: profit with `value`, and otherwise the effect. Over a whole
    `horizon`, each of the two alarms goes off falsely with a chance of (1 - `level`)/2 at most, in
    each segment. A row depends only on its period and earlier ones, so leave out periods whose
    outcomes are not yet complete. If the same people recur, name them in `cluster`. `within`,
    `fold` and `level=None` are refused.

    Args:
        rule: A `Rule` of thresholds, or a yes/no column. Only the rows that it selects are read;
            with none, all are. Only with a `Rule` can the guards see an uneven holdout.
        time: The column of periods: numbers, dates, times, pandas periods, ordered categories, or
            ISO text such as "2026-03", "2026-03-09" or "2026-W11".
        value: The worth of one unit of outcome: a number, or a column.
        cost: The cost of treating a person, known beforehand in both arms: a number, or a column.
        incurred: A column of money spent because of what happened, as recorded in both arms.
        horizon: The most periods that will be watched, up to 400. Fix it before the first look.

    Returns:
        `period, n, estimate, std_error, conf_low, conf_high, running, running_low, running_high,
        loss_since, drop_since, status`. `estimate` is the period's own gain, and `running` the gain
        over all periods so far, whose bounds hold at every look together. `loss_since` is the
        period from which the gain has been below 0, and `drop_since` that from which it has been
        lower than before; each is null without an alarm. `status` is the first that applies of
        "loss", "drop", "gain" (`running_low` is above 0) and "unclear". A period that a warning
        names adds nothing to the running figures.

    Examples:
        >>> log = uplift_frames.datasets.make_campaign(60_000, seed=1)
        >>> log = log.with_columns(week=pl.int_range(pl.len()) % 6 + 1)
        >>> rule = uplift_frames.Rule("score", threshold=0.04)
        >>> watch = log.uplift.monitor(rule, time="week", value=40, cost=1.5, horizon=26)
        >>> watch["status"][-1]
        'gain'
    """
    horizon = valid.count("horizon", horizon, _LONGEST_HORIZON)
    if time is None:
        raise UpliftError("time= needs a column of periods.")
    money = money_columns(value, cost, incurred)
    checked = make_study(study, rule=rule, time=time, score=None, **money)
    checked.refuse("monitor", "a live rule ranks nobody", "within", "fold")
    checked.require_one_outcome("monitor")
    if checked.level is None:
        raise UpliftError("monitor needs a level for its alarms; leave out level=None.")
    _require_one_fixed_rule(checked.role("rule"))

    each_period = policy.question(rule, value=value, cost=cost, incurred=incurred, **study).result
    too_many = (
        f"and horizon={horizon} allows {horizon} periods. Start a new watch on the later ones or, "
        "if these are timestamps, truncate them to days or weeks. Raising horizon= changes the "
        "earlier rows, and is valid only before the first look."
    )
    limit = InnerLimit(horizon, too_many)
    checked = replace(checked, selected_only=True, independent=True, inner_limit=limit)
    watch = Monitor(cast(Policy, each_period), horizon)
    return Question(checked, watch, guards=Guards(horizon=horizon))


def _require_one_fixed_rule(slots: list[Slot]) -> None:
    if len(slots) > 1:
        raise UpliftError(f"monitor takes one rule, not {len(slots)}; call it for each.")
    for form in (slot.rule for slot in slots if slot.rule):
        if isinstance(form, Allocation):
            raise UpliftError(
                "monitor does not take a rule of arms. Watch each arm on its own: pass a yes/no "
                "column of those whom the rule gave it, with that arm as treated=."
            )
        if form.has_share:
            raise UpliftError(
                "monitor does not take a share rule, since a log no longer shows whom it selected. "
                "Record rule.apply's column when people are selected, and pass that column."
            )
