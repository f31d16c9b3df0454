"""The curves of scikit-uplift, the areas under them, and its uplift at k."""

from numbers import Integral
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

import uplift_frames as _uplift
from uplift_frames._core.areas import perfect_places
from uplift_frames._errors import UpliftError, shown, warn
from uplift_frames.compat._arrays import Arrays
from uplift_frames.compat._sklift_tables import binary_trial

_Points = tuple[NDArray[Any], NDArray[np.float64]]


def uplift_curve(y_true: ArrayLike, uplift: ArrayLike, treatment: ArrayLike) -> _Points:
    """The number targeted and the uplift curve, at the origin and each distinct score."""
    return _curve(binary_trial(y_true, uplift, treatment), "uplift")


def qini_curve(y_true: ArrayLike, uplift: ArrayLike, treatment: ArrayLike) -> _Points:
    """The number targeted and the Qini curve with the prefix ratio, at the same points."""
    return _curve(binary_trial(y_true, uplift, treatment), "qini")


def perfect_uplift_curve(y_true: ArrayLike, treatment: ArrayLike) -> _Points:
    """The uplift curve of a ranking that knows the outcomes."""
    return _perfect_curve(y_true, treatment, "uplift")


def perfect_qini_curve(
    y_true: ArrayLike, treatment: ArrayLike, negative_effect: bool = True
) -> _Points:
    """The Qini curve of such a ranking. Without `negative_effect`, it never falls."""
    sizes, heights = _perfect_curve(y_true, treatment, "qini")
    if _flag(negative_effect):
        return sizes, heights
    return np.array([0, heights[-1], sizes[-1]]), np.array([0, heights[-1], heights[-1]])


def uplift_auc_score(y_true: ArrayLike, uplift: ArrayLike, treatment: ArrayLike) -> float:
    """`auuc(normalize="perfect")`."""
    trial = binary_trial(y_true, uplift, treatment)
    return float(trial.ask(_uplift.auuc, normalize="perfect")["estimate"][0])


def qini_auc_score(
    y_true: ArrayLike, uplift: ArrayLike, treatment: ArrayLike, negative_effect: bool = True
) -> float:
    """`qini(normalize="perfect")`, or the area relative to the perfect curve that never falls."""
    trial = binary_trial(y_true, uplift, treatment)
    if _flag(negative_effect):
        return float(trial.ask(_uplift.qini, normalize="perfect")["estimate"][0])
    (_, end, size), _ = perfect_qini_curve(y_true, treatment, negative_effect=False)
    if end < 0:
        raise UpliftError("The overall effect is negative, so pass negative_effect=True.")
    area = trial.ask(_uplift.qini, normalize="none")["estimate"][0]
    if end == 0:
        warn(["The score is NaN: with no overall effect, the perfect curve has no area."])
        return float("nan")
    return float(area / (end * (1 - end / size) / 2))  # a triangle above the diagonal


def uplift_at_k(
    y_true: ArrayLike,
    uplift: ArrayLike,
    treatment: ArrayLike,
    strategy: Literal["overall", "by_group"],
    k: float = 0.3,
) -> float:
    """The effect in the top `k`: a share if it is a float, and a number of rows if an integer."""
    trial = binary_trial(y_true, uplift, treatment)
    share, size = (None, k) if isinstance(k, Integral) else (k, None)
    return float(trial.ask(_uplift.at_k, k=share, n=size, strategy=strategy)["estimate"].item())


def _curve(trial: Arrays, kind: Literal["uplift", "qini"], *, checked: bool = True) -> _Points:
    table = trial.ask(_uplift.curve, kind=kind, checked=checked)
    return table["n"].astype(np.int64), table["estimate"]


def _perfect_curve(
    y_true: ArrayLike, treatment: ArrayLike, kind: Literal["uplift", "qini"]
) -> _Points:
    trial = binary_trial(y_true, np.zeros(np.shape(y_true)[:1]), treatment)
    arm, outcome = (np.asarray(trial.columns[name], np.intp) for name in ("treatment", "y_true"))
    row_kind = 2 * arm + outcome
    counts = np.bincount(row_kind, minlength=4)[:, None].astype(np.float64)
    places = perfect_places(kind, control_responders=counts[1], treated_non_responders=counts[2])
    place_of_kind = np.concatenate([places[row] for row in ("c0", "c1", "t0", "t1")])
    trial.columns["uplift"] = -place_of_kind[row_kind]
    # The perfect score depends on the arm by design, so the treatment rate is not checked.
    return _curve(trial, kind, checked=False)


def _flag(negative_effect: object) -> bool:
    if not isinstance(negative_effect, bool | np.bool_):
        raise TypeError(f"negative_effect must be True or False, not {shown(negative_effect)}.")
    return bool(negative_effect)
