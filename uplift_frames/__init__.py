"""Does an uplift model rank people well, how sure is that, and how many should be treated?

Importing this package registers `.uplift` on pandas and polars frames and on polars expressions.
Each method is also a function here that takes the frame first.
"""

from uplift_frames import datasets
from uplift_frames._api import accessor as _accessor
from uplift_frames._api.across import across
from uplift_frames._api.allocate import allocate
from uplift_frames._api.areas import autoc, auuc, qini
from uplift_frames._api.choose import choose
from uplift_frames._api.curves import curve
from uplift_frames._api.decisions import cutoff, profit
from uplift_frames._api.depth import at_k, bins
from uplift_frames._api.diagnostics import calibration, check
from uplift_frames._api.models import compare, summary
from uplift_frames._api.monitor import monitor
from uplift_frames._api.plan import plan
from uplift_frames._api.plot import plot
from uplift_frames._api.policy import policy
from uplift_frames._api.profile import profile
from uplift_frames._api.report import report
from uplift_frames._api.report_result import Report
from uplift_frames._api.rule import Rule
from uplift_frames._errors import UpliftError, UpliftWarning
from uplift_frames._request.outcomes import Effects, Ratio, Totals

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

_accessor.register(globals()[name] for name in __all__ if name.islower() and name != "datasets")
