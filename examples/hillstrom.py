"""From scores to a deployed rule on a real trial. It saves its files in the current folder.

The data is Kevin Hillstrom's MineThatData E-Mail Analytics and Data Mining Challenge (2008):
64,000 customers who were sent a men's e-mail, a women's e-mail or none, at random.
A third of them fit the models, a third choose the rules, and a third confirm those.
"""

import argparse

import numpy as np
import polars as pl

from uplift_frames import Rule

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


def choose_a_depth(df: pl.DataFrame) -> Rule:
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

    rule = trial.choose(**PRICES)
    print(f"\nThe rule for the women's e-mail\n{rule}")
    return rule


def share_a_budget(df: pl.DataFrame) -> Rule:
    trial, budget = df.uplift(score=SCORES, **BOTH_EMAILS), BUDGET_PER_PERSON * len(df)
    bought = trial.allocate(cost=COSTS, budget=budget)
    shares = (f"share_{arm}" for arm in COSTS)
    show("Extra visits from both e-mails", bought, "budget", *INTERVAL, "random", *shares)
    trial.plot("allocate", cost=COSTS).figure.savefig("hillstrom_allocate.png")

    rule = trial.choose(value=VISIT_VALUE, cost=COSTS, budget=budget)
    print(f"\nThe rule for both e-mails\n{rule}")
    return rule


def confirm(df: pl.DataFrame, womens: Rule, both: Rule) -> None:
    earned = df.uplift.policy(womens, reference="womens", **PRICES, **WOMENS_TRIAL)
    show("The threshold on unseen rows, against 'bought womenswear'", earned, "term", *INTERVAL)
    earned = df.uplift.policy(both, value=VISIT_VALUE, cost=COSTS, **BOTH_EMAILS)
    show("Both e-mails on unseen rows", earned, "term", *INTERVAL)


def deploy(customers: pl.DataFrame, path: str) -> None:
    """What a scheduled job would do. It needs the saved rule and the scores, and no trial."""
    mailing = customers.pipe(Rule.load(path).apply, name="mail")
    show("The mailing list", mailing["mail"].value_counts(sort=True), "mail", "count")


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
    womens, both = choose_a_depth(choosing), share_a_budget(choosing)
    confirm(df.filter(part="confirm"), womens, both)
    womens.save("hillstrom_rule.json")
    deploy(df.select("linear"), "hillstrom_rule.json")
    print("\nSaved hillstrom_rule.json and hillstrom_{overview,segments,profit,allocate}.png")


if __name__ == "__main__":
    main()
