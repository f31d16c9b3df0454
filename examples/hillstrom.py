"""Which e-mail to send to whom, on a real trial. It saves its files in the current folder.

The data is Kevin Hillstrom's MineThatData E-Mail Analytics and Data Mining Challenge (2008):
64,000 customers who were sent a men's e-mail, a women's e-mail or none, at random.
"""

import argparse

import numpy as np
import polars as pl

import uplift_frames  # noqa: F401 (registers .uplift)

MENS, WOMENS, NONE = "mens e-mail", "womens e-mail", "no e-mail"
SCORES = {MENS: "mens_score", WOMENS: "womens_score"}
NUMBERS = ["recency", "history", "mens", "womens", "newbie", "visit", "spend"]
LABELS = ["segment", "zip_code", "channel"]
INTERVAL = ["estimate", "conf_low", "conf_high"]
FOLDS = 5


def read(path: str) -> pl.DataFrame:
    """The customers, in an order and a spelling that do not depend on how the file was saved."""
    try:
        text = pl.read_csv(path, infer_schema=False).rename(lambda name: name.strip().lower())
    except pl.exceptions.PolarsError as error:
        cause = str(error).splitlines()[0]
        raise SystemExit(f"{path} is not one comma-separated table ({cause}).") from None
    if lacking := [name for name in NUMBERS + LABELS if name not in text.columns]:
        raise SystemExit(
            f"The first line of {path} does not name the columns {', '.join(lacking)}."
        )
    text = text.select(pl.col(NUMBERS + LABELS).str.normalize("NFKC").str.strip_chars())
    text = text.filter(pl.any_horizontal(pl.all() != ""))
    labels = pl.col(LABELS).str.to_lowercase().str.replace_all(r"\s+", " ").str.strip_chars_end(".")
    df = text.select(pl.col(NUMBERS).cast(pl.Float64, strict=False), labels)
    arms = pl.col("segment").is_in([MENS, WOMENS, NONE])
    for valid in df.select(pl.col(NUMBERS).is_finite(), arms, pl.col("zip_code", "channel") != ""):
        if len(unreadable := text[valid.name].filter(~valid.fill_null(False))):
            value = unreadable[0] or ""
            raise SystemExit(f"Column {valid.name} of {path} holds {value!r}; correct that row.")
    if df.is_empty():
        raise SystemExit(f"{path} has no rows.")
    return df.sort(pl.all())


def cross_validated_score(df: pl.DataFrame, arm: str) -> pl.Series:
    """A T-learner: the difference of two linear models, neither fitted on the row's own fold."""
    numbers = df.select("recency", pl.col("history").log(), "mens", "womens", "newbie")
    features = numbers.hstack(df.select("zip_code", "channel").to_dummies()).to_numpy()
    visits, fold, score = df["visit"].to_numpy(), df["fold"].to_numpy(), np.zeros(len(df))
    for scored in (fold == number for number in range(FOLDS)):
        for label, sign in ((arm, 1), (NONE, -1)):
            train = ~scored & (df["segment"] == label).to_numpy()
            slopes = np.linalg.lstsq(features[train], visits[train], rcond=None)[0]
            score[scored] += sign * features[scored] @ slopes
    return pl.Series(score)


def show(title: str, table: pl.DataFrame, *columns: str) -> None:
    style = {"tbl_hide_dataframe_shape": True, "tbl_hide_column_data_types": True}
    wide = {"tbl_rows": -1, "tbl_width_chars": 200, "fmt_str_lengths": 200}
    with pl.Config(tbl_formatting="ASCII_MARKDOWN", float_precision=4, **style, **wide):
        print(f"{title}\n{table.select(columns)}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", help="the challenge's CSV file")
    df = read(parser.parse_args().path)
    df = df.with_columns(fold=np.random.default_rng(0).integers(FOLDS, size=len(df)))
    df = df.with_columns(**{name: cross_validated_score(df, arm) for arm, name in SCORES.items()})

    trial = df.uplift(
        treatment="segment",
        control=NONE,
        arms=[MENS, WOMENS],
        score=SCORES,
        fold="fold",
        outcome="visit",
        # The data holds no prices, so these are assumed.
        value=2,
        cost={MENS: 0.12, WOMENS: 0.04},
    )
    show(
        "Does each e-mail work?",
        trial.effect(outcome=["visit", "spend"]),
        "outcome",
        "arm",
        *INTERVAL,
    )
    show("Does each score rank people well?", trial.summary(), "arm", "qini", "verdict")
    show("The effect in each score's top 20%", trial.at_k(0.2), "arm", "overall", *INTERVAL)
    trial.plot("qini").figure.savefig("hillstrom_qini.png")

    review = trial.report(
        profile=["womens", "mens", "history"], title="Which e-mail to send to whom"
    )
    review.save("hillstrom_report.html")
    review.rule.save("hillstrom_rule.json")
    print(review)
    print("\nSaved hillstrom_qini.png, hillstrom_report.html and hillstrom_rule.json")


if __name__ == "__main__":
    main()
