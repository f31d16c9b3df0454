"""The tables that judge the rankings and compare the segments, as text."""

from collections.abc import Callable, Sequence

from uplift_frames._methods.summary import AGAINST_BEST, AGAINST_RANDOM
from uplift_frames._plots.numbers import fixed, percent, rounded_percent
from uplift_frames._report import effects
from uplift_frames._report.blocks import Entry, Grid
from uplift_frames._report.money import Money
from uplift_frames._report.ranking import verdicts
from uplift_frames._report.section import Section
from uplift_frames._report.wording import Amount, Row, headcount

_CHANCE = "but it could be chance"


def _verdict(section: Section, row: Row) -> list[str]:
    """Against random, and then against the best if there are several models."""
    if row["model"] in section.constant:
        return ["ranks nobody"]
    if row["against_random"] not in ("better", "worse", "same"):
        return ["no verdict"]
    verdict = AGAINST_RANDOM[row["against_random"]]
    if row["against_random"] == "same" and Amount.of(row, "qini").sign:
        verdict += ", allowing for all the rankings tested"  # which its own interval does not
    return [verdict, AGAINST_BEST[row["against_best"]]]


def models(section: Section) -> Grid:
    def entries(row: Row) -> list[Entry]:
        top, (verdict, *rank) = section.rows("at_k", row["model"])[0], _verdict(section, row)
        amounts = [Amount.of(row, "qini"), section.effect(top), section.effect(top, "advantage")]
        return [Entry(row["model"]), Entry(verdict, "".join(rank)), *(a.entry for a in amounts)]

    depth = rounded_percent(section.rows("at_k")[0]["share"])
    header = ["Model", "Verdict", "Qini coefficient", f"Effect in the top {depth}"]
    rows = [entries(row) for row in section.models]
    return Grid(
        "The models", effects.units(section), [*header, "Above the average effect"], rows, 2
    )


def fifths(section: Section) -> Grid:
    slices = {row["model"]: section.rows("bins", row["model"]) for row in section.models}
    edges = [(100 * row["share_from"], row["share_to"]) for row in slices[section.leader]]
    spans = [
        f"{fixed(a, 0)}\N{EN DASH}{percent(b)}" if a else f"Top {percent(b)}" for a, b in edges
    ]
    rows = [
        [Entry(name), *(section.effect(row).entry for row in own)] for name, own in slices.items()
    ]
    return Grid(
        "The treatment effect in each fifth of the ranking",
        effects.units(section),
        ["Model", *spans],
        rows,
    )


def segment_entry(section: Section) -> Entry:
    """Its keys, linked to its section. The table's header names their columns."""
    assert section.contents.subject.split is not None
    keys = section.contents.subject.split.keys[section.segment]
    return Entry(", ".join(keys), segment=section.segment)


def segment_header(section: Section) -> str:
    assert section.contents.subject.split is not None
    return ", ".join(section.contents.subject.split.names)


def verdict_header(section: Section) -> str:
    return "Ranking" if section.contents.ranks else "Verdict"


def verdict_entry(section: Section) -> Entry:
    """On the effect, or on the leading model together with any harm that it would hide."""
    if section.biased:
        return Entry("no verdict", "the groups are not comparable", "unsure")
    if not section.contents.ranks:
        effect = section.effect(section.overall)
        verdict = "no verdict" if effect.low is None else "no significant effect"
        verdict = f"{section.verb(effect.sign)}s {section.outcome}" if effect.sign else verdict
        is_narrow = bool(effect.sign) and not effects.stands_out(section)
        return Entry(verdict, _CHANCE * is_narrow, effects.verdict(section).tone)
    first, *harm = verdicts(section)
    verdict = _verdict(section, section.rows("summary", section.leader)[0])[0]
    if harm:
        return Entry(verdict, "but treatment does harm", "bad")
    is_narrow = first.tone == "unsure" and verdict == AGAINST_RANDOM["better"]
    return Entry(verdict, _CHANCE * is_narrow, first.tone)


def segments(sections: Sequence[Section]) -> Grid:
    """For arms, and for segments that have no advice of their own."""
    first, contents = sections[0], sections[0].contents
    columns: dict[str, Callable[[Section], Entry]] = {verdict_header(first): verdict_entry}
    if len(first.models) > 1:
        columns["Leading model"] = lambda each: Entry("" if each.biased else each.leader)
    words, note = 1 + len(columns), effects.units(first)
    if contents.arms:
        columns["Treated in the trial"] = lambda each: Entry(headcount(each.overall["n_treated"]))
    else:
        columns["People"] = lambda each: Entry(headcount(each.people))
    if contents.ranks:
        top = f"Effect in the top {rounded_percent(first.rows('at_k')[0]['share'])}"
        columns[top] = lambda each: each.effect(each.rows("at_k", each.leader)[0]).entry
    elif first.overall["mean_treated"] is not None or first.overall["mean_control"] is not None:
        mean = "Rate" if first.binary else "Mean"
        columns[f"{mean} if treated"] = lambda each: Entry(effects.mean_outcomes(each)[0])
        columns[f"{mean} in control group"] = lambda each: Entry(effects.mean_outcomes(each)[1])
    columns["Average effect"] = lambda each: each.effect(each.overall).entry
    if contents.terms is not None:
        money = Money.of(contents)
        columns["Profit if given to everybody"] = lambda each: (
            money.amount(each.rows("profit", each.leader if each.models else None)[-1]).entry
        )
    note += " Those intervals are each row's own, and do not test whether two rows differ."
    total = [Entry("Total")] + [
        Entry(headcount(sum(each.people for each in sections)) * (name == "People"))
        for name in columns
    ]
    return Grid(
        "The treatments" if contents.arms else "The segments",
        note,
        [segment_header(first), *columns],
        [[segment_entry(each), *(entry(each) for entry in columns.values())] for each in sections],
        words,
        [] if contents.arms else [total],
    )
