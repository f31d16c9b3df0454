"""Does an uplift model rank people well, how sure is that, and how many should be treated?

Importing this package registers `.uplift` on pandas and polars frames and on polars expressions.
Each method is also a function here that takes the frame first.
"""

import typing as _typing

from uplift_frames import _accessor, datasets, metrics
from uplift_frames._errors import UpliftError, UpliftWarning
from uplift_frames._methods.across.api import across
from uplift_frames._methods.allocate.api import allocate
from uplift_frames._methods.at_k import at_k
from uplift_frames._methods.bins import bins
from uplift_frames._methods.calibration import calibration
from uplift_frames._methods.check import check
from uplift_frames._methods.choose.api import choose
from uplift_frames._methods.choose.cutoff import cutoff
from uplift_frames._methods.compare import compare
from uplift_frames._methods.curve import curve
from uplift_frames._methods.effect import effect
from uplift_frames._methods.monitor.api import monitor
from uplift_frames._methods.plan import plan
from uplift_frames._methods.policy.api import policy
from uplift_frames._methods.profile import profile
from uplift_frames._methods.profit import profit
from uplift_frames._methods.qini import autoc, auuc, qini
from uplift_frames._methods.summary import summary
from uplift_frames._plots.api import plot
from uplift_frames._report.api import Report, report
from uplift_frames._rule import Rule
from uplift_frames._run import guesses as _guesses
from uplift_frames._study.outcomes import Effects, Ratio, Totals

__all__ = [
    "Effects",
    "Ratio",
    "Report",
    "Rule",
    "Totals",
    "UpliftError",
    "UpliftWarning",
    "across",
    "allocate",
    "at_k",
    "autoc",
    "auuc",
    "bins",
    "calibration",
    "check",
    "choose",
    "compare",
    "curve",
    "cutoff",
    "datasets",
    "effect",
    "metrics",
    "monitor",
    "plan",
    "plot",
    "policy",
    "profile",
    "profit",
    "qini",
    "report",
    "summary",
]

_accessor.register(
    globals()[name] for name in __all__ if name.islower() and name not in ("datasets", "metrics")
)

if not _typing.TYPE_CHECKING:  # type checkers would accept any name

    def __getattr__(name: str) -> _typing.NoReturn:
        raise _guesses.no_such_method("uplift_frames", name, __all__)
