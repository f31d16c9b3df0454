"""How often the checks null a sound trial, and how often they catch unsound ones.

python -m tests.simulations.sound
"""

import argparse
import re
import warnings
import zlib
from dataclasses import replace

import numpy as np
import polars as pl

import uplift_frames
from tests.benchmarks.measuring import print_header, print_row
from uplift_frames._run.dispatch import ask_now
from uplift_frames._trial.trial import CheckOptions

CHECKS = "do not overlap|treatment rate|sample ratio|arms differ|leaves out"
ROWS, BATCH = 2_000, 250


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
    """A study in which each check has something to test: missing values and a covariate too."""
    return holes(rng, frame), {"missing": "drop", "adjust": "before", **study}


def several(rng, frame, **study):
    """Three scores and three covariates, of which one is skewed and one is a category."""
    rows = len(frame)
    spend, region = (
        rng.lognormal(0, 1.5, rows),
        pl.Series([*"abcde"]).gather(rng.integers(5, size=rows)),
    )
    frame = frame.with_columns(other=pl.col("score") + rng.random(rows), spend=spend, region=region)
    study |= {"score": ["score", "other", "spend"], "adjust": ["before", "spend", "region"]}
    return everything(rng, frame, **study)


def stores(rng, share, rows):
    """A hundred in each trial. Their members have nearly the same score."""
    count = rows // 20
    store = rng.integers(count, size=rows)
    score = rng.random(count)[store] + 0.1 * rng.random(rows)
    return trial(rng, share, rows, score, store, market=store % 4)


def extreme(rng, share, rows):
    score = rng.normal(size=rows)
    logit = np.log(share / (1 - share)) + 2 * score + rng.normal(size=rows)
    return trial(rng, (1 / (1 + np.exp(-logit))).clip(0.001, 0.999), rows, score)


def cross_fitted(rng, share, rows):
    """Each row's propensity is the treated share of its band of scores in the other four folds."""
    score = rng.random(rows)
    frame = trial(rng, share - 0.2 * score, rows, score, fold=rng.integers(5, size=rows))
    band = ((pl.col("score") * 20).floor(), pl.col("unit") % (rows // ROWS))
    counts = [n.over(*band) - n.over(*band, "fold") for n in (pl.sum("treatment"), pl.len())]
    return frame.with_columns(chance=(counts[0] + 0.5) / (counts[1] + 1))


def strata(rng, share, rows):
    """Markets that differ in treatment rate, in missing values and in the covariate."""
    market = rng.integers(3, size=rows)
    frame = trial(rng, np.array([share, 0.7, 0.3])[market], rows, market=market)
    return holes(rng, frame, 0.2 * market).with_columns(pl.col("before") + pl.col("market"))


def shops(rng, share, count, size):
    return trial(rng, share, count * size, shop=np.arange(count * size) % count)


def with_weights(rng, frame):
    return frame.with_columns(weight=rng.lognormal(0, 1.5, len(frame)))


CONTROLS, NON_BUYERS = ~pl.col("treatment"), ~pl.col("outcome")
KNOWN, WEIGHTED, CLUSTERED = {"propensity": "chance"}, {"weight": "weight"}, {"cluster": "unit"}
# From a generator, the treated share and the rows of one trial or of several, a frame and a study.
WHOLE = {
    "plain": lambda r, p, n: everything(r, trial(r, p, n)),
    "three scores and covariates": lambda r, p, n: several(r, trial(r, p, n)),
    "the same, in five folds": lambda r, p, n: several(
        r, trial(r, p, n, part=r.integers(5, size=n)), fold="part"
    ),
    "the planned split as propensity": lambda r, p, n: everything(r, trial(r, p, n), propensity=p),
    "four scores": lambda r, p, n: (trial(r, p, n, np.floor(4 * r.random(n) ** 3)), {}),
    "a rare score": lambda r, p, n: (trial(r, p, n, 1.0 * (r.random(n) > 0.97)), {}),
    "40 rows": lambda r, p, n: everything(r, trial(r, p, n // 50), **KNOWN),
    "uneven weights": lambda r, p, n: everything(r, with_weights(r, trial(r, p, n)), **WEIGHTED),
    "thinned non-buyers": lambda r, p, n: (thinned(r, trial(r, p, n), NON_BUYERS), WEIGHTED),
    "thinned controls": lambda r, p, n: everything(
        r, thinned(r, trial(r, p, n), CONTROLS), **WEIGHTED
    ),
    "thinned controls, propensity": lambda r, p, n: (
        thinned(r, trial(r, p, n), CONTROLS),
        WEIGHTED | KNOWN,
    ),
    "100 stores": lambda r, p, n: everything(r, stores(r, p, n), **CLUSTERED),
    "100 stores, propensity": lambda r, p, n: (stores(r, p, n), CLUSTERED | KNOWN),
    "extreme propensities": lambda r, p, n: everything(r, extreme(r, p, n), **KNOWN),
    "cross-fitted propensities": lambda r, p, n: (cross_fitted(r, p, n), KNOWN),
    "unlike strata, propensity": lambda r, p, n: everything(r, strata(r, p, n), **KNOWN),
    "unlike strata, strata": lambda r, p, n: everything(r, strata(r, p, n), strata="market"),
}
SPLIT = {
    "unlike strata, by": lambda r, p, n: everything(r, strata(r, p, n), by="market"),
    "100 stores, within": lambda r, p, n: (stores(r, p, n), CLUSTERED | {"within": "market"}),
    "within 20 groups": lambda r, p, n: (shops(r, p, 20, 200), {"within": "shop"}),
    "100 segments of 200": lambda r, p, n: (shops(r, p, 100, 200), {"by": "shop"}),
    "1,000 segments of 20": lambda r, p, n: everything(
        r, shops(r, p, 1_000, 20), by="shop", **KNOWN
    ),
}
SOUND = WHOLE | SPLIT


def smaller_control_group_at_both_ends(rng):
    score = rng.normal(size=ROWS)
    return trial(rng, np.where(np.abs(score) > 1, 0.9, 0.5), score=score).uplift()


def groups_with_unequal_control_groups(rng):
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
    smaller_control_group_at_both_ends: "varies with the score",
    groups_with_unequal_control_groups: "differs between groups",
    chance_of_the_arm_received: "sample ratio mismatch",
    rows_lost_from_one_arm: "sample ratio mismatch",
    covariate_moved_by_treatment: "differ in a covariate",
    non_buyers_dropped: "leaves out a different share",
}


def warns(study, pattern=CHECKS):
    """Whether a call warns; NaN where chance left an arm empty."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            study.at_k(1, level=None)
        except uplift_frames.UpliftError:
            return np.nan
    return any(re.search(pattern, str(warning.message)) for warning in caught)


def percent(name, draw, calls, pattern=CHECKS):
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    return 100 * np.nanmean([warns(draw(rng), pattern) for _ in range(calls)])


def false_alarms(name, share, calls):
    """How many calls. Whole trials go many at a time, as segments that each get a call's level."""
    rng, warned = np.random.default_rng(zlib.crc32(f"{name} {share}".encode())), 0
    if name in SPLIT or calls < BATCH:
        draws = (SOUND[name](rng, share, ROWS) for _ in range(calls))
        return int(np.nansum([warns(frame.uplift(**study)) for frame, study in draws]))
    for _ in range(calls // BATCH):
        frame, study = SOUND[name](rng, share, ROWS * BATCH)
        question = uplift_frames.at_k.question(1, level=None, by=pl.col("unit") % BATCH, **study)
        found = ask_now(frame, replace(question, checks=CheckOptions(tests=1))).warnings
        warned += len({s for each in found if re.search(CHECKS, each) for s in each.segments})
    return warned


def main():
    parser, names = argparse.ArgumentParser(description=__doc__), [*SOUND, "unsound"]
    parser.add_argument("--replications", type=int, default=4_000, help="a tenth with segments")
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    options, shares = parser.parse_args(), (0.5, 0.95)
    print_header("Sound trial", "Calls", *(f"{share:.0%} treated" for share in shares))
    for name in (name for name in options.only if name in SOUND):
        calls = options.replications // (10 if name in SPLIT else 1)
        print_row(name, f"{calls:,}", *(str(false_alarms(name, share, calls)) for share in shares))
    print_header("Unsound trial", "Caught")
    for draw, pattern in UNSOUND.items() if "unsound" in options.only else ():
        name = draw.__name__.replace("_", " ")
        print_row(name, f"{percent(name, draw, options.replications // 20, pattern):.1f}")


if __name__ == "__main__":
    main()
