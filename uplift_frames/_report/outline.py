"""What goes where on each of the two kinds of page: one judges models, and one tests a rule."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from uplift_frames._report import advice, confirmation, grids, ranking
from uplift_frames._report.blocks import Finding, Grid, Picture
from uplift_frames._report.confirmation import Earnings
from uplift_frames._report.contents import Contents
from uplift_frames._report.profile import covariate_findings, covariate_grids
from uplift_frames._report.section import Section
from uplift_frames._report.statement import Statement, statement
from uplift_frames._report.wording import Row


@dataclass(frozen=True)
class OfModels:
    contents: Contents
    sections: list[Section]

    @cached_property
    def _total(self) -> Row | None:
        return advice.total_of(self.sections)

    @property
    def offers_rule(self) -> bool:
        """Whether the advice covers the whole campaign."""
        return self._total is not None

    def totals(self) -> list[Finding]:
        return [advice.total_advice(self.sections, self._total)] if self.contents.advice else []

    def segments(self) -> Grid:
        if self.contents.advice:
            return advice.segments(self.sections, self._total)
        return grids.segments(self.sections)

    def rule(self) -> tuple[str, Statement] | None:
        """Its heading, and the rule itself."""
        chosen = [each.choice for each in self.sections if each.choice and each.choice["share"]]
        if self.contents.rule is None or not chosen:
            return None
        withheld = [each.segment for each in self.sections if each.withholds]
        pays = self._total is not None and self._total["pays"]
        heading = "The rule" if pays else "The best rule tried, which is not shown to pay"
        heading = "The rule, where there is a verdict" if withheld else heading
        return heading, statement(self.contents.rule, withheld)

    def findings(self, section: Section) -> Iterator[Finding]:
        if section.biased:
            yield from ranking.no_verdict(section)
            return
        yield from ranking.verdicts(section)
        yield from advice.advice(section, self._total)
        yield from ranking.effects(section)
        yield from covariate_findings(section)

    def pictures(self, section: Section) -> Iterator[Picture]:
        from uplift_frames._report.pictures import of_rankings

        judged = self._total or section.choice
        return of_rankings(section, recommended=bool(judged and judged["pays"]))

    def grids(self, section: Section) -> list[Grid]:
        if section.models[0]["overall"] is None and not section.gaps:
            return []  # the segment lacks an arm
        own = [grids.models(section), grids.fifths(section)]
        return [*advice.ledger(section), *own, *covariate_grids(section)]


@dataclass(frozen=True)
class OfRule:
    contents: Contents
    sections: list[Section]
    offers_rule = True

    @cached_property
    def _total(self) -> Earnings | None:
        return None if any(each.biased for each in self.sections) else Earnings.over(self.sections)

    def totals(self) -> list[Finding]:
        if self.sections[0].warned_of("own_rows"):
            return [ranking.OWN_ROWS]
        if (total := self._total) is None:
            answer = "No verdict on the rule as a whole: in some segments the arms are not alike."
            return [Finding("unsure", answer)]
        return [
            *confirmation.earned(total),
            *confirmation.left_out(self.sections),
            *confirmation.expected(total),
            *confirmation.arms(self.sections),
        ]

    def segments(self) -> Grid:
        return confirmation.segments(self.sections, self._total)

    def rule(self) -> tuple[str, Statement]:
        if self.contents.rule:
            return "The rule tested", statement(self.contents.rule)
        name = self.contents.settings["rule"]
        return "The rule tested", Statement(f'It selects each person for whom "{name}" is true.')

    def findings(self, section: Section) -> Iterator[Finding]:
        if section.biased:
            yield from ranking.no_verdict(section)
            return
        found = Earnings.of(section)
        yield from confirmation.earned(found)
        if not section.title:  # what was expected is known of the whole campaign
            yield from confirmation.expected(found)
        yield from confirmation.arms([section])
        yield from confirmation.effect(section)
        yield from covariate_findings(section)

    def pictures(self, section: Section) -> Iterator[Picture]:
        from uplift_frames._report.pictures import of_rule

        return iter(()) if section.biased else of_rule(section)

    def grids(self, section: Section) -> list[Grid]:
        return [*(() if section.biased else confirmation.grids(section)), *covariate_grids(section)]


def outline(contents: Contents) -> OfModels | OfRule:
    split = contents.subject.split
    sections = [Section(contents, segment) for segment in range(len(split.keys) if split else 1)]
    return (OfRule if contents.confirms else OfModels)(contents, sections)
