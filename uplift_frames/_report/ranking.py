"""What the tables show of the ranking, in sentences that claim no more than their intervals do."""

from collections.abc import Iterator, Sequence

from uplift_frames._report.blocks import Finding
from uplift_frames._report.effects import LARGER_TRIAL
from uplift_frames._report.section import Section
from uplift_frames._report.wording import Row, joined, quoted

OWN_ROWS = Finding(
    "unsure",
    "This is no confirmation: the rule was chosen on these same rows.",
    ["Run it on people who had no part in that."],
)


def no_verdict(section: Section) -> Iterator[Finding]:
    """For a segment whose arms are not comparable."""
    if section.warned_of("own_rows"):
        yield OWN_ROWS
        return
    if section.gaps:
        yield _gap(section)
        if not any(row["identified"] for row in section.rows("uplift")):
            return  # it begins at the top, so nothing lies above it to check
    advice = " on the rule" if section.contents.confirms else ", and no advice"
    advice *= section.contents.terms is not None
    yield Finding(
        "unsure", f"No verdict{advice}: the treated and the control group are not comparable."
    )


def verdicts(section: Section) -> list[Finding]:
    return [finding for finding in (_ranking(section), _harm(section)) if finding]


def _ranking(section: Section) -> Finding:
    models, leader = section.models, f"The model {quoted(section.leader)}"
    if section.gaps:
        return _gap(section)
    if len(section.constant) == len(models):
        who = leader if len(models) == 1 else "Every model"
        return Finding("bad", f"{who} gives everyone the same score, so it ranks nobody.")
    if section.models[0]["qini"] is not None and _never_varies(section):
        return Finding("unsure", f"No verdict: {section.outcome} is the same for everyone.")
    if better := section.judged("better"):
        caveat = _multiplicity(section, better[0])
        answer = f"{leader} ranks people better than random targeting{caveat}."
        return Finding("unsure" if caveat else "good", answer, list(_rivals(section)))
    if len(worse := section.judged("worse")) == len(models):
        who = leader if len(models) == 1 else "Every model"
        caveat = _multiplicity(section, worse[0])
        end = "lowest" if section.contents.subject.lower_is_better else "highest"
        answer = f"{who} ranks people worse than random targeting{caveat}."
        return Finding(
            "bad", answer, [f"The {end} scores go to people who gain less from treatment."]
        )
    if not section.judged("same") and not worse:
        return Finding("unsure", "No verdict: these rows are too few, or lack an arm.")
    one = len(models) == 1
    return Finding(
        "unsure",
        f"{leader} is not significantly different from random targeting."
        if one
        else "No model is shown to rank people better than random targeting.",
        [
            *(() if one else _against_random(section, models)),
            LARGER_TRIAL,
        ],
    )


def _never_varies(section: Section) -> bool:
    checks = [row for row in section.rows("check") if row["check"] == "outcome_concentration"]
    return checks[0]["value"] is None and checks[0]["status"] == "ok"


def _gap(section: Section) -> Finding:
    weighs_profit = section.choice is not None
    by = f"{'s' * (len(section.gaps) > 1)} by {_names(section.gaps)}" * (len(section.models) > 1)
    return Finding(
        "unsure",
        f"No verdict: part of the ranking{by} lacks either treated people or controls.",
        [
            "The effect there is unknown, so no ranking can be judged as a whole.",
            *["Only the cutoffs above it are weighed for profit."] * weighs_profit,
        ],
    )


def _multiplicity(section: Section, row: Row) -> str:
    """A verdict allows for the models and arms, but a reader also picks out the best segment."""
    if section.contents.tables["headcount"]["by_segment"].n_unique() == 1:
        return ""
    verdicts = section.contents.tables["summary"]["p_value"].count()
    narrow = row["p_value"] * verdicts >= 1 - section.level
    return (
        f", but narrowly: among {verdicts:,} rankings tested, it could be chance" if narrow else ""
    )


def _rivals(section: Section) -> Iterator[str]:
    others = [row for row in section.models if row["model"] != section.leader]
    behind = [row for row in others if row["against_best"] == "behind"]
    level = [row for row in others if row["against_best"] in ("close", "tied")]
    if section.models[0]["qini"] > section.rows("summary", section.leader)[0]["qini"]:
        yield f"{_names(section.models[:1])} has a higher Qini coefficient, but a less certain one."
    elif others:
        parts = [f"significantly ahead of {_names(behind)}"] if behind else []
        parts += [f"too close to {_names(level)} to say which is better"] if level else []
        if parts:
            yield f"It is {', but '.join(parts)}."
    yield from _against_random(section, others)


def _against_random(section: Section, models: Sequence[Row]) -> Iterator[str]:
    phrases = {
        "better": ("also beats random", "also beat random"),
        "same": (
            "is not significantly different from random",
            "are not significantly different from random",
        ),
        "worse": ("is worse than random", "are worse than random"),
        "no": ("has no verdict", "have no verdict"),
        "constant": ("gives everyone the same score", "give everyone the same score"),
    }

    def standing(row: Row) -> str:
        if row["model"] in section.constant:
            return "constant"
        return str(row["against_random"]) if row["against_random"] in phrases else "no"

    groups = {word: [row for row in models if standing(row) == word] for word in phrases}
    if said := [f"{_names(g)} {phrases[word][len(g) > 1]}" for word, g in groups.items() if g]:
        yield "; ".join(said) + "."


def _harm(section: Section) -> Finding | None:
    """A ranking can beat random by finding the people who are harmed least."""
    if section.leader in section.constant:
        return None
    effects = [section.effect(row) for row in section.rows("bins", section.leader)]
    if any(each.estimate is None or each.sign > 0 for each in effects):
        return None
    beats, outcome = bool(section.judged("better")), section.outcome
    if all(each.sign < 0 for each in effects):
        return Finding(
            "bad",
            f"The treatment harms every group: it {section.verb(-1)}s {outcome} in each fifth of "
            "the ranking.",
            ["Beating random here only means finding the people who are harmed least."] * beats,
        )
    top = section.effect(section.rows("at_k", section.leader)[0])
    if beats and top.sign <= 0 and any(each.sign < 0 for each in effects):
        return Finding(
            "bad",
            f"The treatment is not shown to {section.verb(1)} {outcome} in any fifth of the "
            "ranking.",
            ["It does harm in some, so the model may only be finding those who are spared."],
        )
    return None


def _names(rows: Sequence[Row]) -> str:
    return joined([quoted(row["model"]) for row in rows])
