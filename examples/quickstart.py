"""Judge two models on a simulated campaign, choose a depth, and save qini.png."""

import polars as pl

import uplift_frames

df = uplift_frames.datasets.make_campaign()
trial = df.uplift(score=["score", "weak_score"], treatment="treatment", outcome="outcome")
interval = ["estimate", "conf_low", "conf_high"]

with pl.Config(float_precision=4, fmt_str_lengths=60, tbl_hide_dataframe_shape=True):
    print("Does each model beat random targeting?")
    print(trial.summary().select("model", "qini", "p_value", "verdict"))

    print("\nThe effect in the top 20%, beside the effect on everyone:")
    print(trial.at_k(0.2).select("model", *interval, "overall"))

    print("\nHow deep to go, if a sale is worth 40 and a contact costs 1.50:")
    print(trial.cutoff(value=40, cost=1.5).select("model", "share", "threshold", *interval, "pays"))

trial.plot("qini").figure.savefig("qini.png")
print("\nSaved qini.png")
