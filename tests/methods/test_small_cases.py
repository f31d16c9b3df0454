"""Frames small enough to work out on paper, each of a kind that is easy to get silently wrong."""

import pytest

from uplift_frames import UpliftError, UpliftWarning


def trial(score, treatment, outcome):
    def digits(values):
        return [int(digit) for digit in values] if isinstance(values, str) else values

    score = list(range(score, 0, -1)) if isinstance(score, int) else digits(score)
    return {"score": score, "treatment": digits(treatment), "outcome": digits(outcome)}


TWO_TO_ONE = trial(12, "110110110110", "110101010000")
LOPSIDED = trial(12, "111100100100", "111111000000")
THREE_ARMS = trial(12, "012012012012", "011010001100")

ESTIMATES = {
    "a constant score has no area, however rows are sorted": (
        trial([0.3] * 12, "111111000000", "111100100000"),
        "qini",
        {},
        0,
    ),
    "a cut inside a tie shares the block": (
        trial("222211111111", "101011110000", "101111001000"),
        "at_k",
        {"k": 0.5},
        5 / 12,
    ),
    "a good ranking stays positive when the overall effect is negative": (
        trial("665544332211", "101010101010", "101000010101"),
        "qini",
        {"normalize": "final"},
        17 / 12,
    ),
    "revenue is not turned into 0/1": (
        trial(10, "1010101010", [1, 0, 1, 0, 0, 0, 0, 1, 50, 0]),
        "qini",
        {"normalize": "none"},
        -16.575,
    ),
    "prefix ratio": (TWO_TO_ONE, "qini", {"normalize": "none"}, 0.625),
    "global ratio": (TWO_TO_ONE, "qini", {"normalize": "none", "ratio": "global"}, 5 / 6),
    "the whole is pooled, not averaged from bins": (
        trial(12, "111010001000", "110010000001"),
        "at_k",
        {"k": 1},
        16 / 35,
    ),
    "one prefix for both arms": (LOPSIDED, "at_k", {"k": 0.5}, 0),
    "a prefix for each arm": (LOPSIDED, "at_k", {"k": 0.5, "strategy": "by_group"}, 1 / 3),
    "one arm of three against control": (
        THREE_ARMS,
        "at_k",
        {"k": 1, "treated": 2, "control": 0},
        0.25,
    ),
}

ERRORS = {
    "a top with one arm": (
        trial(10, "1110101000", "1101001000"),
        "at_k",
        {"n": 3},
        "3 treated, no control",
    ),
    "three arms": (THREE_ARMS, "qini", {}, "labels 0, 1, 2 .*pass treated= and control="),
    "a missing score": (
        trial([None, 5, 4, 3, 2, 1], "101010", "101001"),
        "qini",
        {},
        "1 missing value in column 'score'.*missing='drop'",
    ),
    "text scores": (trial(["10", "9", "8", "7"], "1010", "1001"), "qini", {}, "'score' holds text"),
}


@pytest.mark.usefixtures("quiet")
@pytest.mark.parametrize("case", ESTIMATES)
@pytest.mark.either_client
def test_estimate(any_adapter, case):
    data, method, arguments, expected = ESTIMATES[case]
    assert any_adapter.run(method, data, **arguments)["estimate"].item() == pytest.approx(
        expected, abs=1e-12
    )


@pytest.mark.parametrize("case", ERRORS)
@pytest.mark.either_client
def test_error(any_adapter, case):
    data, method, arguments, message = ERRORS[case]
    with pytest.raises(UpliftError, match=message):
        any_adapter.run(method, data, **arguments)


def test_a_zero_overall_effect_has_no_final_area(any_adapter):
    with pytest.warns(UpliftWarning, match="overall effect, is 0"):
        table = any_adapter.qini(
            trial("665544332211", "101010101010", "101000000101"), normalize="final"
        )
    assert table.select("estimate", "std_error", "conf_low", "p_value").row(0) == (None,) * 4
