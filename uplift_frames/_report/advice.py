"""The advice of `choose`. It is a recommendation only where its profit is significant."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from uplift_frames._plots.numbers import percent, rounded_percent
from uplift_frames._report.blocks import Entry, Finding, Grid
from uplift_frames._report.grids import segment_entry, segment_header, verdict_entry, verdict_header
from uplift_frames._report.money import Money
from uplift_frames._report.section import Section
from uplift_frames._report.statement import whom
from uplift_frames._report.wording import NO_ESTIMATE, Amount, Row, headcount, people, quoted
from uplift_frames._rules.forms import Allocation

_WIDE_RANGE = 0.05
_NO_MODEL = "Picking people by their scores is not expected to earn more, so the rule reads none."
_BASELINES = {
    None: "the best choice without a model in each segment",
    "nobody": "treating nobody",
    "everybody": "treating everybody",
    "random": "a random pick of the same cost",
}
_OVER = {"nobody": "treating nobody", "everybody": "treating everybody", "random": "a random pick"}


def total_of(sections: Sequence[Section]) -> Row | None:
    """The whole campaign, as a row of `cutoff`. None if any segment's advice is withheld."""
    record = sections[0].contents.advice
    if record is None or record.share is None or any(each.withholds for each in sections):
        return None
    chosen = [choice for each in sections if (choice := each.choice)]
    own = ("share", "pays", "baseline", "gain", "gain_low", "gain_high")
    return (
        {name: sum(row[name] for row in chosen) for name in ("n", "total_cost")}
        | {name: getattr(record, name) for name in own}
        | {
            "estimate": record.profit,
            "conf_low": record.profit_low,
            "conf_high": record.profit_high,
        }
    )


def advice(section: Section, total: Row | None) -> Iterator[Finding]:
    if (choice := section.choice) is None:
        if section.withholds:
            why = "The treated and the control group are not comparable, so any profit is biased."
            yield Finding("unsure", "No advice on whom to treat.", [why])
        return
    money = Money.of(section.contents)
    within = "" if money.terms.budget is None else " within the budget"
    everybody = list(_treating_everybody(section, choice, money))
    closing = [*everybody, money.basis(section.people)]
    if not choice["share"]:
        yield _nobody(section, choice, within, closing)
        return

    assert section.contents.rule is not None
    is_model = section.uses_model
    states = is_model and not section.contents.arms
    rule = f"The rule selects {whom(section.contents.rule, section.segment)}." if states else ""
    action, earns = _action(section, choice), money.amount(choice).said(section.level)
    details = [
        _scale(choice, money),
        *shares_of_arms([section] * is_model),
        *_against_baseline(section, choice, money),
        *_optimism(choice, money),
        *_other_model(section, choice, within),
    ]
    # Among many segments one may pass by chance, so the total must pay too.
    if choice["pays"] and (total is None or total["pays"]):
        answer = f"{action[0].upper()}{action[1:]}, for a profit of {earns}."
        yield Finding("good", answer, [*details, *_doubts(section, choice), *closing], rule)
        return
    answer, why = _unproven(choice)
    if choice["pays"]:
        answer = "This segment pays on its own, but the campaign as a whole may not."
        why = "Among several segments, one may look profitable by chance."
    elif is_model and _everybody_pays(section, choice, money):
        answer = "Treating everybody pays, and the model's rule is not shown to do better."
    elif section.title:
        though = ", though the campaign as a whole does" * bool(total and total["pays"])
        answer = f"This segment may not pay{though}."
    best = f"The best choice tried{within} would {action}, with a profit of {earns}."
    yield Finding("unsure", answer, [best, why, *details, *closing], rule)


def _action(section: Section, choice: Row) -> str:
    assert section.contents.rule is not None
    if isinstance(form := section.contents.rule.form, Allocation):
        if form.everybody is not None:
            return f"give everybody {quoted(form.everybody)}"
        return "give each person the treatment that the scores pick"
    if not section.uses_model:
        return "treat everybody"
    top = f"treat the top {rounded_percent(choice['share'])}"
    top += " (the lowest scores)" * section.contents.subject.lower_is_better
    if section.ranks_by_profit:
        return f"{top} by predicted return on cost{section.by_model(choice['model'], 'from')}"
    return top + section.by_model(choice["model"])


def _nobody(section: Section, choice: Row, within: str, details: Sequence[str]) -> Finding:
    if choice["baseline"] == "random":
        answer = "Treating everybody is expected to earn a profit, but is over budget."
        unranked = f"No cutoff of a ranking{within} is expected to earn one."
        pick = "A random pick that fits the budget would earn its share of that profit."
        said = [*[unranked] * section.contents.ranks, *[pick] * bool(section.contents.arms)]
        return Finding("unsure", answer, [*said, *details])
    if section.title and section.contents.advice and not section.contents.advice.share:
        answer = "Nobody is selected here, as the campaign as a whole is not shown to pay."
        return Finding("bad", answer, details)
    why = f"no cutoff{within} is" if section.contents.ranks else "the treatment is not"
    why = f"no treatment{within} is" if section.contents.arms else why
    return Finding("bad", f"Treat nobody: {why} expected to earn a profit.", details)


def total_advice(sections: Sequence[Section], total: Row | None) -> Finding:
    """Of all segments together."""
    money, level = Money.of(sections[0].contents), sections[0].level
    if total is None:
        count = sum(each.choice is None for each in sections)
        answer = f"No advice for the campaign as a whole: {count} of {len(sections)} segments"
        return Finding("unsure", f"{answer} {'has' if count == 1 else 'have'} no verdict.")
    basis = money.basis(sum(each.people for each in sections))
    if not total["share"]:
        if any(each.choice and each.choice["baseline"] == "random" for each in sections):
            answer = "Where treating everybody is expected to earn a profit, it is over budget."
            return Finding("unsure", answer, ["Each segment says what a random pick earns.", basis])
        return Finding("bad", "Treat nobody: the campaign as a whole is not shown to pay.", [basis])
    count = sum(bool(each.choice and each.choice["share"]) for each in sections)
    who = f"{rounded_percent(total['share'])} of people, in {count} of {len(sections)} segments"
    who = "everybody" if total["share"] == 1 else who
    earns, details = money.amount(total).said(level), [_scale(total, money), basis]
    if any(each.uses_model for each in sections):
        details.insert(1, _gain(total, money, level))
    elif sections[0].contents.ranks:
        details.insert(1, _NO_MODEL)
    if total["pays"]:
        return Finding("good", f"Treat {who}, for a profit of {earns}.", details)
    answer, why = _unproven(total)
    best = f"The best choice tried would treat {who}, with a profit of {earns}."
    return Finding("unsure", answer, [best, why, *details])


def _unproven(choice: Row) -> tuple[str, str]:
    """The answer for a profit that is not significant, and the reason."""
    if choice["conf_low"] is None:
        return "The campaign may not pay.", "Too few people responded for a test of that profit."
    return "The campaign may not pay.", "A loss cannot be ruled out."


def _against_baseline(section: Section, choice: Row, money: Money) -> Iterator[str]:
    if not section.uses_model:
        if section.contents.ranks:
            yield _NO_MODEL
        if (arms := len(section.contents.arms)) > 1:
            yield f"The confidence interval allows for picking the best of {arms} treatments."
    elif choice["baseline"] == "nobody" and choice["gain_low"] == choice["conf_low"]:
        yield "With no model the best choice is to treat nobody, so the model adds all the profit."
    else:
        yield _gain(choice, money, section.level)


def _gain(choice: Row, money: Money, level: float) -> str:
    gain = money.amount(choice, "gain")
    baseline = _BASELINES.get(choice["baseline"], f"giving everybody {quoted(choice['baseline'])}")
    if gain.estimate is not None and gain.estimate < 0:
        return f"The model is not shown to beat {baseline}: its gain is {gain.said(level)}."
    verdict = f"That gain is {'' if gain.sign > 0 else 'not '}significant."
    verdict = "Too few people responded for a test of that gain." if gain.low is None else verdict
    if choice["baseline"] == "nobody":  # its bound also holds against treating everybody
        return f"The model adds {gain.said(level)} to the best choice without one. {verdict}"
    # The baseline's profit is corrected too, so it may differ from the one that these rows show.
    without = money(money.round(choice["estimate"]) - money.round(choice["gain"]))
    return f"The model adds {gain.said(level)} to the {without} expected from {baseline}. {verdict}"


def shares_of_arms(sections: Sequence[Section]) -> Iterator[str]:
    if given := given_arms(sections):
        everyone = sum(given.values())
        parts = [
            f"{quoted(arm)} to {rounded_percent(n / everyone)}" for arm, n in given.items() if n
        ]
        if len(parts) > 1:
            yield f"It gives {', '.join(parts[:-1])} and {parts[-1]}."


def given_arms(sections: Sequence[Section]) -> dict[str, float]:
    """The people in the campaign who get each arm from a rule of arms."""
    given: dict[str, float] = {}
    for section in sections:
        for row in section.rows("arms"):
            given[row["given_arm"]] = given.get(row["given_arm"], 0) + row["n"] * section.scale
    return given


def arms_grid(section: Section) -> Iterator[Grid]:
    if given := given_arms([section]):
        rows = [
            [Entry(arm), Entry(rounded_percent(n / section.people)), Entry(headcount(n))]
            for arm, n in given.items()
        ]
        yield Grid("Who gets which treatment", "", ["Treatment", "Share", "People"], rows)


def _scale(choice: Row, money: Money) -> str:
    return f"That is {people(choice['n'])} treated, at a cost of {money(choice['total_cost'])}."


def _optimism(choice: Row, money: Money) -> Iterator[str]:
    if optimism := money.round(choice["naive"]) - money.round(choice["estimate"]):
        seen = money(choice["naive"])
        yield f"These rows show {seen}, less {money(optimism)} for the winner's curse."


def _other_model(section: Section, choice: Row, within: str) -> Iterator[str]:
    if not (section.uses_model and section.models):
        return
    best, (own,) = section.models[0], section.rows("summary", choice["model"])
    if own["behind_best"]:
        yield (
            f"{quoted(best['model'])} has the highest Qini coefficient, which weighs the whole "
            f"ranking, but {quoted(own['model'])} earns more at its best cutoff{within}."
        )
        checks = section.rows("check", best["model"])
        if any(row["check"] == "ties" and row["status"] == "warn" for row in checks):
            yield "A curve may be higher inside a tie, but a rule cannot split one."


def _doubts(section: Section, choice: Row) -> Iterator[str]:
    low, high, share = choice["share_low"], choice["share_high"], choice["share"]
    if section.uses_model and section.models and low is not None and high - low >= _WIDE_RANGE:
        # The ends are rounded as the share is, so that it cannot fall outside them.
        start = f"from {rounded_percent(min(low, share))} to" if low else "up to"
        span = f"{start} {rounded_percent(max(high, share))}"
        yield f"The best share to treat is uncertain, and may lie anywhere {span}."


def _everybody(section: Section) -> Row | None:
    """The row of `profit` in which everybody is treated, if it has an estimate."""
    rows = section.rows("profit", section.leader if section.models else None)
    return rows[-1] if rows and rows[-1]["estimate"] is not None else None


def _everybody_pays(section: Section, choice: Row, money: Money) -> bool:
    row = _everybody(section)
    return row is not None and choice["baseline"] == "everybody" and money.amount(row).sign > 0


def _treating_everybody(section: Section, choice: Row, money: Money) -> Iterator[str]:
    if (row := _everybody(section)) is None or (choice["share"] and not section.uses_model):
        return
    earns, budget = _would_earn(money.amount(row), section.level), section.budget
    yield f"Treating everybody{_over_budget(section, row, money)} {earns}."
    if budget is not None and choice["baseline"] == "random" and not choice["share"]:
        part = budget / row["total_cost"]
        own = replace(Amount.of(row, scale=part), given_places=money.places)
        pick = f"A random pick of {people(part * section.people)} fits the budget"
        yield f"{pick}, and {_would_earn(own, section.level)}."


def _over_budget(section: Section, row: Row, money: Money) -> str:
    is_over = section.budget is not None and row["total_cost"] > section.budget
    return f", which costs {money(row['total_cost'])} and so is over budget," * is_over


def _would_earn(profit: Amount, level: float) -> str:
    if profit.low is None:
        return f"shows a profit of {profit.said(level)}"
    if profit.sign < 0:
        return f"would lose {(-profit).said(level)}"
    if profit.sign > 0 or profit.is_exact:
        return f"would earn {profit.said(level)}"
    return f"could gain or lose: {profit.said(level)}"


def arm_for_everybody(section: Section) -> Iterator[Finding]:
    if section.contents.arms and (row := _everybody(section)):
        money = Money.of(section.contents)
        earns = _would_earn(money.amount(row), section.level)
        who = f"all {people(section.people)}{_over_budget(section, row, money)}"
        yield Finding("neutral", f"Giving {quoted(section.arm)} to {who} {earns}.")


def ledger(section: Section) -> Iterator[Grid]:
    if (choice := section.choice) and choice["share"]:
        money = Money.of(section.contents)
        yield money.ledger(section.people, choice, money.amount(choice), choice["naive"])


def segments(sections: Sequence[Section], total: Row | None) -> Grid:
    first, has_gains = sections[0], any(each.uses_model for each in sections)
    money, blank = Money.of(first.contents), [Entry("")] * (4 + has_gains)

    def figures(row: Row, uses_model: bool) -> list[Entry]:
        amounts = [Entry(headcount(row["n"])), Entry(money(row["total_cost"]))]
        pays = Entry("yes", tone="good") if row["pays"] else Entry("no", tone="unsure")
        gain = money.amount(row, "gain").entry if uses_model else Entry("")
        if uses_model and row["baseline"] in _OVER:
            gain = gain._replace(below=f"{gain.below} over {_OVER[row['baseline']]}".strip())
        return [*amounts, money.amount(row).entry, pays, *[gain] * has_gains]

    def entries(section: Section) -> list[Entry]:
        start, choice = [segment_entry(section), verdict_entry(section)], section.choice
        if choice is None or not choice["share"]:
            whom = "no advice" if section.withholds else "nobody" if choice else NO_ESTIMATE
            return [*start, Entry(whom), *blank]
        top = Entry("everybody")
        if section.uses_model:
            model = section.by_model(choice["model"]).strip()
            top = Entry(f"top {rounded_percent(choice['share'])}", model)
        return [*start, top, *figures(choice, section.uses_model)]

    def line(name: str, amount: float) -> list[Entry]:
        return [Entry(name), *blank[:4], Entry(money(amount)), *blank[3:]]

    note = money.basis(sum(each.people for each in sections))
    note += f" Each profit stands above its {percent(first.level)} confidence interval."
    totals = []
    if total and total["share"]:
        parts = sum(money.round(row["estimate"]) for each in sections if (row := each.choice))
        if change := money.round(total["estimate"]) - parts:
            totals = [line("Sum", parts), line("Correction", change)]
            note += (
                " The total is corrected for the winner's curse as a whole, so it differs from "
                "the sum of the segments."
            )
        whole = Entry(rounded_percent(total["share"]))
        totals.append([Entry("Total"), Entry(""), whole, *figures(total, has_gains)])
    treat = "Treat" if total and total["pays"] else "Best choice"
    names = [segment_header(first), verdict_header(first), treat, "People", "Cost", "Profit"]
    names += ["Shown to pay", *["The model adds"] * has_gains]
    return Grid("The segments", note, names, [entries(each) for each in sections], 3, totals)
