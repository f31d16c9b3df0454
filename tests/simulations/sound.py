"""How often the guards warn of sound trials, and how often they catch unsound ones.

python -m tests.simulations.sound
"""

import argparse
import re
import warnings
import zlib

import numpy as np
import polars as pl

import uplift_frames
from tests.benchmarks.measuring import print_header, print_row

GUARDS = "has a gap|drifts|differs between|contradict|arms differ|leaves out|far from 0|counts of"
ROWS = 4_000


def trial(rng, chance=0.5, rows=ROWS, score=None, unit=None, **more):
    """Each `unit` is treated with its `chance`. The effect rises with the score."""
    score = rng.random(rows) if score is None else score
    unit = np.arange(rows) if unit is None else unit
    treatment, before = rng.random(rows)[unit] < chance, rng.random(rows)
    outcome = rng.random(rows) < 0.03 + 0.2 * before + 0.1 * treatment * (score > np.median(score))
    columns = {"score": score, "treatment": treatment, "outcome": outcome, "before": before}
    return pl.DataFrame(columns | more).with_columns(chance=chance, unit=unit)


def holes(rng, frame, chance=0.2):
    lost = rng.random(len(frame)) < chance
    return frame.with_columns(outcome=pl.when(pl.Series(~lost)).then("outcome"))


def thinned(rng, frame, rare):
    """Keeps one in ten of the `rare` rows, with a weight of 10."""
    weighted = frame.with_columns(weight=pl.when(rare).then(10.0).otherwise(1.0))
    return weighted.filter((pl.col("weight") == 1) | pl.Series(rng.random(len(frame)) < 0.1))


def everything(rng, frame, **study):
    """A call on which each guard has something to test: missing values and a covariate too."""
    return holes(rng, frame).uplift(missing="drop", adjust="before", **study)


def stores(rng, share, count=100):
    store = rng.integers(count, size=ROWS)
    score = rng.random(count)[store] + 0.1 * rng.random(ROWS)
    return trial(rng, share, score=score, unit=store, market=store % 4)


def extreme(rng, share):
    score = rng.normal(size=ROWS)
    logit = np.log(share / (1 - share)) + 2 * score + rng.normal(size=ROWS)
    return trial(rng, (1 / (1 + np.exp(-logit))).clip(0.001, 0.999), score=score)


def cross_fitted(rng, share):
    """Each row's propensity is the treated share of its band of scores in the other four folds."""
    score = rng.random(ROWS)
    frame = trial(rng, share - 0.2 * score, score=score, fold=np.arange(ROWS) % 5)
    band, treated = (pl.col("score") * 25).floor(), pl.col("treatment")
    counts = [each.over(band) - each.over(band, "fold") for each in (treated.sum(), pl.len())]
    return frame.with_columns(chance=(counts[0] + 0.5) / (counts[1] + 1))


def strata(rng, share):
    """Markets that differ in holdout, in missing values and in the covariate."""
    market = rng.integers(3, size=ROWS)
    frame = trial(rng, np.array([share, 0.7, 0.3])[market], market=market)
    return holes(rng, frame, 0.2 * market).with_columns(pl.col("before") + pl.col("market"))


def shops(rng, share, count):
    return trial(rng, share, 20 * max(count, 200), shop=np.arange(20 * max(count, 200)) % count)


def with_weights(rng, frame):
    return frame.with_columns(weight=rng.lognormal(0, 1.5, len(frame)))


CONTROLS, NON_BUYERS = ~pl.col("treatment"), ~pl.col("outcome")
KNOWN, WEIGHTED, CLUSTERED = {"propensity": "chance"}, {"weight": "weight"}, {"cluster": "unit"}
SOUND = {
    "plain": lambda r, p: everything(r, trial(r, p)),
    "the planned split as propensity": lambda r, p: everything(r, trial(r, p), propensity=p),
    "four scores": lambda r, p: trial(r, p, score=np.floor(4 * r.random(ROWS) ** 3)).uplift(),
    "a rare score": lambda r, p: trial(r, p, score=1.0 * (r.random(ROWS) > 0.97)).uplift(),
    "60 rows": lambda r, p: everything(r, trial(r, p, 60), **KNOWN),
    "uneven weights": lambda r, p: everything(r, with_weights(r, trial(r, p)), **WEIGHTED),
    "thinned non-buyers": lambda r, p: thinned(r, trial(r, p), NON_BUYERS).uplift(**WEIGHTED),
    "thinned controls": lambda r, p: everything(
        r, thinned(r, trial(r, p, 3 * ROWS), CONTROLS), **WEIGHTED
    ),
    "thinned controls, propensity": lambda r, p: everything(
        r, thinned(r, trial(r, p, 3 * ROWS), CONTROLS), **WEIGHTED | KNOWN
    ),
    "100 stores, within": lambda r, p: everything(r, stores(r, p), within="market", **CLUSTERED),
    "100 stores, propensity": lambda r, p: stores(r, p).uplift(**CLUSTERED | KNOWN),
    "extreme propensities": lambda r, p: everything(r, extreme(r, p), **KNOWN),
    "cross-fitted propensities": lambda r, p: cross_fitted(r, p).uplift(**KNOWN),
    "unlike strata, by": lambda r, p: everything(r, strata(r, p), by="market"),
    "unlike strata, propensity": lambda r, p: everything(r, strata(r, p), **KNOWN),
    "within 20 groups": lambda r, p: shops(r, p, 20).uplift(within="shop"),
    "1,000 segments": lambda r, p: everything(r, shops(r, p, 1_000), by="shop", **KNOWN),
    "100 segments": lambda r, p: trial(r, p, 30_000, shop=np.arange(30_000) % 100).uplift(
        by="shop"
    ),
}


def smaller_holdout_at_both_ends(rng):
    score = rng.normal(size=ROWS)
    return trial(rng, np.where(np.abs(score) > 1, 0.9, 0.5), score=score).uplift()


def groups_with_unequal_holdouts(rng):
    market = rng.integers(2, size=ROWS)
    frame = trial(rng, np.where(market, 0.9, 0.5), market=market)
    return frame.uplift(within="market", **CLUSTERED)


def chance_of_the_arm_received(rng):
    frame = trial(rng, np.where(rng.random(ROWS) < 0.5, 0.8, 0.3))
    received = pl.when("treatment").then("chance").otherwise(1 - pl.col("chance"))
    return frame.uplift(propensity=received)


def rows_lost_from_one_arm(rng):
    frame = trial(rng, rows=10_000)
    kept = CONTROLS | pl.col("outcome") | pl.Series(rng.random(len(frame)) > 0.25)
    return frame.filter(kept).uplift(propensity=0.5)


def covariate_moved_by_treatment(rng):
    visits = pl.Series(rng.normal(size=ROWS)) + 0.3 * pl.col("treatment")
    frame = trial(rng).with_columns(visits=visits)
    return frame.uplift(
        outcome=pl.col("visits") + pl.Series(rng.normal(size=ROWS)), adjust="visits"
    )


def non_buyers_dropped(rng):
    basket = pl.when("outcome").then(pl.Series(rng.lognormal(size=20_000)))
    return trial(rng, rows=20_000).uplift(outcome=basket, missing="drop")


UNSOUND = {
    smaller_holdout_at_both_ends: "drifts along",
    groups_with_unequal_holdouts: "differs between the groups",
    chance_of_the_arm_received: "contradict the propensity",
    rows_lost_from_one_arm: "contradict the propensity",
    covariate_moved_by_treatment: "differ in what adjust",
    non_buyers_dropped: "leaves out a different share",
}


def warns(study, pattern=GUARDS):
    """Whether a call warns; NaN where chance left an arm empty."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            study.at_k(1, level=None)
        except uplift_frames.UpliftError:
            return np.nan
    return any(re.search(pattern, str(warning.message)) for warning in caught)


def percent(name, draw, calls, pattern=GUARDS):
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    return 100 * np.nanmean([warns(draw(rng), pattern) for _ in range(calls)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, default=2_000)
    parser.add_argument(
        "--only", nargs="+", choices=[*SOUND, "unsound"], default=[*SOUND, "unsound"]
    )
    options, shares = parser.parse_args(), (0.5, 0.95)
    print_header("Sound trial", *(f"{share:.0%} treated" for share in shares))
    for name in (name for name in options.only if name in SOUND):
        found = (
            percent(f"{name} {p}", lambda rng, n=name, p=p: SOUND[n](rng, p), options.replications)
            for p in shares
        )
        print_row(name, *(f"{each:.2f}" for each in found))
    print_header("Unsound trial", "Caught")
    for draw, pattern in UNSOUND.items() if "unsound" in options.only else ():
        name = draw.__name__.replace("_", " ")
        print_row(name, f"{percent(name, draw, options.replications // 10 + 1, pattern):.1f}")


if __name__ == "__main__":
    main()
