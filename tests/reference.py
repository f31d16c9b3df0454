"""Writes docs/reference.md from the signatures and docstrings.

python -m tests.reference
"""

import inspect
import re
import textwrap

import polars as pl

import uplift_frames
from tests import arguments
from tests.trials import ROOT
from uplift_frames._run.method import STUDY_HELP
from uplift_frames._study.columns import DEFAULTS, ROLES
from uplift_frames.compat import sklift, tuiml

PAGE = ROOT / "docs" / "reference.md"
PUBLIC = [getattr(uplift_frames, name) for name in uplift_frames.__all__]
METHODS = [item for item in PUBLIC if inspect.isfunction(item)]
CLASSES = [item for item in PUBLIC if inspect.isclass(item)]
EXPRESSIONS = type(pl.col("score").uplift)

OPENING = """\
<!-- Written by `python -m tests.reference`. Edit that script or the docstrings. -->

# API reference

Each method is also a function that takes the frame first: `df.uplift.qini(...)` is
`uplift_frames.qini(df, ...)`. Calling `df.uplift(...)` binds study arguments and prices, and
returns a new accessor. The examples assume `import uplift_frames` and `import polars as pl`."""

STUDY = """\
These keywords are what `**study` stands for. See also [labels](input.md#labels-and-types),
[missing values](input.md#missing-values), [trial designs](input.md#trial-designs) and
[pooled scores](scale.md#pooling-scores)."""

RESULTS = """\
A table is long, and of the caller's kind. The `by` columns come first, in their own dtypes.
`model` is the name of the score column. Rows are ordered by segment (null last), model and depth.
The columns depend on the arguments, never on the data. Numbers are Float64, except `bin`. In
pandas, null is NaN and the index is new."""

AGAINST = """\
Every method takes the study arguments that this table does not list. "Ignored" means that the
argument cannot affect the answer: it is skipped if it was bound, and refused if it is passed.
So is `biased="keep"` wherever a method gives advice, which must not rest on biased estimates.
`plot` follows the method that it draws, and `report(rule=)` follows `policy`."""


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    cells = ([" ".join(cell.split()).replace("|", r"\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def literal(value):
    return repr(value).replace("'", '"')


def signature(name, item):
    """The call without annotations, and with the study arguments folded into `**study`."""
    folded = {"self", "frame", *DEFAULTS} if item in METHODS else {"self"}
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(item).parameters.values()
        if parameter.name not in folded
    ]
    if item in METHODS and not any(p.kind == p.VAR_KEYWORD for p in parameters):
        parameters.append(inspect.Parameter("study", inspect.Parameter.VAR_KEYWORD))
    call = name + str(inspect.Signature(parameters)).replace("'", '"')
    wrapped = textwrap.fill(call, 96, subsequent_indent=" " * 4, break_on_hyphens=False)
    return f"```python\n{wrapped}\n```"


def docstring(item):
    """Google's sections as Markdown: arguments in a table, and examples in a code block."""
    text = inspect.getdoc(item).removesuffix(STUDY_HELP.rstrip())
    opening, *sections = re.split(r"^([A-Z]\w+):\n(?= {4})", text, flags=re.M)
    yield opening.strip()
    for title, indented in zip(sections[::2], sections[1::2], strict=True):
        body = textwrap.dedent(indented).strip()
        if title == "Examples":
            yield f"```pycon\n{body}\n```"
        elif title in ("Args", "Attributes"):
            entries = (entry.split(": ", 1) for entry in re.split(r"\n(?=\S)", body))
            rows = [(f"`{names}`".replace(", ", "`, `"), meaning) for names, meaning in entries]
            yield table(["Argument" if title == "Args" else "Attribute", "Meaning"], rows)
        else:
            yield f"**{title}** {body}"


def function(name, item, owner=""):
    return [f"### {name}", signature(owner + name, item), *docstring(item)]


def own_methods(kind):
    return [
        item for name, item in vars(kind).items() if inspect.isfunction(item) and name[0] != "_"
    ]


def a_class(kind):
    yield f"### {kind.__name__}"
    if not issubclass(kind, Exception | uplift_frames.Report):  # which a caller never builds
        yield signature(kind.__name__, kind)
    yield from docstring(kind)
    if issubclass(kind, Exception):
        yield f"It is a `{kind.__base__.__name__}`."
    for method in own_methods(kind):
        yield from function(f"{kind.__name__}.{method.__name__}", method)


def a_module(module):
    short = module.__name__.rpartition(".")[2]
    yield f"`from {module.__name__.rpartition('.')[0]} import {short}`"
    yield re.sub(r"docs/(\w+)\.md", r"[\1.md](\1.md)", inspect.getdoc(module))
    for name in module.__all__:
        yield from function(f"{short}.{name}", getattr(module, name))


def methods_against_arguments():
    """Methods that treat every argument alike share a row."""
    found, rows = arguments.uses(), {}
    listed = [
        n
        for n in arguments.ARGUMENTS
        if any(own[n][0] != arguments.TAKES for own in found.values())
    ]
    for name, own in found.items():
        rows.setdefault(tuple(own[argument][0] for argument in listed), []).append(f"`{name}`")
    yield AGAINST
    yield table(
        ["Method", *(f"`{n}`" for n in listed)], [(", ".join(m), *row) for row, m in rows.items()]
    )
    reasons = [
        (f"`{name}`", f"`{n}`", why)
        for name, own in found.items()
        for n, (_, why) in own.items()
        if why
    ]
    yield table(["Method", "Argument", "Why it is refused"], reasons)


def blocks():
    yield OPENING
    index = [(f"[`{m.__name__}`](#{m.__name__})", m.__doc__.split("\n\n")[0]) for m in METHODS]
    yield table(["Method", "Gives"], index)
    study = [(f"`{n}`", f"`{literal(default)}`", ROLES[n].help) for n, default in DEFAULTS.items()]
    yield from ("## Study arguments", STUDY, table(["Argument", "Default", "Meaning"], study))
    yield from ("## Which method takes which argument", *methods_against_arguments())
    yield from ("## Results", RESULTS, "## Methods")
    for method in METHODS:
        yield from function(method.__name__, method, "df.uplift.")
    yield "## Classes"
    for kind in CLASSES:
        yield from a_class(kind)
    yield from ("## Polars expressions", *docstring(EXPRESSIONS))
    for method in own_methods(EXPRESSIONS):
        yield from function(f"Expr.uplift.{method.__name__}", method, "pl.")
    yield from ("## Metrics for tuning loops", *a_module(uplift_frames.metrics))
    yield from ("## Data sets", *a_module(uplift_frames.datasets))
    yield from ("## Array functions", *a_module(sklift), *a_module(tuiml))


def text():
    return "\n\n".join(blocks()) + "\n"


def write():
    PAGE.write_text(text(), encoding="utf-8")


if __name__ == "__main__":
    write()
