"""The plots of the page, as images that lie inside it."""

import base64
from collections.abc import Iterator
from dataclasses import replace

import polars as pl
from matplotlib.axes import Axes

from uplift_frames._plots.figure import draw_alone
from uplift_frames._plots.look import AS_TYPED
from uplift_frames._plots.numbers import rounded_percent
from uplift_frames._plots.subject import Tables
from uplift_frames._report.blocks import Picture
from uplift_frames._report.confirmation import Earnings
from uplift_frames._report.money import Money
from uplift_frames._report.section import Section
from uplift_frames._report.svg import TEXT_SIZE, as_svg, new_axes
from uplift_frames._report.wording import people

_INCHES = (4.1, 3.0)
"""Small, so that the text is still 11 pixels high on a phone."""
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
"""Okabe and Ito's, which stay apart under the common kinds of colour blindness."""
_OVER = {
    "profit": "treating\nnobody",
    "vs_everybody": "treating\neverybody",
    "vs_best_arm": "the best\nsingle arm",
    "vs_random": "a random\npick",
}


def of_rankings(section: Section, recommended: bool) -> Iterator[Picture]:
    """All sums are on the campaign's scale, and count everyone targeted as treated."""
    choice, names = section.choice, [row["model"] for row in section.models]
    first = [choice["model"]] if choice and choice["model"] else []
    shown = list(dict.fromkeys([*first, section.leader, *names]))[: len(_COLOURS)]
    note = f" It shows {len(shown)} of the {len(names)} models." * (len(shown) < len(names))

    def table(name: str) -> pl.DataFrame:
        return section.table(name).filter(pl.col("model").is_in(shown))

    if choice:
        money = Money.of(section.contents)
        label = "Advice" if recommended else "Best tried"
        who = rounded_percent(choice["share"]) if section.uses_model else "everybody"
        label += f": {who}, profit {money(choice['estimate'])}"
        mark = {name: [choice[name]] for name in ("model", "estimate")}
        mark["budget"] = [section.budget]
        marks = pl.DataFrame(mark | {"label": [label], "share": [choice["share"] or None]})
        ax = _drawn("profit", section, {"profit": table("profit"), "cutoff": marks})
        diamond = (
            " The diamond is the best choice, corrected for the winner's curse."
            * marks["share"].count()
        )
        if section.ranks_by_profit:
            diamond += (
                " It ranks by return on cost, and so lies off the curves, which rank by score."
            )
        said = (
            "The profit from treating each share of the ranking. Where a curve lies above the "
            f"dotted line, stopping there seems to earn more than treating everybody."
            f"{diamond}{note}"
        )
        yield _picture(ax, f"{said} {money.basis(section.people)}")
    if (curves := table("uplift")).filter("identified", pl.col("share") > 0).height:
        totals = pl.col("estimate", "conf_low", "conf_high", "random") * section.scale
        is_lower = section.contents.subject.lower_is_better
        gained = f"{section.outcome} avoided by" if is_lower else f"extra {section.outcome} from"
        yield _picture(
            _drawn("uplift", section, {"uplift": curves.with_columns(totals)}),
            f"The {gained} treating down the ranking of "
            f"{people(section.people)}. The further a curve lies above the dashed line, the more "
            f"its model adds to picking people at random.{note}",
        )
    if (fifths := table("bins"))["estimate"].count():
        ax = _drawn("bins", section, {"bins": fifths})
        yield _picture(
            ax,
            "A useful model has its tallest bars on the left. The whiskers are confidence "
            f"intervals; among so many, one may clear zero by chance.{note}",
            f"{section.effect_name} in each fifth",
        )


def of_rule(section: Section) -> Iterator[Picture]:
    found = Earnings.of(section)
    names = [name for name, gain in found.gains.items() if gain.estimate is not None]
    if names:
        gains = section.table("policy").filter(pl.col("term").is_in(names))
        over = pl.format("Gain over\n{}", pl.col("term").replace(_OVER))
        gains = gains.with_columns(rule=over, term=pl.lit("vs_random"))
        ax = _drawn("policy", section, {"policy": gains})
        ax.set_xlabel("")
        for label in ax.get_xticklabels():  # their lines are short, so they need no slant
            label.set(rotation=0, horizontalalignment="center", rotation_mode="default")
        yield _picture(
            ax,
            "Each dot is the rule's profit less that of another choice. Where its confidence "
            "interval stays above zero, the rule earns significantly more. "
            + found.money.basis(found.people),
            "The rule's gain over other choices",
        )


def _drawn(kind: str, section: Section, tables: Tables) -> Axes:
    ax, terms = new_axes(_INCHES), section.contents.terms
    subject = replace(section.contents.subject, split=None, priced=True)
    draw_alone(
        kind, tables, replace(subject, budget=terms and terms.budget), ax, TEXT_SIZE, _COLOURS
    )
    return ax


def _picture(ax: Axes, caption: str, title: str = "") -> Picture:
    title = title or ax.get_title()
    ax.set_title(title, fontsize=TEXT_SIZE + 1, fontweight="bold", **AS_TYPED)
    return Picture(base64.b64encode(as_svg(ax.figure).encode()).decode(), title, caption)
