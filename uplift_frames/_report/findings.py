"""What the tables show, in sentences that claim no more than their intervals do."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from uplift_frames._plots.numbers import plain_number, rounded, rounded_percent
from uplift_frames._report.section import Section
from uplift_frames._report.wording import Amount, Row, joined, people, quoted

_WIDE_RANGE = 0.05
_NOTABLE = 0.2
"""In standard deviations: Cohen's small difference."""


class Finding(NamedTuple):
    tone: Literal["good", "unsure", "bad", "neutral"]
    answer: str
    details: Sequence[str] = ()


def findings(section: Section) -> list[Finding]:
    if section.gaps and not any(row["identified"] for row in section.rows("qini")):
        return [_gap(section)]  # it begins at the top, so nothing lies above it to test for drift
    if section.drifts:
        return [*([_gap(section)] if section.gaps else []), _drift()]
    found = (_ranking(section), _harm(section), _money(section), _effect(section), _who(section))
    return [finding for finding in found if finding]


def _drift() -> Finding:
    return Finding(
        "unsure",
        "No verdict: the share of people treated changes along the ranking.",
        [
            "The treated and the controls are then not alike, so every figure here may be biased.",
            "Run it again with each person's chance of treatment as propensity=.",
        ],
    )


def _ranking(section: Section) -> Finding:
    models, leader = section.models, f"The model {quoted(section.leader)}"
    if section.gaps:
        return _gap(section)
    if better := section.judged("better"):
        luck = _luck(section, better[0])
        answer = f"{leader} ranks people better than random targeting{luck}."
        return Finding("unsure" if luck else "good", answer, list(_rivals(section)))
    if len(worse := section.judged("worse")) == len(models):
        who, luck = leader if len(models) == 1 else "Every model", _luck(section, worse[0])
        answer = f"{who} ranks people worse than random targeting{luck}."
        return Finding(
            "bad", answer, ["The highest scores go to people who gain less from treatment."]
        )
    if not section.judged("cannot") and not worse:
        return Finding("unsure", "No verdict: these rows are too few, or lack an arm.")
    one = len(models) == 1
    return Finding(
        "unsure",
        f"{leader} cannot be told from random targeting."
        if one
        else "No model is shown to rank people better than random targeting.",
        [
            *(() if one else _against_random(models)),
            "A larger trial might still show a difference that this one is too small to see.",
        ],
    )


def _gap(section: Section) -> Finding:
    weighs_profit = bool(section.rows("cutoff")) and not section.drifts
    by = f"{'s' * (len(section.gaps) > 1)} by {_names(section.gaps)}" * (len(section.models) > 1)
    return Finding(
        "unsure",
        f"No verdict: part of the ranking{by} lacks either treated people or controls.",
        [
            "The effect there is unknown, so no ranking can be judged as a whole.",
            *["Only the depths above it are weighed for profit."] * weighs_profit,
        ],
    )


def _luck(section: Section, row: Row) -> str:
    """Bonferroni's bound, since a reader will pick out whichever verdict stands out."""
    verdicts = section.all_tables["summary"]["p_value"].count()
    narrow = row["p_value"] * verdicts >= 1 - section.level
    return f", but narrowly: among {verdicts:,} rankings tested, it could be luck" if narrow else ""


def _rivals(section: Section) -> Iterator[str]:
    others = [row for row in section.models if row["model"] != section.leader]
    behind = [row for row in others if (row["verdict"] or "").endswith("behind the best")]
    close = ("told from the best", "ties for the highest Qini")
    level = [row for row in others if (row["verdict"] or "").endswith(close)]
    if section.models[0]["qini"] > section.rows("summary", section.leader)[0]["qini"]:
        yield f"{_names(section.models[:1])} has a higher Qini score, but a less certain one."
    elif others:
        parts = [f"clearly ahead of {_names(behind)}"] if behind else []
        parts += [f"too close to {_names(level)} to say which is better"] if level else []
        if parts:
            yield f"It is {', but '.join(parts)}."
    yield from _against_random(others)


def _against_random(models: Sequence[Row]) -> Iterator[str]:
    phrases = {
        "better": ("also beats random", "also beat random"),
        "cannot": ("cannot be told from random",) * 2,
        "worse": ("is worse than random", "are worse than random"),
        "no": ("has no verdict", "have no verdict"),
    }
    groups = {
        word: [row for row in models if (row["verdict"] or "no").split()[0] == word]
        for word in phrases
    }
    if said := [f"{_names(g)} {phrases[word][len(g) > 1]}" for word, g in groups.items() if g]:
        yield "; ".join(said) + "."


def _harm(section: Section) -> Finding | None:
    """A ranking can beat random by finding the people who are harmed least."""
    effects = [section.effect(row) for row in section.rows("bins", section.leader)]
    if any(each.estimate is None or each.sign > 0 for each in effects):
        return None
    beats, outcome = bool(section.judged("better")), _outcome(section)
    if all(each.sign < 0 for each in effects):
        return Finding(
            "bad",
            f"The treatment harms every group: it lowers {outcome} in each fifth of the ranking.",
            ["Beating random here only means finding the people who are harmed least."] * beats,
        )
    top = section.effect(section.rows("at_k", section.leader)[0])
    if beats and top.sign <= 0 and any(each.sign < 0 for each in effects):
        return Finding(
            "bad",
            f"The treatment is not shown to raise {outcome} in any fifth of the ranking.",
            ["It lowers it in some, so the model may only be finding those who are not harmed."],
        )
    return None


def _effect(section: Section) -> Finding | None:
    top, *rest = section.rows("at_k", section.leader)
    said = [_effect_in(section, row) for row in (top, *rest) if row["estimate"] is not None]
    return Finding("neutral", said[0], said[1:]) if said else None


def _effect_in(section: Section, row: Row) -> str:
    effect, outcome, level = section.effect(row), _outcome(section), section.level
    who = "Across everyone" if row["share"] == 1 else f"In the {_top(section, row['share'])}"
    if not effect.sign:
        size = f"{effect.value} {section.unit} {effect.interval(level)}"
        return f"{who}, the effect on {outcome} cannot be told from zero: {size}."
    verb, size_of = ("raises", effect) if effect.sign > 0 else ("lowers", -effect)
    size = f"{size_of.value} {section.unit} {size_of.interval(level)}"
    return f"{who}, treatment {verb} {outcome} by {size}."


def _money(section: Section) -> Finding | None:
    if not (choices := section.rows("cutoff")):
        return None
    (own,) = section.rows("cutoff", section.leader)
    paying = [row for row in choices if row["pays"] and section.is_sound(row["model"])]
    choice = own if own["pays"] or not paying else max(paying, key=lambda row: row["estimate"])
    if choice["share"] is None:
        return None
    within = "" if section.subject.budget is None else " within the budget"
    everyone = list(_treating_everyone(section, choice))
    if not choice["share"]:
        answer = f"The campaign is not shown to pay at any depth{within}."
        return Finding("bad", answer, ["On these data, the choice is to treat nobody.", *everyone])

    profit, share = Amount.of(choice), choice["share"]
    who = "everyone" if share == 1 else f"the {_top(section, share, choice['model'])}"
    earns = f"about {profit.value} {profit.interval(section.level)}"
    scale = f"That is {people(choice['n'])} people, at a cost of {rounded(choice['total_cost'])}"
    budget = section.subject.budget
    scale += "." if budget is None else f" from a budget of {plain_number(budget)}."
    details = [scale, *_doubts(section, choice), *everyone]
    if choice["pays"]:
        return Finding("good", f"Treat {who}, for a profit of {earns}.", details)
    why = (
        "These totals do not hold the counts that a test of it needs."
        if choice["pays"] is None
        else "A loss cannot be ruled out, since that depth was picked from these same data."
        if profit.sign > 0
        else "A loss cannot be ruled out."
    )
    best = f"The best choice{within} is to treat {who}, for a profit of {earns}."
    untested = choice["pays"] is None and profit.sign > 0
    answer = (
        "The campaign appears to pay, but that is untested."
        if untested
        else "The campaign may not pay."
    )
    return Finding("unsure", answer, [best, why, scale, *everyone])


def _doubts(section: Section, choice: Row) -> Iterator[str]:
    unproven = [row["model"] for row in section.judged("cannot") + section.judged("worse")]
    if choice["share"] < 1 and choice["model"] in unproven:
        yield "A random pick of as many people might earn as much."
    if choice["pays"] and choice["conf_low"] < 0:
        yield "It passes the test of paying only narrowly, so the interval still reaches a loss."
    if choice["model"] != section.leader:
        yield f"That model was picked from {len(section.models)} for its profit, which flatters it."
    low, high = choice["share_low"], choice["share_high"]
    if low is not None and high - low >= _WIDE_RANGE:
        start = f"from {rounded_percent(low)} to" if low else "up to"
        yield f"The best depth is uncertain, and may lie anywhere {start} {rounded_percent(high)}."


def _treating_everyone(section: Section, choice: Row) -> Iterator[str]:
    end = section.rows("profit", choice["model"])[-1]
    if choice["share"] == 1 or end["estimate"] is None:
        return
    profit, level, budget = Amount.of(end), section.level, section.subject.budget
    over = ", which the budget does not allow," * (
        budget is not None and end["total_cost"] > budget
    )
    if profit.sign < 0:
        outcome = f"would lose about {(-profit).value} {(-profit).interval(level)}"
    elif profit.sign > 0:
        outcome = f"would earn about {profit.value} {profit.interval(level)}"
    else:
        outcome = f"could gain or lose: {profit.value} {profit.interval(level)}"
    yield f"Treating everyone{over} {outcome}."


def _who(section: Section) -> Finding | None:
    rows = [r for r in section.rows("profile", section.leader) if r["standardized"] is not None]
    if not rows:
        return None
    top = _top(section, rows[0]["share"])
    # Of a column's categories, the one that is most over-represented.
    marked: dict[str, Row] = {}
    for row in sorted(rows, key=lambda row: -abs(row["standardized"])):
        size = row["standardized"] if row["holds"] == "categories" else abs(row["standardized"])
        if size >= _NOTABLE:
            marked.setdefault(row["column"], row)
    if not marked:
        return Finding("neutral", f"The {top} looks much like the rest in the columns profiled.")
    traits = [_trait(row) for row in list(marked.values())[:3]]
    return Finding(
        "neutral", f"In this trial the {top} differs from the rest most in {joined(traits)}."
    )


def _trait(row: Row) -> str:
    if row["holds"] == "numbers":
        return f"{row['column']} (mean {rounded(row['top'])} against {rounded(row['rest'])})"
    top, rest = rounded_percent(row["top"]), rounded_percent(row["rest"])
    category = f" {row['label'] or 'missing'}" * (row["holds"] == "categories")
    return f"{row['column']} ({top}{category} against {rest})"


def _top(section: Section, share: float, model: str | None = None) -> str:
    by = f" by {quoted(model or section.leader)}" * (len(section.models) > 1)
    return f"top {rounded_percent(share)}{by}"


def _outcome(section: Section) -> str:
    return quoted(section.subject.outcomes[0])


def _names(rows: Sequence[Row]) -> str:
    return joined([quoted(row["model"]) for row in rows])
