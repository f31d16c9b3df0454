"""The uplift metrics of tuiml 0.2, with its argument order and return shapes.

docs/migration.md lists where the results differ.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

import uplift_frames as _uplift
from uplift_frames._errors import warn
from uplift_frames._study.arguments import count
from uplift_frames.compat._arrays import Arrays

__all__ = ["auuc", "qini_curve", "uplift_at_k"]


def qini_curve(
    uplift: ArrayLike, treatment: ArrayLike, y: ArrayLike, normalize: bool = False
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Shares from 0 to 1 and the Qini curve with the global ratio, at the origin and every row.

    With `normalize` the curve is divided by its last point, so that it ends at 1.
    """
    trial = Arrays(("y", y), uplift, treatment)
    table = trial.ask(_uplift.curve, kind="qini", ratio="global")
    rows = np.arange(trial.rows + 1)
    heights = np.interp(rows, table["n"], table["estimate"])  # this curve is straight within a tie
    if normalize and abs(heights[-1]) > 1e-12 * np.abs(heights).max():
        heights /= heights[-1]
    elif normalize:
        warn(["The curve ends at 0, so it is returned without being normalised."])
    return rows / rows[-1], heights


def auuc(uplift: ArrayLike, treatment: ArrayLike, y: ArrayLike) -> float:
    """The area between that curve and its diagonal: `qini(ratio="global", normalize="none")`."""
    trial = Arrays(("y", y), uplift, treatment)
    return float(trial.ask(_uplift.qini, ratio="global", normalize="none")["estimate"][0])


def uplift_at_k(uplift: ArrayLike, treatment: ArrayLike, y: ArrayLike, k: int = 100) -> float:
    """The effect in the top `k` rows, or in all of them if there are fewer."""
    trial = Arrays(("y", y), uplift, treatment)
    size = min(count("k", k, 2**53), max(trial.rows, 1))
    return float(trial.ask(_uplift.at_k, n=size)["estimate"][0])
