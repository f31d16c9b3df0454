"""What a rule that was fixed beforehand earns on these rows. Nothing here chooses."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from uplift_frames._errors import counted
from uplift_frames._plots.numbers import percent, rounded_percent
from uplift_frames._report.blocks import Entry, Finding, Grid, Tone
from uplift_frames._report.contents import Contents
from uplift_frames._report.grids import segment_entry, segment_header
from uplift_frames._report.money import Money
from uplift_frames._report.ranking import effect_on
from uplift_frames._report.section import Section
from uplift_frames._report.wording import NO_ESTIMATE, Amount, Row, headcount, people, quoted
from uplift_frames._rules.forms import Allocation

_RIVALS = {
    "profit": "treating nobody",
    "vs_everybody": "treating everybody",
    "vs_random": "a random pick of as many",
}
"""The term of `policy` that is the rule's gain over each."""
_TONES: dict[int, Tone] = {1: "good", 0: "unsure", -1: "bad"}


@dataclass(frozen=True)
class Earnings:
    """The terms of `policy` in one segment, or added up over all of them."""

    contents: Contents
    terms: Mapping[str, Row]
    people: float
    selected: float

    @classmethod
    def of(cls, section: Section) -> "Earnings":
        terms = {row["term"]: row for row in section.rows("policy")}
        selected = (terms["share"]["estimate"] or 0) * section.people
        return cls(section.contents, terms, section.people, selected)

    @classmethod
    def over(cls, sections: Sequence[Section]) -> "Earnings":
        """Those that have a profit, if any has."""
        each, contents = [cls.of(section) for section in sections], sections[0].contents
        each = [own for own in each if own.profit.estimate is not None] or each
        terms = {row["term"]: row for row in contents.tables["total"].iter_rows(named=True)}
        return cls(contents, terms, sum(e.people for e in each), sum(e.selected for e in each))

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
        at_random = self.of_arms and term == "vs_random"
        return "the same arms given at random" if at_random else _RIVALS[term]

    @property
    def gains(self) -> dict[str, Amount]:
        """Over each rival that is another choice than the rule itself."""
        same = {0.0: ["profit", "vs_random"], 1.0: ["vs_everybody", "vs_random"]}
        left_out = [] if self.of_arms and self.share else same.get(self.share, [])
        names = [name for name in _RIVALS if name in self.terms and name not in left_out]
        return {name: self.money.amount(self.terms[name]) for name in names}

    @property
    def per_person(self) -> Amount:
        return Amount.of(self.terms["profit"], scale=1 / self.people)


def earned(found: Earnings) -> Iterator[Finding]:
    profit, level, basis = found.profit, found.contents.level, found.money.basis(found.people)
    if profit.estimate is None:
        yield Finding("unsure", "No verdict: some of those selected lack one of the arms.")
        return
    if not found.share:
        yield Finding("unsure", "The rule selects nobody, so it earns and costs nothing.", [basis])
    else:
        answer = {
            1: f"The rule pays: it earns {profit.said(level)}.",
            0: f"The rule is not shown to pay: its profit is {profit.said(level)}.",
            -1: f"The rule does not pay: it loses {(-profit).said(level)}.",
        }[profit.sign]
        cost = found.money(found.terms["total_cost"]["estimate"])
        who = f"{people(found.selected)} ({rounded_percent(found.share)})"
        details = [f"It selects {who}, at a cost of {cost}.", basis]
        yield Finding(_TONES[profit.sign], answer, details)
    yield from _against_others(found)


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
    if not gain.sign:
        return f"It cannot be told from {rival}: its gain is {gain.said(level)}."
    verb, size = ("beats", gain) if gain.sign > 0 else ("falls short of", -gain)
    return f"It {verb} {rival} by {size.said(level)}."


def expected(found: Earnings) -> Iterator[Finding]:
    """Per person, since the two trials may differ in size."""
    record = found.contents.rule.record if found.contents.rule else None
    if record is None or record.profit is None or not record.share or found.profit.estimate is None:
        return
    now, profit = found.per_person, (record.profit, record.profit_low, record.profit_high)
    estimate, low, high = (None if each is None else each / record.people for each in profit)
    terms = found.money.terms
    cost = _costs_of_arms(found.contents) if record.cost is None else record.cost
    chosen_at = terms._replace(value=record.value, cost=cost, incurred=record.incurred)
    then = Amount(estimate, low, high, now.places if chosen_at == terms else None)
    answer = (
        f"Per person in the campaign, it earns {now.said(found.contents.level)}, where "
        f"{then.value} was expected when it was chosen."
    )
    if chosen_at != terms:
        why = f"The two differ in their prices: it was chosen with {found.money.prices(chosen_at)}."
    elif _is_below(now, then) or _is_below(then, now):
        why = f"That is clearly {'less' if _is_below(now, then) else 'more'} than was expected."
    else:
        why = "Any difference could be chance."
    yield Finding(
        "neutral",
        answer,
        [why, f"In that trial it selected {rounded_percent(record.share)} of people."],
    )


def _costs_of_arms(contents: Contents) -> dict[str, float | str]:
    """Those that a rule of arms was chosen at. An arm that it never gives keeps the call's."""
    assert contents.rule is not None
    assert contents.terms is not None
    form, now = contents.rule.form, contents.terms.cost
    arms = form.arms if isinstance(form, Allocation) else ()
    own = {str(a.label): a.cost if isinstance(a.cost, float) else str(a.cost) for a in arms}
    return {**now, **own} if isinstance(now, Mapping) else own


def _is_below(one: Amount, other: Amount) -> bool:
    """By more than the margins of two independent estimates allow."""
    if one.estimate is None or one.high is None or other.estimate is None or other.low is None:
        return False
    margin = math.hypot(one.high - one.estimate, other.estimate - other.low)
    return other.estimate - one.estimate > margin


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
    if given := _given(sections):
        everyone = sum(given.values())
        parts = [f"{quoted(arm)} to {rounded_percent(n / everyone)}" for arm, n in given.items()]
        yield Finding("neutral", f"It gives {', '.join(parts[:-1])} and {parts[-1]}.")


def _given(sections: Sequence[Section]) -> dict[str, float]:
    given: dict[str, float] = {}
    for row in (row for section in sections for row in section.rows("arms")):
        given[row["given_arm"]] = (
            given.get(row["given_arm"], 0) + row["n"] * sections[0].contents.scale
        )
    return given


def grids(section: Section) -> Iterator[Grid]:
    found, level = Earnings.of(section), percent(section.level)
    money, profit = found.money, found.profit
    if profit.estimate is None:
        return
    rows = [[Entry(found.rival(n).capitalize()), gain.entry] for n, gain in found.gains.items()]
    note = f"{money.basis(found.people)} Each gain stands above its {level} interval."
    yield Grid("Against other choices", note, ["Choice", "The rule's gain"], rows)
    if found.share:
        treated = {name: found.terms[name]["estimate"] for name in ("incremental", "total_cost")}
        yield money.ledger(found.people, treated | {"n": found.selected}, profit)
    if given := _given([section]):
        rows = [
            [Entry(arm), Entry(rounded_percent(n / found.people)), Entry(headcount(n))]
            for arm, n in given.items()
        ]
        yield Grid("Who gets which arm", "", ["Arm", "Share", "People"], rows)


def segments(sections: Sequence[Section], total: Earnings | None) -> Grid:
    def figures(found: Earnings) -> list[Entry]:
        profit, share = found.profit, Entry(rounded_percent(found.share))
        if profit.estimate is None:
            return [Entry(NO_ESTIMATE), *[Entry("")] * 4]
        if not found.share:
            return [Entry("nobody"), *[Entry("")] * 4]
        pays = Entry({1: "yes", 0: "no", -1: "no, it loses"}[profit.sign], tone=_TONES[profit.sign])
        cost = Entry(money(found.terms["total_cost"]["estimate"]))
        return [share, Entry(headcount(found.selected)), cost, profit.entry, pays]

    money, blank = Money.of(sections[0].contents), [Entry("no verdict"), *[Entry("")] * 4]
    rows = [[segment_entry(s), *(blank if s.biased else figures(Earnings.of(s)))] for s in sections]
    return Grid(
        "The segments",
        f"{money.basis(sum(each.people for each in sections))} Each profit stands above its "
        f"{percent(sections[0].level)} interval, and is rounded on its own.",
        [segment_header(sections[0]), "Selected", "People", "Cost", "Profit", "Shown to pay"],
        rows,
        2,
        [[Entry("Total"), *figures(total)]] if total else [],
    )
