"""Three arrays, with the other libraries' rules for them: none missing, and arms of 0 and 1."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from uplift_frames._core.arrays import Floats
from uplift_frames._errors import UpliftError, warn
from uplift_frames._run.arrays import answer_arrays, columns_from, question_for
from uplift_frames._run.method import Method
from uplift_frames._trial.arrays import as_flags
from uplift_frames._trial.trial import REPEATED_CHECKS


class Arrays:
    """Messages use the caller's argument names."""

    def __init__(
        self, outcome: tuple[str, ArrayLike], uplift: ArrayLike, treatment: ArrayLike
    ) -> None:
        self.columns = columns_from(dict([outcome, ("uplift", uplift), ("treatment", treatment)]))
        self.rows, self._outcome = len(self.columns["uplift"]), outcome[0]
        for name, column in self.columns.items():
            if column.dtype.kind in "biu" and isinstance(column, np.ndarray):
                continue
            if missing := np.count_nonzero(pd.isna(column)):
                raise UpliftError(f"{name} has missing values ({missing:,}); leave those rows out.")
        self.require_binary("treatment")

    def ask(
        self, method: Method[...], *, checked: bool = True, **options: Any
    ) -> dict[str, Floats]:
        """The method's numeric columns. As in the originals, a failed check only warns."""
        study = {"score": "uplift", "outcome": self._outcome, "biased": "keep"}
        checks = REPEATED_CHECKS._replace(enabled=checked, nulls=False)
        question = question_for(method, checks, **options, **study)
        found = answer_arrays(self.columns, question)
        warn(found.warnings)
        names = (name for name in found.parts[0] if question.schema.get(name) is float)
        return {name: np.concatenate([part[name] for part in found.parts]) for name in names}

    def require_binary(self, name: str) -> None:
        column = self.columns[name]
        if isinstance(column, np.ndarray) and (flags := as_flags(column)) is not None:
            self.columns[name] = flags
        elif count := np.count_nonzero(other := (column != 0) & (column != 1)):
            raise UpliftError(
                f"{name} must be binary, 0 or 1, but has other values on {count:,} rows, "
                f"such as {next(iter(column[other]))}."
            )
