"""What goes where on each of the two kinds of page: one judges a trial, and one tests a rule."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from uplift_frames._report import advice, cautions, confirmation, effects, grids, ranking
from uplift_frames._report.blocks import Finding, Grid, Picture
from uplift_frames._report.cautions import Caution
from uplift_frames._report.confirmation import Earnings
from uplift_frames._report.contents import Contents
from uplift_frames._report.profile import covariate_findings, covariate_grids
from uplift_frames._report.section import Section
from uplift_frames._report.statement import Statement, statement
from uplift_frames._report.wording import Row
from uplift_frames._rule import Rule


@dataclass(frozen=True)
class OfTrial:
    """Judges the models or, with no score, the treatment itself; with `value`, it also advises."""

    contents: Contents
    sections: list[Section]

    @cached_property
    def _advised(self) -> list[Section]:
        """The sections that hold the advice. That on arms is one, for the whole campaign."""
        return [Section(self.contents.campaign, 0)] if self.contents.campaign else self.sections

    @cached_property
    def _total(self) -> Row | None:
        is_biased = any(each.withholds for each in self.sections)
        return None if is_biased else advice.total_of(self._advised)

    @property
    def usable_rule(self) -> Rule | None:
        """None unless the advice covers the whole campaign. No rule describes a random pick."""
        rule, choices = self._advised[0].contents.rule, [each.choice for each in self._advised]
        if rule is None or self._total is None:
            return None
        needs_draw = any(each and each["baseline"] == "random" for each in choices)
        return None if needs_draw and not self.contents.ranks else rule.usable

    def totals(self) -> list[Finding]:
        if self.contents.advice:
            return [advice.total_advice(self.sections, self._total)]
        found = []
        if not self.contents.ranks and 1 < len(self.contents.arms) == len(self.sections):
            found.append(effects.of_arms(self.sections))
        if self.contents.campaign is None:
            return found
        if self._total is None:
            answer = "No advice on whom to treat: some of the treatments have no verdict."
            return [*found, Finding("unsure", answer)]
        (whole,) = self._advised
        return [*found, *advice.advice(whole, self._total), *covariate_findings(whole)]

    def segments(self) -> Grid:
        if self.contents.advice:
            return advice.segments(self.sections, self._total)
        return grids.segments(self.sections)

    def campaign_grids(self) -> list[Grid]:
        """The evidence for the advice on arms."""
        if self.contents.campaign is None or self._total is None:
            return []
        (whole,) = self._advised
        shares = advice.arms_grid(whole) if whole.uses_model else ()
        return [*shares, *advice.ledger(whole), *covariate_grids(whole)]

    def cautions(self) -> list[Caution]:
        return cautions.of_data(self.sections)

    def rule(self) -> tuple[str, Statement] | None:
        """Its heading, and the rule itself."""
        rule = self._advised[0].contents.rule
        if rule is None or not any(each.choice and each.choice["share"] for each in self._advised):
            return None
        withheld = [each.segment for each in self.sections if each.withholds]
        if withheld and self.contents.arms:
            return None
        pays = self._total is not None and self._total["pays"]
        heading = "The rule" if pays else "The best rule tried, which is not shown to pay"
        heading = "The rule, where there is a verdict" if withheld else heading
        return heading, statement(rule, withheld)

    def findings(self, section: Section) -> Iterator[Finding]:
        if section.biased:
            yield from ranking.no_verdict(section)
            return
        yield from ranking.verdicts(section) if self.contents.ranks else [effects.verdict(section)]
        yield from advice.advice(section, self._total)
        yield from advice.arm_for_everybody(section)
        if self.contents.ranks:
            yield from effects.in_ranking(section)
        yield from covariate_findings(section)

    def pictures(self, section: Section) -> Iterator[Picture]:
        if not self.contents.ranks:
            return iter(())
        from uplift_frames._report.pictures import of_rankings

        judged = self._total or section.choice
        return of_rankings(section, recommended=bool(judged and judged["pays"]))

    def grids(self, section: Section) -> list[Grid]:
        if not self.contents.ranks:
            own = list(effects.grid(section))
        elif section.biased or (section.models[0]["overall"] is None and not section.gaps):
            own = []  # every estimate is null
        else:
            own = [grids.models(section), grids.fifths(section)]
        return [*advice.ledger(section), *own, *covariate_grids(section)]


@dataclass(frozen=True)
class OfRule:
    contents: Contents
    sections: list[Section]

    @property
    def usable_rule(self) -> Rule | None:
        return self.contents.rule.usable if self.contents.rule else None

    @cached_property
    def _total(self) -> Earnings | None:
        return None if any(each.biased for each in self.sections) else Earnings.over(self.sections)

    def totals(self) -> list[Finding]:
        if self.sections[0].warned_of("own_rows"):
            return [ranking.OWN_ROWS]
        if (total := self._total) is None:
            answer = "No verdict on the whole rule: in some segments the arms are not comparable."
            return [Finding("unsure", answer)]
        return [
            *confirmation.earned(total),
            *confirmation.left_out(self.sections),
            *confirmation.arms(self.sections),
        ]

    def segments(self) -> Grid:
        return confirmation.segments(self.sections, self._total)

    def campaign_grids(self) -> list[Grid]:
        return []

    def cautions(self) -> list[Caution]:
        own = confirmation.over_budget(self._total) if self._total else ()
        return [*own, *cautions.of_data(self.sections)]

    def rule(self) -> tuple[str, Statement]:
        if self.contents.rule:
            return "The rule tested", statement(self.contents.rule)
        name = self.contents.settings["rule"]
        return "The rule tested", Statement(f'It selects each person for whom "{name}" is true.')

    def findings(self, section: Section) -> Iterator[Finding]:
        if section.biased:
            yield from ranking.no_verdict(section)
            return
        yield from confirmation.earned(Earnings.of(section))
        yield from confirmation.arms([section])
        yield from confirmation.effect(section)
        yield from covariate_findings(section)

    def pictures(self, section: Section) -> Iterator[Picture]:
        from uplift_frames._report.pictures import of_rule

        return iter(()) if section.biased else of_rule(section)

    def grids(self, section: Section) -> list[Grid]:
        return [*(() if section.biased else confirmation.grids(section)), *covariate_grids(section)]


def outline(contents: Contents) -> OfTrial | OfRule:
    split = contents.subject.split
    sections = [Section(contents, segment) for segment in range(len(split.keys) if split else 1)]
    return (OfRule if contents.confirms else OfTrial)(contents, sections)
