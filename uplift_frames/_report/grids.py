"""The tables that judge the rankings, as text."""

from collections.abc import Sequence

from uplift_frames._methods.summary import AGAINST_BEST, AGAINST_RANDOM
from uplift_frames._plots.numbers import fixed, percent, rounded_percent
from uplift_frames._report.blocks import Entry, Grid
from uplift_frames._report.ranking import verdicts
from uplift_frames._report.section import Section
from uplift_frames._report.wording import Amount, Row, headcount

BIASED = " The arms are not alike, so these figures may be biased."


def _units(section: Section) -> str:
    unit = "in percentage points" if section.binary else "per person"
    said = f"Effects are {unit}, each above its {percent(section.level)} interval."
    return said + BIASED * section.biased


def _verdict(section: Section, row: Row) -> list[str]:
    """Against random, and then against the best if there are several models."""
    if row["model"] in section.constant:
        return ["ranks nobody"]
    if section.biased or row["against_random"] not in ("better", "worse", "same"):
        return ["no verdict"]
    return [AGAINST_RANDOM[row["against_random"]], AGAINST_BEST[row["against_best"]]]


def models(section: Section) -> Grid:
    def entries(row: Row) -> list[Entry]:
        top, (verdict, *rank) = section.rows("at_k", row["model"])[0], _verdict(section, row)
        amounts = [Amount.of(row, "qini"), section.effect(top), section.effect(top, "advantage")]
        return [Entry(row["model"]), Entry(verdict, "".join(rank)), *(a.entry for a in amounts)]

    depth = rounded_percent(section.rows("at_k")[0]["share"])
    header = ["Model", "Verdict", "Qini score", f"Effect in the top {depth}"]
    rows = [entries(row) for row in section.models]
    return Grid("The models", _units(section), [*header, "Above the overall effect"], rows, 2)


def fifths(section: Section) -> Grid:
    slices = {row["model"]: section.rows("bins", row["model"]) for row in section.models}
    edges = [(100 * row["share_from"], row["share_to"]) for row in slices[section.leader]]
    spans = [
        f"{fixed(a, 0)}\N{EN DASH}{percent(b)}" if a else f"Top {percent(b)}" for a, b in edges
    ]
    rows = [
        [Entry(name), *(section.effect(row).entry for row in own)] for name, own in slices.items()
    ]
    return Grid("The effect in each fifth of the ranking", _units(section), ["Model", *spans], rows)


def segment_entry(section: Section) -> Entry:
    """Its keys, linked to its section. The table's header names their columns."""
    assert section.contents.subject.split is not None
    keys = section.contents.subject.split.keys[section.segment]
    return Entry(", ".join(keys), segment=section.segment)


def segment_header(section: Section) -> str:
    assert section.contents.subject.split is not None
    return ", ".join(section.contents.subject.split.names)


def ranking_entry(section: Section) -> Entry:
    """The leading model's verdict, with any harm that it would hide."""
    if section.biased:
        return Entry("no verdict", "the arms are not alike", "unsure")
    first, *harm = verdicts(section)
    verdict = _verdict(section, section.rows("summary", section.leader)[0])[0]
    if harm:
        return Entry(verdict, "but treatment does harm", "bad")
    luck = "but it could be luck" * (first.tone == "unsure" and verdict == AGAINST_RANDOM["better"])
    return Entry(verdict, luck, first.tone)


def segments(sections: Sequence[Section]) -> Grid:
    """For a report with no money in it."""

    def entries(section: Section) -> list[Entry]:
        rows = section.rows("at_k", section.leader)
        effects = [Entry("") if section.biased else section.effect(rows[i]).entry for i in (0, -1)]
        best = [Entry("" if section.biased else section.leader)] * several
        size = Entry(headcount(section.people))
        return [segment_entry(section), ranking_entry(section), *best, size, *effects]

    first, several = sections[0], len(sections[0].models) > 1
    top = f"Effect in the top {rounded_percent(first.rows('at_k')[0]['share'])}"
    header = [segment_header(first), "Ranking", *["Leading model"] * several, "People", top]
    total = ["Total", "", *[""] * several, headcount(sum(each.people for each in sections)), "", ""]
    return Grid(
        "The segments",
        _units(first).removesuffix(BIASED),
        [*header, "Effect across everyone"],
        [entries(section) for section in sections],
        2 + several,
        [[Entry(text) for text in total]],
    )
