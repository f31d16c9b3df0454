"""Numbers keep the digits that their interval leaves meaningful."""

import math

import pytest

from tests.report.pages import numbers, sentence
from uplift_frames._plots.numbers import rounded_percent
from uplift_frames._report.wording import Amount, people
from uplift_frames.datasets import make_campaign


@pytest.mark.parametrize(
    ("numbers", "shown"),
    [
        ((17_123.4, 11_499.0, 22_747.8), "17,000: 11,000 to 23,000"),
        ((0.018_12, 0.015_04, 0.021_2), "0.0181: 0.0150 to 0.0212"),
        ((1.81, 0.004_2, 3.62), "1.8: 0.004 to 3.6"),
        ((0.04, 0.02, 3.62), "0.04: 0.02 to 3.6"),
        ((-0.01, -1.52, 1.5), "0.0: -1.5 to 1.5"),
        ((-8_207.0, -16_900.0, 486.0), "-8,000: -17,000 to 500"),
        ((2.345_6, -math.inf, math.inf), "2.35: -\N{INFINITY} to \N{INFINITY}"),
        ((0.0, 0.0, 0.0), "0: "),
        ((1_234.5, None, None), "1,230: "),
        ((None, None, None), "no estimate: "),
    ],
)
def test_an_estimate_and_its_bounds(numbers, shown):
    amount = Amount(*numbers)
    assert f"{amount.value}: {amount.bounds}".replace("\N{MINUS SIGN}", "-") == shown


def test_a_share_that_leaves_some_out_is_neither_all_nor_none():
    shown = [rounded_percent(share) for share in (0.000_04, 0.29, 0.999_9, 1)]
    assert shown == ["0.004%", "29%", "over 99.9%", "100%"]


def test_one_is_a_person():
    assert [people(n) for n in (0, 0.25, 1.2, 2_000)] == [
        "0 people",
        "0.25 people",
        "1 person",
        "2,000 people",
    ]


def test_a_share_just_under_one_percent_is_one_percent():
    shown = [rounded_percent(share) for share in (213 / 21_311, 0.009_4, 0.010_4)]
    assert shown == ["1%", "0.94%", "1.04%"]


def test_the_rule_and_its_report_take_off_the_same_winners_curse():
    trial = make_campaign().uplift(score=["score", "weak_score"], value=40, cost=1.5)
    (seen, _), (taken, _) = numbers(sentence(trial.report(), "winner's curse"))
    assert f"taking off {taken:,.0f} for" in str(rule := trial.choose())
    assert seen - taken == round(rule.profit)
