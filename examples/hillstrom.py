"""From scores to a decision on a real trial, with plots saved in the current folder.

The data is Kevin Hillstrom's MineThatData E-Mail Analytics and Data Mining Challenge (2008):
64,000 customers who were sent a men's e-mail, a women's e-mail or none, at random.
A third of them fit the models, a third choose the rules, and a third confirm those.
"""

import argparse

import numpy as np
import polars as pl

import uplift_frames  # noqa: F401

WOMENS, MENS, NONE = "Womens E-Mail", "Mens E-Mail", "No E-Mail"
INTERVAL = ["estimate", "conf_low", "conf_high"]
WOMENS_TRIAL = {"treatment": "segment", "treated": WOMENS, "control": NONE, "outcome": "visit"}
BOTH_EMAILS = {"treatment": "segment", "control": NONE, "outcome": "visit"}
SCORES = {MENS: "linear_mens", WOMENS: "linear"}
# The data holds no prices, so these are assumed.
VISIT_VALUE, MARGIN, COSTS, BUDGET_PER_PERSON = 2.0, 0.3, {MENS: 0.20, WOMENS: 0.10}, 0.05
PRICES = {"value": VISIT_VALUE, "cost": COSTS[WOMENS]}


def predicted_effect(df: pl.DataFrame, arm: str, outcome: str) -> pl.Series:
    """The difference between a linear model of each arm, fitted on the part named "fit"."""
    levels = df.select("zip_code", "channel").to_dummies()
    numbers = df.select("recency", pl.col("history").log(), "mens", "womens", "newbie")
    features, observed = numbers.hstack(levels).to_numpy(), df[outcome].to_numpy()

    def predicted(label: str) -> np.ndarray:
        train = ((df["part"] == "fit") & (df["segment"] == label)).to_numpy()
        return features @ np.linalg.lstsq(features[train], observed[train], rcond=None)[0]

    return pl.Series(predicted(arm) - predicted(NONE))


def show(title: str, table: pl.DataFrame, *columns: str) -> None:
    style = {"tbl_hide_dataframe_shape": True, "tbl_hide_column_data_types": True}
    wide = {"tbl_rows": -1, "tbl_cols": -1, "tbl_width_chars": 200, "fmt_str_lengths": 200}
    with pl.Config(tbl_formatting="ASCII_MARKDOWN", float_precision=4, **style, **wide):
        print(f"\n{title}\n{table.select(columns)}")


def evaluate(df: pl.DataFrame) -> None:
    trial = df.uplift(score=["linear", "womens"], **WOMENS_TRIAL)
    print("The women's e-mail: a linear model against the rule 'bought womenswear before'.")
    show("Visits", trial.summary(), "model", "qini", "qini_low", "qini_high", "verdict")
    show("The top 20%", trial.at_k(0.2), "model", *INTERVAL, "overall")
    show("Paired difference", trial.compare(), "model", "reference", *INTERVAL, "p_value")
    show("Qini by channel", trial.qini(by="channel"), "channel", "model", *INTERVAL)
    trial.plot("overview", score="linear")[0].figure.savefig("hillstrom_overview.png")
    by_history = trial.plot("qini", by="history_segment", normalize="per_person")
    by_history[0].figure.savefig("hillstrom_segments.png")

    sizes = trial.plan(reference="womens", effect=0.002, treated_share=[0.5, 0.9])
    show("A trial that could tell the two apart", sizes, "treated_share", "n", "effect", "power")


def choose_a_depth(df: pl.DataFrame) -> float | None:
    trial = df.uplift(score="linear", **WOMENS_TRIAL)
    choice = ["model", "share", "threshold", "naive", *INTERVAL, "treat_all", "pays"]
    best = trial.cutoff(**PRICES)
    title = f"Whom to mail, at ${VISIT_VALUE:.2f} a visit and ${COSTS[WOMENS]:.2f} an e-mail"
    show(title, best, *choice)
    trial.plot("profit", **PRICES).figure.savefig("hillstrom_profit.png")

    spend = trial(score="linear_spend", outcome="spend")
    title = f"The same question on spend, at a margin of {MARGIN:.0%}"
    show(title, spend.cutoff(value=MARGIN, cost=COSTS[WOMENS]), *choice)
    show("Why that is less sure", spend.check().filter(status="warn"), "check", "detail")
    return best["threshold"].item()


def share_a_budget(df: pl.DataFrame) -> pl.Expr:
    """Each person's e-mail, at the price of money that uses up the budget."""
    trial = df.uplift(score=SCORES, **BOTH_EMAILS)
    bought = trial.allocate(cost=COSTS, budget=BUDGET_PER_PERSON * len(df))
    shares = (f"share_{arm}" for arm in COSTS)
    show("Extra visits from both e-mails", bought, "budget", *INTERVAL, "random", *shares)
    trial.plot("allocate", cost=COSTS).figure.savefig("hillstrom_allocate.png")

    price = bought["threshold"].item()
    net = {NONE: pl.lit(0.0)} | {arm: pl.col(SCORES[arm]) - price * COSTS[arm] for arm in COSTS}
    return pl.concat_list(net.values()).list.arg_max().replace_strict(dict(enumerate(net)))


def confirm(df: pl.DataFrame, threshold: float | None, email: pl.Expr) -> None:
    rule = df.uplift.policy(
        threshold=threshold, reference="womens", score="linear", **PRICES, **WOMENS_TRIAL
    )
    show("The threshold on unseen rows, against 'bought womenswear'", rule, "term", *INTERVAL)
    assigned = df.with_columns(email=email).uplift.policy(
        assign="email", value=VISIT_VALUE, cost=COSTS, **BOTH_EMAILS
    )
    show("Both e-mails on unseen rows", assigned, "term", *INTERVAL)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", help="the challenge's CSV file")
    # `spend` opens with a long run of zeros, which would be taken for integers.
    df = pl.read_csv(parser.parse_args().path, infer_schema_length=None)
    part = np.random.default_rng(0).choice(["fit", "choose", "confirm"], len(df))
    df = df.with_columns(part=part)
    df = df.with_columns(
        linear=predicted_effect(df, WOMENS, "visit"),
        linear_mens=predicted_effect(df, MENS, "visit"),
        linear_spend=predicted_effect(df, WOMENS, "spend"),
    )
    choosing = df.filter(part="choose")
    evaluate(choosing)
    threshold, email = choose_a_depth(choosing), share_a_budget(choosing)
    confirm(df.filter(part="confirm"), threshold, email)
    print("\nSaved hillstrom_{overview,segments,profit,allocate}.png")


if __name__ == "__main__":
    main()
