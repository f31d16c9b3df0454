"""Other libraries' spellings, which get an error that shows this library's. None is an alias."""

from collections.abc import Collection, Iterable

from uplift_frames._errors import nearest

_KEYWORDS = {
    "covariates": ("adjust", "Pass pre-treatment covariates as adjust=, as in adjust=['age']."),
    "alpha": ("level", "Pass the confidence level, 1 - alpha, as in level=0.95."),
    "sample_weight": ("weight", "Pass the column of sampling weights as weight=."),
}
METHODS = {
    "deciles": "For a decile table call bins(10), and to draw it, plot('bins').",
    "plot_qini": "To draw the Qini curve call plot('qini').",
    "qini_curve": "For the Qini curve's points call curve('qini'), and to draw it, plot('qini').",
    "uplift_curve": "For the curve's points call curve('uplift'), and to draw it, plot('uplift').",
    "uplift_at_k": "For the effect in the top 20% call at_k(0.2).",
}
BY_KEYWORD = (
    "Name columns by keyword, as in score='score', treatment='treatment', outcome='outcome'."
)


def keyword_hint(keyword: str, known: Collection[str]) -> str:
    if keyword not in _KEYWORDS:
        return nearest(keyword, known)
    right, hint = _KEYWORDS[keyword]
    return (
        f" {hint}"
        if right in known
        else f" The frame's methods, as in df.uplift.qini(), take {right}=."
    )


def no_such_method(owner: str, name: str, known: Iterable[str], lead: str = "") -> AttributeError:
    """`lead` says where the right method is, if `owner` lacks that too."""
    hint = f"{lead} {METHODS[name]}" if name in METHODS else nearest(name, known)
    return AttributeError(f"{owner} has no attribute {name!r}.{hint}")
