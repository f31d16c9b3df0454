"""From scores to a decision on a real trial, with plots saved in the current folder.

The data is Kevin Hillstrom's MineThatData E-Mail Analytics and Data Mining Challenge (2008):
64,000 customers who were sent a men's e-mail, a women's e-mail or none, at random.
"""

import argparse

import numpy as np
import polars as pl

import uplift_frames  # noqa: F401

WOMENS, MENS, NONE = "Womens E-Mail", "Mens E-Mail", "No E-Mail"
FOLDS = 5
INTERVAL = ["estimate", "conf_low", "conf_high"]
# The data holds no prices, so these are assumed.
VISIT_VALUE, MARGIN, WOMENS_COST, MENS_COST = 2.0, 0.3, 0.10, 0.20


def out_of_fold_effect(df: pl.DataFrame, arm: str, outcome: str) -> pl.Series:
    """A linear model of each arm, and their difference on the rows that neither has seen."""
    levels = df.select("zip_code", "channel").to_dummies()
    numbers = df.select("recency", pl.col("history").log(), "mens", "womens", "newbie")
    features = numbers.hstack(levels).to_numpy()
    fold = np.random.default_rng(0).permutation(len(df)) % FOLDS
    observed, effect = df[outcome].to_numpy(), np.zeros(len(df))
    for held_out in range(FOLDS):
        for label, sign in ((arm, 1), (NONE, -1)):
            train = (fold != held_out) & (df["segment"] == label).to_numpy()
            slopes = np.linalg.lstsq(features[train], observed[train], rcond=None)[0]
            effect[fold == held_out] += sign * features[fold == held_out] @ slopes
    return pl.Series(effect)


def show(title: str, table: pl.DataFrame, *columns: str) -> None:
    style = {"tbl_hide_dataframe_shape": True, "tbl_hide_column_data_types": True}
    wide = {"tbl_rows": -1, "tbl_cols": -1, "tbl_width_chars": 200, "fmt_str_lengths": 200}
    with pl.Config(tbl_formatting="ASCII_MARKDOWN", float_precision=4, **style, **wide):
        print(f"\n{title}\n{table.select(columns)}")


def evaluate(df: pl.DataFrame) -> None:
    trial = df.uplift(
        score=["linear", "womens"],
        treatment="segment",
        treated=WOMENS,
        control=NONE,
        outcome="visit",
    )
    print("The women's e-mail: a linear model against the rule 'bought womenswear before'.")
    show("Visits", trial.summary(), "model", "qini", "qini_low", "qini_high", "verdict")
    show("The top 20%", trial.at_k(0.2), "model", *INTERVAL, "overall")
    show("Paired difference", trial.compare(), "model", "reference", *INTERVAL, "p_value")
    show("Qini by channel", trial.qini(by="channel"), "channel", "model", *INTERVAL)
    trial.plot("overview", score="linear")[0].figure.savefig("hillstrom_overview.png")
    by_history = trial.plot("qini", by="history_segment", normalize="per_person")
    by_history[0].figure.savefig("hillstrom_segments.png")

    prices = {"value": VISIT_VALUE, "cost": WOMENS_COST}
    choice = ["model", "share", "threshold", "naive", *INTERVAL, "treat_all", "pays"]
    title = f"Whom to mail, at ${VISIT_VALUE:.2f} a visit and ${WOMENS_COST:.2f} an e-mail"
    show(title, trial.cutoff(**prices), *choice)
    trial.plot("profit", **prices).figure.savefig("hillstrom_profit.png")

    spend = trial(score="linear_spend", outcome="spend")
    title = f"The same question on spend, at a margin of {MARGIN:.0%}"
    show(title, spend.cutoff(value=MARGIN, cost=WOMENS_COST), *choice)
    show("Why that is less sure", spend.check().filter(status="warn"), "check", "detail")


def share_a_budget(df: pl.DataFrame) -> None:
    trial = df.uplift(
        score={MENS: "linear_mens", WOMENS: "linear"},
        treatment="segment",
        control=NONE,
        outcome="visit",
    )
    cost = {MENS: MENS_COST, WOMENS: WOMENS_COST}
    plan = trial.allocate(cost=cost, budget=[1_280, 3_200, 6_400])
    shares = (f"share_{arm}" for arm in cost)
    show("Extra visits from both e-mails", plan, "budget", *INTERVAL, "random", *shares)
    trial.plot("allocate", cost=cost).figure.savefig("hillstrom_allocate.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", help="the challenge's CSV file")
    # `spend` opens with a long run of zeros, which would be taken for integers.
    df = pl.read_csv(parser.parse_args().path, infer_schema_length=None)
    df = df.with_columns(
        linear=out_of_fold_effect(df, WOMENS, "visit"),
        linear_mens=out_of_fold_effect(df, MENS, "visit"),
        linear_spend=out_of_fold_effect(df, WOMENS, "spend"),
    )
    evaluate(df)
    share_a_budget(df)
    print("\nSaved hillstrom_{overview,segments,profit,allocate}.png")


if __name__ == "__main__":
    main()
