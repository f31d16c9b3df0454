"""Judge two models on a simulated campaign, and save the answer as review.html."""

import polars as pl

import uplift_frames

df = uplift_frames.datasets.make_campaign()
trial = df.uplift(score=["score", "weak_score"], treatment="treatment", outcome="outcome")

# A sale is worth 40, and a mailing costs 1.50.
review = trial.report(value=40, cost=1.5, profile="segment", title="Spring mailing")
print(review)

print("\nEach number is also in a table:")
with pl.Config(float_precision=4, fmt_str_lengths=60, tbl_hide_dataframe_shape=True):
    print(trial.summary().select("model", "qini", "at_k", "verdict"))

review.save("review.html")
trial.plot("qini").figure.savefig("qini.png")
print("\nSaved review.html and qini.png")
