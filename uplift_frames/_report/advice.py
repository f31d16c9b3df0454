"""The advice of `choose`. It is a recommendation only where the campaign is shown to pay."""

from collections.abc import Iterator, Sequence

from uplift_frames._plots.numbers import percent, rounded, rounded_percent
from uplift_frames._report.blocks import Entry, Finding, Grid, Tone
from uplift_frames._report.grids import ranking_entry, segment_entry, segment_header
from uplift_frames._report.money import Money
from uplift_frames._report.section import Section
from uplift_frames._report.statement import whom
from uplift_frames._report.wording import NO_ESTIMATE, Row, headcount, people, quoted

_WIDE_RANGE = 0.05
_PAYS: dict[bool, tuple[str, Tone]] = {
    True: ("yes", "good"),
    False: ("no", "unsure"),
}


def total_of(sections: Sequence[Section]) -> Row | None:
    """The whole campaign, as a row of `cutoff`. None if any segment's advice is withheld."""
    record = sections[0].contents.advice
    if record is None or record.share is None or any(each.withholds for each in sections):
        return None
    chosen = [choice for each in sections if (choice := each.choice)]
    return {name: sum(row[name] for row in chosen) for name in ("n", "total_cost")} | {
        "share": record.share,
        "estimate": record.profit,
        "conf_low": record.profit_low,
        "conf_high": record.profit_high,
        "pays": record.pays,
    }


def advice(section: Section, total: Row | None) -> Iterator[Finding]:
    if (choice := section.choice) is None:
        if section.withholds:
            why = "The choice that looks best compares people who are not alike."
            yield Finding("unsure", "No advice on whom to treat.", [why])
        return
    money, share = Money.of(section.contents), choice["share"]
    within = "" if money.terms.budget is None else " within the budget"
    closing = [*_treating_everyone(section, choice, money), money.basis(section.people)]
    if not share:
        answer = f"The campaign is not shown to pay at any depth{within}."
        if section.title and section.contents.advice and not section.contents.advice.share:
            answer = "Nobody is selected here, as the campaign as a whole is not shown to pay."
        yield Finding("bad", answer, closing)
        return

    assert section.contents.rule is not None
    rule = f"The rule selects {whom(section.contents.rule, section.segment)}."
    who = f"the top {rounded_percent(share)}{section.by_model(choice['model'])}"
    who = "everyone" if share == 1 else who
    earns = f"a profit of {money.amount(choice).said(section.level)}"
    scale = [
        _scale(choice, money),
        *_optimism(choice, money),
        *_other_model(section, choice, within),
    ]
    # Among many segments one may pass by luck, so the total must pay too.
    if choice["pays"] and (total is None or total["pays"]):
        details = [*scale, *_doubts(section, choice), *closing]
        yield Finding("good", f"Treat {who}, for {earns}.", details, rule)
        return
    answer, why = _unproven(choice, money)
    if choice["pays"]:
        why = "This segment looks good alone, but among several that could be luck."
    elif total and total["pays"] and section.title:
        answer = "This segment may not pay, though the campaign as a whole does."
    best = f"The best of the choices tried{within} is {who}, with {earns}."
    yield Finding("unsure", answer, [best, why, *scale, *closing], rule)


def total_advice(sections: Sequence[Section], total: Row | None) -> Finding:
    """Of all segments together."""
    money, level = Money.of(sections[0].contents), sections[0].level
    if total is None:
        count = sum(each.choice is None for each in sections)
        answer = f"No advice for the campaign as a whole: {count} of {len(sections)} segments"
        return Finding("unsure", f"{answer} {'has' if count == 1 else 'have'} no verdict.")
    basis = money.basis(sum(each.people for each in sections))
    if not total["share"]:
        return Finding("bad", "The campaign as a whole is not shown to pay.", [basis])
    count = sum(bool(each.choice and each.choice["share"]) for each in sections)
    who = f"{rounded_percent(total['share'])} of people, in {count} of {len(sections)} segments"
    earns = f"a profit of {money.amount(total).said(level)}"
    if total["pays"]:
        return Finding("good", f"Treat {who}, for {earns}.", [_scale(total, money), basis])
    answer, why = _unproven(total, money)
    best = f"The best of the choices tried selects {who}, with {earns}."
    return Finding("unsure", answer, [best, why, _scale(total, money), basis])


def _unproven(choice: Row, money: Money) -> tuple[str, str]:
    """The answer for a profit that is not shown, and the reason."""
    clear = money.amount(choice).sign > 0
    if choice["conf_low"] is None:
        return "The campaign may not pay.", "Too few people responded for a test of it."
    picked = ", since that choice was picked from these same data" * clear
    return "The campaign may not pay.", f"A loss cannot be ruled out{picked}."


def _scale(choice: Row, money: Money) -> str:
    return f"That is {people(choice['n'])}, at a cost of {money(choice['total_cost'])}."


def _optimism(choice: Row, money: Money) -> Iterator[str]:
    if luck := money.round(choice["naive"]) - money.round(choice["estimate"]):
        yield f"These rows show {money(choice['naive'])}, less {money(luck)} for luck in choosing."


def _other_model(section: Section, choice: Row, within: str) -> Iterator[str]:
    best, (own,) = section.models[0], section.rows("summary", choice["model"])
    if choice["share"] < 1 and own["behind_best"]:
        yield (
            f"{quoted(best['model'])} has the highest Qini score, which weighs the whole ranking, "
            f"but {quoted(own['model'])} earns more at its best depth{within}."
        )
        checks = section.rows("check", best["model"])
        if any(row["check"] == "ties" and row["status"] == "warn" for row in checks):
            yield "A curve may be higher inside a tie, but a rule cannot split one."


def _doubts(section: Section, choice: Row) -> Iterator[str]:
    unproven = [row["model"] for row in section.judged("same", "worse")]
    if choice["share"] < 1 and choice["model"] in unproven:
        yield "A random pick of as many people might earn as much."
    low, high = choice["share_low"], choice["share_high"]
    if low is not None and high - low >= _WIDE_RANGE:
        start = f"from {rounded(100 * low, 2)}% to" if low else "up to"
        span = f"{start} {rounded(100 * high, 2)}%"
        yield f"The best depth is uncertain, and may lie anywhere {span}."


def _treating_everyone(section: Section, choice: Row, money: Money) -> Iterator[str]:
    end, budget = section.rows("profit", section.leader)[-1], money.terms.budget
    if choice["share"] == 1 or end["estimate"] is None:
        return
    profit, level = money.amount(end), section.level
    too_dear = budget is not None and end["total_cost"] > budget
    if profit.sign < 0:
        outcome = f"would lose {(-profit).said(level)}"
    elif profit.sign > 0 or profit.is_exact:
        outcome = f"would earn {profit.said(level)}"
    else:
        outcome = f"could gain or lose: {profit.said(level)}"
    yield f"Treating everyone{', which the budget does not allow,' * too_dear} {outcome}."


def ledger(section: Section) -> Iterator[Grid]:
    if (choice := section.choice) and choice["share"]:
        money = Money.of(section.contents)
        yield money.ledger(section.people, choice, money.amount(choice), choice["naive"])


def segments(sections: Sequence[Section], total: Row | None) -> Grid:
    money = Money.of(sections[0].contents)

    def figures(row: Row) -> list[Entry]:
        pays, tone = _PAYS[row["pays"]]
        amounts = [Entry(headcount(row["n"])), Entry(money(row["total_cost"]))]
        return [*amounts, money.amount(row).entry, Entry(pays, tone=tone)]

    def entries(section: Section) -> list[Entry]:
        start, choice = [segment_entry(section), ranking_entry(section)], section.choice
        if choice is None or not choice["share"]:
            whom = "no advice" if section.withholds else "nobody" if choice else NO_ESTIMATE
            return [*start, Entry(whom), *[Entry("")] * 4]
        if choice["share"] == 1:
            return [*start, Entry("everyone"), *figures(choice)]
        top = f"top {rounded_percent(choice['share'])}"
        return [*start, Entry(top, section.by_model(choice["model"]).strip()), *figures(choice)]

    def line(name: Entry, amount: float) -> list[Entry]:
        return [name, *[Entry("")] * 4, Entry(money(amount)), Entry("")]

    note = money.basis(sum(each.people for each in sections))
    note += f" Each profit stands above its {percent(sections[0].level)} interval."
    totals = []
    if total and total["share"]:
        parts = sum(money.round(row["estimate"]) for each in sections if (row := each.choice))
        if change := money.round(total["estimate"]) - parts:
            totals = [line(Entry("Sum"), parts), line(Entry("Luck"), change)]
            note += (
                " Each segment's profit keeps a little luck, which adds up. So the total is "
                "corrected as a whole, and differs from their sum."
            )
        whole = Entry(rounded_percent(total["share"]))
        totals.append([Entry("Total"), Entry(""), whole, *figures(total)])
    treat = "Treat" if total and total["pays"] else "Best choice tried"
    names = [segment_header(sections[0]), "Ranking", treat, "People", "Cost", "Profit"]
    rows = [entries(section) for section in sections]
    return Grid("The segments", note, [*names, "Shown to pay"], rows, 3, totals)
