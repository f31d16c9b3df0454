"""What a rule that was fixed beforehand earns on these rows. Nothing here chooses."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from uplift_frames._errors import counted
from uplift_frames._plots.numbers import percent, rounded_percent
from uplift_frames._report.advice import arms_grid, shares_of_arms
from uplift_frames._report.blocks import TONES, Entry, Finding, Grid, Tone
from uplift_frames._report.cautions import Caution
from uplift_frames._report.contents import Contents
from uplift_frames._report.effects import effect_on
from uplift_frames._report.grids import segment_entry, segment_header
from uplift_frames._report.money import Money
from uplift_frames._report.promise import Promise, is_significantly_below, promise, scaled_budget
from uplift_frames._report.section import Section
from uplift_frames._report.wording import NO_ESTIMATE, Amount, Row, headcount, people
from uplift_frames._rules.forms import Allocation

_RIVALS = {
    "profit": "treating nobody",
    "vs_everybody": "treating everybody",
    "vs_best_arm": "giving everybody the best single treatment",
    "vs_random": "a random pick of as many",
}
"""The term of `policy` that is the rule's gain over each."""
_BASELINES = ("vs_everybody", "vs_best_arm")


@dataclass(frozen=True)
class Earnings:
    """The terms of `policy` in one segment, or added up over all of them."""

    contents: Contents
    terms: Mapping[str, Row]
    people: float
    selected: float
    is_whole: bool
    """Whether it covers the whole campaign, of which alone a rule promises anything."""

    @classmethod
    def of(cls, section: Section) -> "Earnings":
        terms = {row["term"]: row for row in section.rows("policy")}
        selected = (terms["share"]["estimate"] or 0) * section.people
        return cls(section.contents, terms, section.people, selected, not section.title)

    @classmethod
    def over(cls, sections: Sequence[Section]) -> "Earnings":
        """Those that have a profit, if any has."""
        each, contents = [cls.of(section) for section in sections], sections[0].contents
        each = [own for own in each if own.profit.estimate is not None] or each
        terms = {row["term"]: row for row in contents.tables["total"].iter_rows(named=True)}
        size, selected = sum(own.people for own in each), sum(own.selected for own in each)
        return cls(contents, terms, size, selected, len(each) == len(sections))

    @property
    def share(self) -> float:
        return round(self.selected / self.people, 12) if self.people else 0.0

    @property
    def money(self) -> Money:
        return Money.of(self.contents)

    @property
    def profit(self) -> Amount:
        return self.money.amount(self.terms["profit"])

    @property
    def of_arms(self) -> bool:
        return "vs_everybody" not in self.terms

    def rival(self, term: str) -> str:
        if term == "vs_best_arm" and self.contents.subject.split:
            return "giving everybody their segment's best single treatment"
        at_random = self.of_arms and term == "vs_random"
        return "the same treatments given at random" if at_random else _RIVALS[term]

    @property
    def gains(self) -> dict[str, Amount]:
        """Over each rival that is another choice than the rule itself."""
        same = {0.0: ["profit", "vs_random"], 1.0: ["vs_everybody", "vs_random"]}
        left_out = [] if self.of_arms and self.share else same.get(self.share, [])
        names = [name for name in _RIVALS if name in self.terms and name not in left_out]
        gains = {name: self.money.amount(self.terms[name]) for name in names}
        form = self.contents.rule.form if self.contents.rule else None
        if isinstance(form, Allocation) and form.everybody is not None:
            gains.pop("vs_random", None)
        return gains

    @property
    def cost(self) -> float:
        return float(self.terms["total_cost"]["estimate"])

    @property
    def promise(self) -> Promise | None:
        if not (self.is_whole and self.selected):
            return None
        return promise(self.contents, self.people, self.cost / self.selected)


def earned(found: Earnings) -> Iterator[Finding]:
    basis = found.money.basis(found.people)
    if found.profit.estimate is None:
        why = "those selected lack either treated people or a control group"
        yield Finding("unsure", f"No verdict: {why}.")
        return
    if not found.share:
        yield Finding("unsure", "The rule selects nobody, so it earns and costs nothing.", [basis])
    else:
        who = f"{people(found.selected)} ({rounded_percent(found.share)})"
        scale = f"It selects {who}, at a cost of {found.money(found.cost)}."
        yield Finding(*_headline(found), [*_expected(found), scale, basis])
    yield from _against_others(found)


def _headline(found: Earnings) -> tuple[Tone, str]:
    """A rule fell short if the profit that was expected lies above this test's interval."""
    profit, level, promised = found.profit, found.contents.level, found.promise
    then = promised.profit if promised else None
    earns = (
        f"it earns {profit.said(level)}" if profit.sign else f"its profit is {profit.said(level)}"
    )
    earns = f"it loses {(-profit).said(level)}" if profit.sign < 0 else earns
    if then is None:
        verdict = {1: "pays", 0: "is not shown to pay", -1: "failed"}[profit.sign]
        tone, answer = TONES[profit.sign], f"The rule {verdict}: {earns}."
    else:
        assert profit.estimate is not None
        tone, verdict = "good", "The rule held up"
        if profit.sign < 0 or (_is_short(profit, then) and profit.estimate <= 0):
            tone, verdict = "bad", "The rule failed"
        elif _is_short(profit, then):
            tone, verdict = "unsure", "The rule fell short"
        elif not profit.sign:
            tone, verdict = "unsure", "The test is inconclusive"
        answer = f"{verdict}: {earns}, where a profit of {then.value} was expected."
    for name in _BASELINES:
        if profit.sign > 0 and name in found.gains and found.gains[name].sign < 0:
            return "unsure", f"{answer} But {found.rival(name)} would earn more."
    return tone, answer


def _is_short(profit: Amount, then: Amount) -> bool:
    return profit.high is not None and then.estimate is not None and profit.high < then.estimate


def _expected(found: Earnings) -> Iterator[str]:
    record, promised = found.contents.rule and found.contents.rule.record, found.promise
    if promised is None:
        if record and found.is_whole and record.origin != "choose":
            change = "edited" if record.origin == "edit" else "fitted to an audience"
            yield f"The rule was {change} after it was chosen, so it has no promise to keep."
        return
    prices = promised.chosen_at and found.money.prices(promised.chosen_at)
    if (then := promised.profit) is None:
        yield f"It was chosen with {prices}, so its promise cannot be compared with this profit."
        return
    now = found.profit
    if _is_short(now, then):
        pays = "It still pays, but" if now.sign > 0 else "A loss cannot be ruled out, and"
        if is_significantly_below(now, then):
            said = "the shortfall is more than chance would explain."
        else:
            said = "the promise was too high, perhaps by chance in the first trial."
        yield said.capitalize() if now.sign < 0 else f"{pays} {said}"
    elif is_significantly_below(then, now):
        yield "That is significantly more than was expected."
    elif now.low is None:
        yield "Too few people responded for a test of that profit."
    elif now.sign > 0:
        yield "The two are not significantly different."
    elif not now.sign:
        yield "Neither a loss nor the expected profit can be ruled out. A larger trial would tell."
    yield (
        f"For a campaign of this size it promised {then.said(promised.level)}, from treating "
        f"{rounded_percent(promised.share)} of people."
    )
    if prices:
        yield f"That promise is repriced: the rule was chosen with {prices}."


def over_budget(found: Earnings) -> Iterator[Caution]:
    budget = scaled_budget(
        found.contents.rule.record if found.contents.rule else None, found.people
    )
    money = found.money
    if budget is None or found.terms["total_cost"]["estimate"] is None:
        return
    if money.round(found.cost) > money.round(budget):
        yield Caution(
            f"The rule costs {money(found.cost)}, which is above its budget of {money(budget)} for "
            "a campaign of this size.",
            withholds=False,
            warnings=["rule.for_audience(df, budget=...) gives a rule that keeps to a budget."],
        )


def _against_others(found: Earnings) -> Iterator[Finding]:
    """One that beats the rule comes first."""
    gains = [(found.rival(name), gain) for name, gain in found.gains.items() if name != "profit"]
    known = sorted((g for g in gains if g[1].estimate is not None), key=lambda g: g[1].sign >= 0)
    said = [_against(rival, gain, found.contents.level) for rival, gain in known]
    if unknown := [rival for rival, gain in gains if gain.estimate is None]:
        said.append(f"These rows cannot set it against {' or '.join(unknown)}.")
    if said:
        yield Finding("bad" if known and known[0][1].sign < 0 else "neutral", said[0], said[1:])


def _against(rival: str, gain: Amount, level: float) -> str:
    if gain.is_exact and not gain.estimate:
        return f"It earns the same as {rival}."
    if gain.low is None:
        return f"Its gain over {rival} is {gain.said(level)}."
    if not gain.sign:
        return f"It is not significantly different from {rival}: its gain is {gain.said(level)}."
    if gain.sign > 0:
        return f"It beats {rival} by {gain.said(level)}."
    return f"It does worse than {rival}, by {(-gain).said(level)}."


def effect(section: Section) -> Iterator[Finding]:
    for row in section.rows("policy"):
        if row["term"] == "effect":
            yield from (
                Finding("neutral", s) for s in effect_on(section, "Among those selected", row)
            )


def left_out(sections: Sequence[Section]) -> Iterator[Finding]:
    lost = [each for each in sections if Earnings.of(each).profit.estimate is None]
    if 0 < len(lost) < len(sections):
        who = f"{people(sum(each.people for each in lost))} in {counted(len(lost), 'segment')}"
        yield Finding("unsure", f"The total leaves out {who}, where an arm is missing.")


def arms(sections: Sequence[Section]) -> Iterator[Finding]:
    """Each arm's share, for a rule of arms."""
    return (Finding("neutral", said) for said in shares_of_arms(sections))


def grids(section: Section) -> Iterator[Grid]:
    found, level = Earnings.of(section), percent(section.level)
    money, profit = found.money, found.profit
    if profit.estimate is None:
        return
    rows = [[Entry(f"Over {found.rival(n)}"), gain.entry] for n, gain in found.gains.items()]
    note = f"{money.basis(found.people)} Each gain stands above its {level} confidence interval."
    yield Grid("Against other choices", note, ["Comparison", "The rule's gain"], rows)
    if found.share:
        treated = {name: found.terms[name]["estimate"] for name in ("incremental", "total_cost")}
        yield money.ledger(found.people, treated | {"n": found.selected}, profit)
    yield from arms_grid(section)


def segments(sections: Sequence[Section], total: Earnings | None) -> Grid:
    def figures(found: Earnings) -> list[Entry]:
        profit, share = found.profit, Entry(rounded_percent(found.share))
        if profit.estimate is None:
            return [Entry(NO_ESTIMATE), *[Entry("")] * 4]
        if not found.share:
            return [Entry("nobody"), *[Entry("")] * 4]
        pays = Entry({1: "yes", 0: "no", -1: "no, it loses"}[profit.sign], tone=TONES[profit.sign])
        cost = Entry(money(found.cost))
        return [share, Entry(headcount(found.selected)), cost, profit.entry, pays]

    money, blank = Money.of(sections[0].contents), [Entry("no verdict"), *[Entry("")] * 4]
    rows = [[segment_entry(s), *(blank if s.biased else figures(Earnings.of(s)))] for s in sections]
    return Grid(
        "The segments",
        f"{money.basis(sum(each.people for each in sections))} Each profit stands above its "
        f"{percent(sections[0].level)} confidence interval, and is rounded on its own.",
        [segment_header(sections[0]), "Selected", "People", "Cost", "Profit", "Shown to pay"],
        rows,
        2,
        [[Entry("Total"), *figures(total)]] if total else [],
    )
