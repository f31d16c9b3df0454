"""What each kind of warning or failed check means for the decision, said once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from uplift_frames._errors import BIAS
from uplift_frames._report.section import Section
from uplift_frames._report.wording import joined, quoted

_MEANINGS = {
    # The kinds of warning, the gravest first.
    "own_rows": "The rule was picked because it looked best on these very people, so they would "
    "flatter it.",
    "rate_varies": "Some kinds of people were treated more often than others. A difference "
    "between the treated and the control group may then come from who they are, and not from the "
    "treatment.",
    "propensity": "There is a sample ratio mismatch: the numbers treated do not match the planned "
    "chances of treatment. Every treatment effect rests on those chances, so none is given.",
    "no_overlap": "Some kinds of people were all treated, or all left alone. The trial says "
    "nothing of what treatment does for them.",
    "covariate": "The treated and the control group differ in a column that should be alike in "
    "both. Either the treatment changed it, or it decided who was treated.",
    "dropped": "More incomplete rows were left out of one arm than of the other. Those who remain "
    "may not be alike, which would bias every effect.",
    "costs": "The cost given differs between the treated and the control group. It may be "
    "money already spent, so no amount of money is given.",
    "clusters": "Too few groups of people were assigned to each arm. Some findings therefore "
    "have no confidence interval.",
    "no_answer": "Some figures are left out, because too few people stand behind them.",
    "one_score": "A model gives everyone the same score, so it cannot say whom to treat.",
    "other": "The data raised a warning. Have it looked into before acting on this page.",
    # The checks, where they fail with no warning of the same trouble.
    "treated_share_drift": "There are signs that some kinds of people were treated more often than "
    "others. They may be chance, but if not, the effects on this page are biased.",
    "extreme_propensity": "A few people had almost no chance of being in their arm. They count "
    "for a lot, so the findings may rest on them.",
    "responders": "Few people responded, or few did not. Figures for small groups are rough.",
    "outcome_concentration": "A few very large outcomes dominate. Figures for small groups are "
    "rough, and may change much in another trial.",
    "detectable_effect": "The average treatment effect is small beside this trial's noise. Where "
    "the page finds no difference, there may still be one.",
    "ties": "Many people share one score. A share such as a fifth of the ranking may split them "
    "at random; a rule keeps them together.",
}
_WARNING_OF_CHECK = {
    "treated_share_drift": "rate_varies",
    "overlap": "no_overlap",
    "propensity": "propensity",
    "clusters": "clusters",
}
_CHECK_ALONE = {"overlap": "no_overlap", "propensity": "extreme_propensity"}
_MOST_CHECKS = 2


@dataclass
class Caution:
    meaning: str
    withholds: bool
    """It is why there is no verdict, so even the printed report gives its evidence and remedy."""
    sections: list[Section] = field(default_factory=list)
    """Empty if it is about the whole frame."""
    warnings: list[str] = field(default_factory=list)
    checks: list[str] = field(default_factory=list)

    @property
    def said(self) -> str:
        if not (self.sections and (split := self.sections[0].contents.subject.split)):
            return self.meaning
        keys = [" / ".join(split.keys[s]) for s in sorted({each.segment for each in self.sections})]
        return f"{self.meaning} This concerns {' / '.join(split.names)}: {joined(keys)}."

    @property
    def remedies(self) -> list[str]:
        """For the analyst, in the library's own words."""
        more = len(self.checks) - _MOST_CHECKS
        rest = [f"check() lists {more:,} more like these."] * (more > 0)
        return [*self.warnings, *self.checks[:_MOST_CHECKS], *rest]


def of_data(sections: Sequence[Section]) -> list[Caution]:
    """A check that fails for the same reason as a warning adds nothing, and is left out."""
    found = {kind: Caution(meaning, kind in BIAS) for kind, meaning in _MEANINGS.items()}
    for warning in sections[0].contents.warnings:
        named = [sections[segment] for segment in sorted(warning.segments)]
        caution = found.get(warning.kind, found["other"])
        caution.warnings.append(warning.text)
        caution.sections += named
    for section in sections:
        for kind, detail in _failed_checks(section):
            caution = found.get(kind, found["other"])
            caution.checks.append(detail)
            caution.sections.append(section)
    return [each for each in found.values() if each.warnings or each.checks]


def _failed_checks(section: Section) -> Iterator[tuple[str, str]]:
    """The kind and the text of each, once, naming its models unless it holds for all of them."""
    failed: dict[tuple[str, str], list[str]] = {}
    for row in section.rows("check"):
        check, model = row["check"], row["model"]
        told = check in _WARNING_OF_CHECK and section.warned_of(_WARNING_OF_CHECK[check])
        told |= check == "treated_share_drift" and bool(section.gaps or section.biased)
        told |= check == "propensity" and section.warned_of("dropped")
        told |= row["value"] is None and section.warned_of("no_answer")
        if row["status"] == "warn" and not told:
            is_constant = check == "ties" and model in section.constant
            kind = "one_score" if is_constant else _CHECK_ALONE.get(check, str(check))
            failed.setdefault((kind, row["detail"]), []).append(model)
    for (kind, detail), models in failed.items():
        where = [section.title] if section.title else []
        where += [", ".join(map(quoted, models))] * (len(models) < len(section.models))
        yield kind, f"({'; '.join(where)}) {detail}" if where else detail
