"""A rule as a value: how it is made, what it says, and its short numbers."""

import copy
import math
import pickle
from dataclasses import replace
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import uplift_frames
from tests.manual import run_session
from tests.rules.cases import MANY, NONE, RULES, at, segmented
from tests.rules.test_saved import FORMAT_1, FORMAT_2
from uplift_frames import Rule, UpliftError
from uplift_frames._rules.thresholds import selects, short_threshold


@pytest.mark.parametrize(
    ("score", "keywords", "message"),
    [
        ("s", {}, "exactly one of"),
        ("s", {"threshold": 0.1, "share": 0.1}, "exactly one of"),
        ("s", {"threshold": math.nan}, "is NaN"),
        ("s", {"threshold": "0.1"}, "must be a number"),
        ("s", {"threshold": True}, "must be a number"),
        ("s", {"threshold": 2**53 + 1}, "neighbouring integers"),
        ("s", {"share": 20}, "For 20% pass share=0.2"),
        ("s", {"share": -0.1}, "from 0 to 1"),
        (-pl.col("s"), {"share": 0.1}, "by its name"),
        (["a", "b"], {"share": 0.1}, "by its name"),
    ],
)
def test_a_rule_by_hand_names_what_is_wrong(score, keywords, message):
    with pytest.raises(UpliftError, match=message):
        Rule(score, **keywords)


@pytest.mark.parametrize("method", [Rule.apply, Rule.for_audience, Rule.sql])
def test_the_examples_of_its_methods(method):
    run_session(method.__doc__, {"uplift_frames": uplift_frames, "pl": pl}, method.__name__)


def test_a_rule_by_hand_knows_no_profit():
    rule = Rule("forest", threshold=np.float32(0.04))
    assert (rule.model, rule.threshold) == ("forest", float(np.float32(0.04)))
    assert {rule.share, rule.profit, rule.profit_low, rule.profit_high, rule.pays} == {None}
    assert Rule("forest", share=0.2).share == 0.2
    for threshold, share in ((-math.inf, 1), (math.inf, 0)):
        rule = Rule("forest", threshold=threshold)
        assert (rule.threshold, rule.share) == (threshold, share)


def test_where_lower_is_better_the_infinite_thresholds_change_sides():
    for threshold, share in ((math.inf, 1), (-math.inf, 0)):
        rule = Rule("churn", threshold=threshold, lower_is_better=True)
        assert (rule.threshold, rule.share) == (threshold, share)
    rule = Rule("churn", threshold=0.3, lower_is_better=True)
    assert str(rule) == "Treat those with 'churn' of 0.3 or less."
    scores = pl.DataFrame({"churn": [0.3, 0.31, -1]}, {"churn": pl.Float32})
    assert rule.apply(scores)["treat"].to_list() == [True, False, True]


def test_one_arm_for_everybody_has_no_model_and_segments_have_no_one_baseline():
    assert (RULES["one arm"].model, RULES["one arm"].threshold) == (None, -math.inf)
    with pytest.raises(UpliftError, match="its own baseline"):
        _ = RULES["text keys"].baseline


@pytest.mark.parametrize(
    ("changes", "sentence"),
    [
        ({}, "the model adds 3,000 (95% confidence interval 500 to 5,500), which is significantly"),
        ({"gain_low": -1.0}, "-1 to 5,500), which is not significantly above 0."),
        ({"baseline": "random"}, "Compared with a random pick of the same cost"),
        ({"profit_low": -1.0, "pays": False}, "The profit is not significantly above 0."),
        ({"profit_low": None, "pays": False}, "too small to say whether it pays"),
        ({"pays": False}, "`pays` is False, by a test that is separate from this interval."),
    ],
)
def test_the_sentences_follow_the_intervals(changes, sentence):
    rule = Rule.load(FORMAT_2 / "lower_is_better.json")
    assert sentence in str(Rule._chosen(rule._form, replace(rule._record, **changes)))


def test_model_and_threshold_say_why_there_is_not_just_one():
    for name, member, why in (
        ("text keys", "model", "different models"),
        ("text keys", "threshold", "different thresholds"),
        ("share", "threshold", "no one score marks the cut"),
        ("arms", "model", "a score for each arm"),
    ):
        with pytest.raises(UpliftError, match=why):
            getattr(RULES[name], member)
    assert RULES["arms"].threshold == 0.25
    assert segmented(["k"], {1: at(0.1), 2: at(0.2), 3: NONE}).model == "score"


def test_rules_are_immutable_equal_by_their_saved_form_and_can_be_pickled():
    rule = Rule.load(FORMAT_1 / "segments.json")
    assert len({rule, pickle.loads(pickle.dumps(rule)), copy.deepcopy(rule)}) == 1
    assert Rule("s", threshold=1) == Rule("s", threshold=1.0) != Rule("s", share=1)
    assert segmented(["k"], {1: NONE}) != segmented(["k"], {"1": NONE})
    with pytest.raises(AttributeError, match="cannot be changed"):
        rule.profit = 1
    rule.segments[0]["share"] = "changed"
    assert rule.segments[0]["share"] != "changed"


def test_a_rule_reads_as_sentences():
    assert (
        str(Rule("s", threshold=0.1 + 0.2))
        == "Treat those with 's' of 0.30000000000000004 or more."
    )
    assert repr(Rule("s", share=0.07)) == "Treat the top 7% by 's'."
    assert str(Rule.load(FORMAT_1 / "threshold.json")).splitlines() == [
        "Treat those with 'forest' (the model 'Forest') of 0.0405 or more.",
        "That is 30% of 20,000 people, for an expected profit of 9,100 "
        "(95% confidence interval 4,000 to 14,200).",
        "This is after taking off 900 for the winner's curse, in choosing among 2 models.",
        "The profit is significantly above 0.",
        "Chosen at value 40, cost 1.5, population 20,000.",
    ]
    assert "budget 5,000 in each segment" in str(Rule.load(FORMAT_1 / "segments.json"))
    assert str(MANY["1000 thresholds"]).endswith("and 970 more, which `segments` lists.")


@pytest.mark.parametrize(
    ("lowest", "highest", "whole", "threshold"),
    [
        (0.04123, 0.0391, False, 0.04),
        (0.0412, 0.0401, False, 0.0406),
        (0.3, -0.2, False, 0.0),
        (1300.0, 990.0, False, 1100.0),
        (1.0, math.nextafter(1.0, 0), False, 1.0),
        (7, 2, True, 7.0),
        (0.123456, -math.inf, False, 0.123456),
        (math.inf, 3.2, False, 6.0),
        (math.inf, -math.inf, False, 0.0),
    ],
)
def test_a_short_threshold_by_hand(lowest, highest, whole, threshold):
    assert short_threshold(lowest, [highest], whole=whole) == threshold


@given(st.floats(allow_nan=False, allow_infinity=False, width=32), st.integers(1, 3))
def test_a_short_threshold_parts_neighbouring_float32_scores(highest, steps):
    lowest = highest = np.float32(highest / 2)
    for _ in range(steps):
        lowest = np.nextafter(lowest, np.float32(np.inf))
    threshold = short_threshold(lowest, [highest])
    assert selects([lowest, highest], threshold).tolist() == [True, False]


def test_no_number_in_the_middle_half_has_fewer_digits():
    random = np.random.default_rng(0)
    for highest, gap in zip(random.random(200), 10 ** random.uniform(-5, 0, 200), strict=True):
        threshold = Fraction(repr(short_threshold(highest + gap, [highest])))
        low, high = highest + gap / 4, highest + 3 * gap / 4
        places = next(n for n in range(20) if (threshold * 10**n).denominator == 1)
        assert low <= threshold <= high
        assert math.ceil(low * 10 ** (places - 1)) > high * 10 ** (places - 1) or not places
