"""Judge two models on a simulated campaign, and save a Qini curve and a report."""

import uplift_frames

df = uplift_frames.datasets.make_campaign(frame="pandas")
trial = df.uplift(score=["score", "weak_score"], treatment="treatment", outcome="outcome")
shown = ["model", "estimate", "conf_low", "conf_high"]

print("The treatment effect in each model's top 20%:")
print(trial.at_k(0.2)[shown].round(3))

print("\nThe Qini coefficient, which is above 0 for a model that beats random targeting:")
print(trial.qini()[shown].round(4))
trial.plot("qini").figure.savefig("qini.png")

print("\nWhom to treat, if a sale is worth 40 and a mailing costs 1.50:")
review = trial.report(value=40, cost=1.5, profile="segment", title="Spring mailing")
print(review)
review.save("review.html")

print("\nSaved qini.png and review.html")
