"""The forest plot of `across`: a block of rows for each column, with a row for each group."""

import polars as pl

from uplift_frames._plots.numbers import percent
from uplift_frames._plots.panel import AS_TYPED, GREY, Panel
from uplift_frames._plots.slices import METRICS
from uplift_frames._plots.subject import MISSING


def with_every_group(table: pl.DataFrame) -> pl.DataFrame:
    """Panels share their rows, so each gets a `line` for every group, with or without numbers.

    Lines count from the top, and one is left free above each block for the column's name.
    """
    block = pl.col("column").cast(pl.Enum(table["column"].unique(maintain_order=True)))
    groups = table.select("column", "place", "label").unique().sort(block, "place")
    groups = groups.with_columns(line=pl.int_range(pl.len()) + pl.col("column").rle_id() + 1)
    series = table.select(pl.col("^(segment|outcome|model|metric|share|binary)$"))
    series = series.unique(maintain_order=True)
    return series.join(groups, how="cross", maintain_order="left_right").join(
        table,
        on=[*series.columns, "column", "place", "label"],
        how="left",
        nulls_equal=True,
        maintain_order="left",
    )


def across(panel: Panel, table: pl.DataFrame) -> None:
    ax, level = panel.ax, panel.subject.level or 0.0
    differing = []
    for name, style, rows in panel.series(table):
        rows = rows.with_columns(pl.col("line") + 0.6 * style.offset)
        panel.points(rows["line"].to_numpy(), rows, style, name or "Effect", sideways=True)
        differing.append(rows.filter(pl.col("p_adjusted") < 1 - level))
    x, y = pl.concat(differing).select("estimate", "line").to_numpy().T
    (rings,) = ax.plot(x, y, "o", color="black", fillstyle="none", markersize=11)
    panel.name(rings, f"Differs from the others (adjusted p < {1 - level:.3g})")
    ax.axvline(0, color=GREY, linewidth=0.9)
    _name_rows(panel, table)

    metric, share = table.select("metric", "share").row(0)
    if metric in ("effect", "at_k"):
        panel.effect_axis(ax.xaxis)
        panel.title(
            "Effect in each group"
            if metric == "effect"
            else f"Effect in the top {percent(share)} of each group"
        )
    else:
        panel.ticks(ax.xaxis)
        panel.label(ax.xaxis, f"{METRICS[metric]} for {panel.outcome}, per person")
        panel.title(f"{METRICS[metric]} in each group")


def _name_rows(panel: Panel, table: pl.DataFrame) -> None:
    """Each block begins with a shaded line, which holds the test that its groups are alike."""
    ax, names, headings = panel.ax, {}, []
    for (column,), block in table.group_by("column", maintain_order=True):
        heading = block["line"][0] - 1
        headings.append(heading)
        names[heading] = column
        for line, label in block.select("line", "label").iter_rows():
            names[line] = MISSING if label is None else label
        ax.axhspan(heading - 0.4, heading + 0.4, color="#F0F0F0", linewidth=0, zorder=2.5)
        ax.text(
            0.01,
            heading,
            _alike(block),
            transform=ax.get_yaxis_transform(),
            fontsize="small",
            va="center",
            clip_on=True,
            **AS_TYPED,
        )
    panel.row_axis([names[line] for line in sorted(names)])
    ax.grid(False, axis="y")
    for heading in headings:
        tick = ax.yaxis.get_major_ticks()[heading]
        tick.label1.set_fontweight("bold")
        tick.tick1line.set_visible(False)


def _alike(block: pl.DataFrame) -> str:
    tests = block.group_by("model", maintain_order=True).agg(pl.max("p_any")).drop_nulls("p_any")
    several = block["model"].n_unique() > 1
    found = [
        ("p < 0.001" if p < 0.001 else f"p = {p:.2g}") + f" ({model})" * several
        for model, p in tests.iter_rows()
    ]
    return f"All alike? {', '.join(found)}" if found else "No test"
