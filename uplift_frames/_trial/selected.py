"""The rows that a rule selects, for a method that reads no others."""

from uplift_frames._engines.rows import Rows
from uplift_frames._request.study import Study
from uplift_frames._trial.labels import find_labels


def only_selected(rows: Rows, study: Study) -> Rows:
    """This comes before screening, as the others may lack an arm, an outcome or a propensity.

    Rows with no answer, or with one that is neither yes nor no, stay for screening to report.
    """
    for slot in study.role("rule") if study.selected_only else ():
        kind = rows.kinds[slot.key]
        noes = find_labels(rows, slot).values("0") if kind == "text" else [0]
        rows = rows.filter(~rows.is_in(slot.key, [False] if kind == "flag" else noes))
    return rows
