"""Treatment effects in sentences and in a table. With no score, they are the report's verdict."""

from collections.abc import Iterator, Sequence

from uplift_frames._plots.numbers import fixed, percent, rounded, rounded_percent
from uplift_frames._report.blocks import TONES, Entry, Finding, Grid
from uplift_frames._report.section import Section
from uplift_frames._report.wording import Row, headcount, joined, quoted

LARGER_TRIAL = "A larger trial might still show a difference that this one is too small to see."


def effect_on(section: Section, who: str, row: Row) -> Iterator[str]:
    """With `lower_is_better`, the estimate is a reduction."""
    effect, outcome = section.effect(row), section.outcome
    if effect.estimate is None:
        return
    size = effect.said(section.level, section.unit)
    if effect.is_exact and not effect.estimate:
        yield f"{who}, treatment makes no difference to {outcome} in these rows."
    elif effect.sign:
        size = (effect if effect.sign > 0 else -effect).said(section.level, section.unit)
        yield f"{who}, treatment {section.verb(effect.sign)}s {outcome} by {size}."
    else:
        is_lower = section.contents.subject.lower_is_better
        name = f"the reduction in {outcome}" if is_lower else f"the treatment effect on {outcome}"
        is_tested = effect.low is not None
        verdict = "is not significantly different from zero" if is_tested else "cannot be tested"
        yield f"{who}, {name} {verdict}: {size}."


def in_ranking(section: Section) -> Iterator[Finding]:
    """In the top of the leading model's ranking, and across everyone."""
    said: list[str] = []
    for row in section.rows("at_k", section.leader):
        if row["share"] == 1:
            said += effect_on(section, "Across everyone", row)
        elif section.leader not in section.constant:
            top = f"In the top {rounded_percent(row['share'])}{section.by_model(section.leader)}"
            said += effect_on(section, top, row)
    if said:
        yield Finding("neutral", said[0], said[1:])


def verdict(section: Section) -> Finding:
    """On the average treatment effect."""
    row = section.overall
    if row["estimate"] is None:
        return Finding("unsure", "No verdict: these rows are too few, or lack an arm.")
    (answer,), sign = effect_on(section, "On average", row), section.effect(row).sign
    details = list(_means(section))
    if not sign:
        return Finding("unsure", answer, [*details, LARGER_TRIAL])
    if not stands_out(section):
        count = len(section.contents.tables["effect"])
        details.append(f"It could be chance, since this is one of {count:,} comparisons.")
    return Finding(TONES[sign * stands_out(section)], answer, details)


def stands_out(section: Section) -> bool:
    """Whether the effect is significant after Bonferroni's correction for all arms and segments."""
    tests, p_value = (
        section.contents.tables["effect"]["p_value"].count(),
        section.overall["p_value"],
    )
    if not section.effect(section.overall).sign:
        return False
    return tests <= 1 or (p_value is not None and p_value * tests < 1 - section.level)


def of_arms(sections: Sequence[Section]) -> Finding:
    """Which arms differ from the control group, allowing for their number."""
    first, signs = sections[0], [s.effect(s.overall).sign * stands_out(s) for s in sections]
    if all(each.overall["estimate"] is None for each in sections):
        return Finding("unsure", "No verdict on any of the treatments.")
    note = "The verdicts allow for the number of treatments. Each is against the control group."
    parts = []
    for sign in (1, -1):
        if names := [quoted(s.arm) for s, own in zip(sections, signs, strict=True) if own == sign]:
            verb = first.verb(sign) + "s" * (len(names) == 1)
            parts.append(f"{joined(names)} {verb} {first.outcome}")
    if not parts:
        answer = f"No treatment is shown to have an effect on {first.outcome}."
        return Finding("unsure", answer, [note, LARGER_TRIAL])
    answer = f"Of the {len(sections)} treatments, {', and '.join(parts)}."
    if len(set(signs)) == 1:
        every = "Both" if len(sections) == 2 else f"All {len(sections)}"
        answer = f"{every} treatments {first.verb(signs[0])} {first.outcome}."
    return Finding("good" if 1 in signs else "bad", answer, [note])


def _means(section: Section) -> Iterator[str]:
    treated, control = mean_outcomes(section)
    if treated and control:
        name = "Its rate" if section.binary else "Its mean"
        adjusted = ", before adjusting for covariates" * ("adjust" in section.contents.settings)
        yield f"{name} is {treated} among the treated and {control} in the control group{adjusted}."


def mean_outcomes(section: Section) -> list[str]:
    """The treated's and the control group's, to the decimal places of their difference."""
    effect = section.effect(section.overall)

    def shown(mean: float | None) -> str:
        if mean is None:
            return ""
        mean *= 100 if section.binary else 1
        text = fixed(mean, max(effect.places, 0)) if effect.bounds else rounded(mean)
        return text + "%" * section.binary

    return [shown(section.overall[name]) for name in ("mean_treated", "mean_control")]


def units(section: Section) -> str:
    unit = f"in {section.unit}" if section.binary else section.unit or "in the ratio's own unit"
    is_lower = section.contents.subject.lower_is_better
    what = f"Treatment effects are {f'reductions in {section.outcome}, ' * is_lower}{unit}"
    return f"{what}, each above its {percent(section.level)} confidence interval."


def grid(section: Section) -> Iterator[Grid]:
    row, means = section.overall, mean_outcomes(section)
    if all(means) and row["estimate"] is not None:
        sizes = [headcount(row[name]) for name in ("n_treated", "n_control")]
        groups = zip(("Treated", "Control group"), sizes, means, strict=True)
        yield Grid(
            "The two groups",
            units(section),
            ["Group", "People", f"{'Rate of' if section.binary else 'Mean'} {section.outcome}"],
            [[Entry(text) for text in group] for group in groups],
            totals=[[Entry(section.effect_name), Entry(""), section.effect(row).entry]],
        )
