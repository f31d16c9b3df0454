"""Which values of a column mean which arm, or which outcome."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from uplift_frames._backends.base import Backend, Expr
from uplift_frames._errors import TooLittleError, UpliftError, listed, nearest, shown
from uplift_frames._rules.forms import Allocation
from uplift_frames._study.arms import label_key
from uplift_frames._study.columns import InputColumn
from uplift_frames._study.study import Study, limit_arms

_MOST_LABELS = 1_000
MOST_CATEGORIES = 50

_EACH_ARM = " To compare several with the control, list them in arms= in place of treated=."
_REMEDIES = {
    "answers": "cast it to a numeric type.",
    "covariates": f"cast it to a numeric type, or keep {MOST_CATEGORIES} categories at most.",
}


@dataclass(frozen=True)
class Labels:
    """The values found in a column, grouped by what they mean."""

    column: InputColumn
    spellings: dict[str, list[object]]
    counts: dict[str, int]
    blank: list[object]

    def __str__(self) -> str:
        labels = [shown(spellings[0]) for spellings in self.spellings.values()]
        counts = [f"{count:,}" for count in self.counts.values()]
        return f"labels {listed(labels)} (on {listed(counts)} rows)"

    def values(self, keys: Iterable[str]) -> list[object]:
        return [value for key in keys for value in self.spellings.get(key, [])]

    def require(self, argument: str, label: object) -> str:
        if label_key(label) not in self.spellings:
            hint = nearest(label, [spellings[0] for spellings in self.spellings.values()])
            raise TooLittleError(
                f"{argument} {shown(label)} is not in {self.column}, which has {self}.{hint}"
            )
        return label_key(label)


def find_labels(rows: Backend, column: InputColumn) -> Labels:
    found = rows.aggregate([column.key]).collect(_MOST_LABELS + 1).sort(column.key)
    if len(found) > _MOST_LABELS:
        remedy = _REMEDIES.get(column.holds, "is it the right column?")
        what = "text with " if rows.kinds[column.key] == "text" else ""
        raise UpliftError(
            f"{column} holds {what}more than {_MOST_LABELS:,} distinct values; {remedy}"
        )
    labels = Labels(column, {}, {}, [])
    for value, count in found.select(column.key, "rows").iter_rows():
        if key := label_key(value):
            labels.spellings.setdefault(key, []).append(value)
            labels.counts[key] = labels.counts.get(key, 0) + count
        elif isinstance(value, str):
            labels.blank.append(value)
    return labels


def find_categories(rows: Backend, column: InputColumn) -> Labels:
    labels = find_labels(rows, column)
    if len(labels.spellings) > MOST_CATEGORIES:
        raise UpliftError(
            f"{column} holds text with {len(labels.spellings):,} categories; "
            f"{_REMEDIES['covariates']}"
        )
    return labels


def arm_numbers(rows: Backend, column: InputColumn, arm_keys: Sequence[Sequence[str]]) -> Expr:
    """The arm that each row's label names, where 0 is the control."""
    labels, known = find_labels(rows, column), [key for keys in arm_keys for key in keys]
    if (key := next((key for key in labels.spellings if key not in known), None)) is not None:
        raise UpliftError(
            f"{column} has the label {shown(labels.spellings[key][0])}, which is not among the "
            f"arms analysed: {listed([repr(arm) for arm in known])}.{nearest(key, known)}"
        )
    return numbered(rows, [rows.is_in(column.key, labels.values(keys)) for keys in arm_keys[1:]])


def numbered(rows: Backend, flags: Sequence[Expr]) -> Expr:
    """Which of the flags holds, counting from 1; 0 if none does."""
    number: Expr = 0 if flags else rows.lit(0)
    for place, flag in enumerate(flags, 1):
        number = rows.when(flag, place, number)
    return number


def _given_to_nobody(study: Study) -> set[str]:
    """A rule of one arm for everybody knows the other arms' costs, but its test may lack them."""
    forms = [column.rule for column in study.inputs if isinstance(column.rule, Allocation)]
    arms = [(form, arm.label) for form in forms for arm in form.arms]
    used = {label_key(label) for form, label in arms if form.scores or label == form.everybody}
    return {label_key(label) for _, label in arms} - used


def choose_arms(labels: Labels, study: Study) -> list[list[str]]:
    """The keys of the control arm, then of each treated arm. Any other label is left out."""
    found = list(labels.spellings)
    if not found:
        return [[], []]
    optional = _given_to_nobody(study).difference(found)
    treated = [
        labels.require("The arm" if study.family else "The treated label", label)
        for label in study.treated
        if label_key(label) not in optional
    ]
    named = [label for label in study.named_arms if label_key(label) not in optional]
    scored = [labels.require("The arm", label) for label in named]
    siblings = [labels.require("The arm", label) for label in study.family]
    others = [key for key in found if key not in (*treated, *scored, *siblings)]
    if study.control is not None:
        control = labels.require("The control label", study.control)
    elif "control" in others:
        control = "control"
    elif (
        "0" in others
        and "-1" not in others
        and (treated or study.separate_arms or set(found) <= {"0", "1"})
    ):
        control = "0"
    elif len(others) == 1 and (treated or scored):
        control = others[0]
    elif len(found) == 1:
        raise TooLittleError(
            f"{labels.column} has one arm only, {labels}; an effect needs both arms."
        )
    else:
        needed = (
            "treated= and control="
            if len(found) > 2 and not (treated or study.separate_arms)
            else "control="
        )
        raise UpliftError(
            f"{labels.column} has {labels}; pass {needed} to say which is which."
            + _EACH_ARM * (needed != "control=")
        )
    if control in (*treated, *scored):
        raise UpliftError(
            f"The label {labels.spellings[control][0]!r} is given as control and treated. Remove "
            "it from one of the two."
        )

    others = [key for key in others if key != control]
    if scored:
        unscored = [key for key in treated or others if key not in scored]
        if unscored:
            lacks, maps = ("score", "score= and cost=") if study.models else ("cost", "cost=")
            raise UpliftError(
                f"The arm {labels.spellings[unscored[0]][0]!r} of {labels.column} has no {lacks}. "
                f"Add it to {maps}, or list the arms to use in treated=."
            )
        return [[control], *([key] for key in scored)]
    if study.separate_arms:
        limit_arms(len(treated or others), f"{labels.column} has")
        return [[control], *([key] for key in treated or others)]
    if not treated and (len(others) > 1 or (study.control is None and others == ["0"])):
        needed = "treated= and control=" if study.control is None else "treated="
        raise UpliftError(
            f"{labels.column} has {labels}; pass {needed} to say which to compare."
            + _EACH_ARM * (len(others) > 1)
        )
    return [[control], treated or others]


def refuse_arms_as_models(study: Study, treated: Sequence[str]) -> None:
    """A dict of scores whose keys are the pooled arms was meant as one score for each arm."""
    names = [column.name for column in study.role("score") if column.keyed and study.ranks]
    keys = set(map(label_key, names))
    if len(keys) > 1 and keys <= set(treated):
        raise UpliftError(
            f"The keys of score= are labels of arms: {listed([shown(name) for name in names])}, "
            "which treated= pools. To judge each arm by its own score, pass them as arms= in "
            "place of treated=. If pooling is meant, give the models other names."
        )


def check_outcome_labels(labels: Labels) -> None:
    if not set(labels.spellings) <= {"0", "1"}:
        remedy = _REMEDIES["answers"]
        if len(labels.spellings) == 2:
            remedy = "map the label that you count to 1, and the other to 0."
        raise UpliftError(
            f"{labels.column} holds text, with {labels}. Only yes/no, true/false and 0/1 are read "
            f"from text; {remedy}"
        )
