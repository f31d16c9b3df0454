"""The rule in full: in words, as a condition to copy, and as a file."""

import base64
import math
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

from uplift_frames._errors import counted
from uplift_frames._plots.numbers import percent, rounded_percent
from uplift_frames._report.blocks import Entry, Grid
from uplift_frames._report.contents import ShownRule
from uplift_frames._report.wording import joined, quoted
from uplift_frames._rules.forms import Allocation, Selection, Targeting, is_amount
from uplift_frames._rules.sentences import in_full


class Statement(NamedTuple):
    words: str
    code: str = ""
    grid: Grid | None = None
    """The parts of a rule that has several: its segments, or its arms."""
    notes: str = ""
    file_in_base64: str = ""


def statement(rule: ShownRule, withheld: Collection[int] = ()) -> Statement:
    """Nothing is said of the `withheld` segments, and a rule that has any gives no file."""
    form = rule.form
    if isinstance(form, Allocation):
        found = _of_arms(form)
    elif form.by:
        found = _of_segments(rule, form, withheld)
    else:
        found = Statement(f"It selects {whom(rule, 0)}.", _condition(rule, form.selections[0]))
    if isinstance(form, Targeting):
        found = found._replace(notes=" ".join(_notes(rule, form)))
    if rule.usable is None or withheld:
        return found
    file = base64.b64encode(rule.usable._text.encode(errors="backslashreplace"))
    return found._replace(file_in_base64=file.decode())


def whom(rule: ShownRule, segment: int) -> str:
    """Those selected in one segment of a rule that says yes or no."""
    assert isinstance(rule.form, Targeting)
    selection = rule.form.selections[segment]
    if not selection.ranks:
        return selection.kind
    score = quoted(selection.score)
    if selection.model in rule.expressions:
        score = f"value of the expression {quoted(selection.model)}"
    elif selection.model not in (None, str(selection.score)):
        score += f" (the model {quoted(selection.model)})"
    score += _times_return(selection, quoted)
    end, side = ("lowest", "less") if rule.form.lower_is_better else ("top", "more")
    if selection.kind == "threshold":
        return f"each person whose {score} is {in_full(selection.number)} or {side}"
    share = rule.record.segments[segment]["share"] if rule.record else None
    size = percent(selection.number) if share is None else rounded_percent(share)
    groups = [quoted(column) for column in rule.form.within]
    return f"the {end} {size} by {score}" + (f" inside each {joined(groups)}" if groups else "")


def _condition(rule: ShownRule, selection: Selection) -> str:
    compares, ahead = ("<=", "lower") if rule.form.lower_is_better else (">=", "higher")
    if selection.kind == "threshold":
        computed = selection.model in rule.expressions
        score = "(the expression)" if computed else _column(selection.score)
        return f"{score}{_times_return(selection, _column)} {compares} {in_full(selection.number)}"
    return f"({ahead} + equal / 2) / n < {in_full(selection.number)}" if selection.ranks else ""


def _times_return(selection: Selection, column: Callable[[Any], str]) -> str:
    """What follows the score, where the rule ranks by the return on cost."""
    if (prices := selection.by_profit) is None:
        return ""
    value, cost = (
        in_full(p) if isinstance(p, int | float) else column(p) for p in (prices.value, prices.cost)
    )
    return f" * {value}" if prices.cost == 0 else f" * {value} / {cost}"


def _column(name: object) -> str:
    """As SQL writes it."""
    return str(name) if str(name).isidentifier() else quoted(str(name).replace('"', '""'))


def _of_segments(rule: ShownRule, form: Targeting, withheld: Collection[int]) -> Statement:
    def entries(segment: int) -> list[Entry]:
        keys = form.selections[segment].key
        name = Entry(", ".join("(missing)" if k is None else str(k) or '""' for k in keys))
        if segment in withheld:
            return [name, Entry("no advice"), Entry("")]
        return [
            name,
            Entry(whom(rule, segment)),
            Entry(_condition(rule, form.selections[segment]), is_code=True),
        ]

    rows = [entries(segment) for segment in range(len(form.selections))]
    header = [", ".join(map(str, form.by)), "Selects", *["Condition"] * bool(form.scores)]
    grid = Grid("", "", header, [row[: len(header)] for row in rows], 3)
    return Statement(f"It has a part for each of {counted(len(rows), 'segment')}.", grid=grid)


def _notes(rule: ShownRule, form: Targeting) -> Iterator[str]:
    if form.has_share:
        if form.within:
            yield "It is a share because each group is ranked apart, so no one score marks the cut."
        elif rule.record:
            yield (
                "It is a share because each fold of the trial was scored by its own fit of the "
                "model, so no one score marks the cut."
            )
        ahead = "lower" if form.lower_is_better else "higher"
        yield (
            f"Of the n people ranked together, {ahead} counts those with a {ahead} score, and "
            "equal those with the same score, the person included. So a tie stays whole."
        )
    elif form.scores:
        yield "Copy every digit, since a rounded threshold selects other people."
    if form.scores:
        yield (
            "The rule has no answer for a person with no score. Leave those people out first, "
            "since many databases put a score of NaN above every number."
        )
    if any(each.by_profit and not is_amount(each.by_profit.cost) for each in form.selections):
        yield "Where a person's cost is 0, leave out the division."
    if form.by:
        yield "It has no answer in any other segment."
    if rule.usable is None:
        yield "It reads an expression. To get it as a file, add that to the frame as a column."


def _of_arms(form: Allocation) -> Statement:
    if form.price == math.inf:
        return Statement(f"It treats nobody: everybody gets {quoted(form.control)}.")
    if form.everybody is not None:
        return Statement(f"It gives everybody {quoted(form.everybody)}, and reads no score.")
    rows = []
    for arm in form.arms:
        cost = in_full(arm.cost) if isinstance(arm.cost, int | float) else _column(arm.cost)
        code = f"{'-' * form.lower_is_better}{_column(arm.score)} - {in_full(form.price)} * {cost}"
        rows.append([Entry(str(arm.label)), Entry(code, is_code=True)])
    return Statement(
        "It gives each person the treatment with the largest net score, or "
        f"{quoted(form.control)} if none is above 0.",
        grid=Grid("", "", ["Treatment", "Net score"], rows, 2),
        notes="A tie goes to the cheaper treatment, and then to the first listed.",
    )
