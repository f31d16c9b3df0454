"""Other libraries' spellings get an error that shows the right one."""

import copy
import gc
import weakref

import polars as pl
import pytest

import uplift_frames

DF = uplift_frames.datasets.make_campaign(500)
PANDAS = uplift_frames.datasets.make_campaign(500, frame="pandas")
SCORE = pl.col("score").uplift
CALLERS = {
    "method": PANDAS.uplift.qini,
    "binding": DF.uplift,
    "bound": DF.uplift(score="score").at_k,
    "function": lambda **guess: uplift_frames.bins(DF, **guess),
    "plot": lambda **guess: DF.uplift.plot("qini", **guess),
    "choose": lambda **guess: DF.uplift.choose(value=1, **guess),
    "report": DF.uplift.report,
    "expression": SCORE.qini,
}


@pytest.mark.parametrize("caller", CALLERS.values(), ids=CALLERS)
@pytest.mark.parametrize(
    ("guess", "right"), [("covariates", "adjust"), ("alpha", "level"), ("sample_weight", "weight")]
)
def test_a_guessed_keyword_is_refused_with_the_right_one(caller, guess, right):
    with pytest.raises(TypeError, match=rf"argument '{guess}'\. .* {right}="):
        caller(**{guess: 0.05})


@pytest.mark.parametrize("owner", [DF.uplift, PANDAS.uplift(score="score"), uplift_frames, SCORE])
@pytest.mark.parametrize(
    ("guess", "right"),
    [("deciles", r"bins\(10\)"), ("qini_curve", r"curve\('qini'\)"), ("qinni", "mean 'qini'")],
)
def test_a_guessed_method_is_refused_with_the_right_one(owner, guess, right):
    with pytest.raises(AttributeError, match=right):
        getattr(owner, guess)


@pytest.mark.parametrize(
    "caller",
    [
        *(DF.uplift, PANDAS.uplift, DF.uplift(level=0.9), SCORE),
        *(DF.uplift.qini, DF.uplift.at_k, lambda *columns: uplift_frames.qini(DF, *columns)),
    ],
)
def test_columns_by_position_are_refused_with_the_keywords(caller):
    with pytest.raises(TypeError, match="treatment='treatment', outcome='outcome'"):
        caller("score", "treatment", "outcome")


@pytest.mark.parametrize(("guess", "right"), [("deciles", "bins"), ("qini_curve", "qini")])
def test_a_guessed_plot_is_refused_with_the_right_one(guess, right):
    with pytest.raises(uplift_frames.UpliftError, match=rf"plot\('{right}'\)"):
        DF.uplift.plot(guess)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("report", {}),
        ("report", {"value": 1}),
        ("report", {"value": 1, "rule": "treatment"}),
        ("choose", {"value": 1}),
        ("cutoff", {"value": 1}),
    ],
)
def test_two_outcomes_are_refused_in_the_name_of_the_method_called(name, options):
    with pytest.raises(uplift_frames.UpliftError, match=f"^{name} takes one outcome, not 2"):
        getattr(DF.uplift(outcome=["outcome", "spend"]), name)(**options)


def test_an_accessor_can_still_be_copied():
    assert copy.copy(DF.uplift(level=None)).qini().equals(DF.uplift.qini(level=None))


@pytest.mark.parametrize("kind", [pl.DataFrame.clone, pl.DataFrame.lazy, lambda _: PANDAS.copy()])
def test_a_deleted_frame_is_freed_without_the_garbage_collector(kind):
    frame = kind(DF)
    frame.uplift.qini()  # the first call's imports may keep a traceback
    frame = kind(DF)
    alive = weakref.ref(frame)
    gc.disable()
    try:
        frame.uplift(level=0.9).qini()
        del frame
        assert alive() is None
    finally:
        gc.enable()


OFFERS = DF.drop("score").with_columns(
    treatment=pl.Series(["none", "letter", "call", "none"] * 125),
    state=pl.Series(["Stayed", "Left"] * 250),
)
ONE_ARM = {"control": "none", "treated": "call"}
EACH_ARM = {"control": "none", "arms": ["letter", "call"]}


@pytest.mark.parametrize(
    ("method", "arguments", "remedy"),
    [
        ("effect", {}, "pass treated= and control= .* list them in arms="),
        ("effect", {"control": "none"}, "pass treated= to say .* list them in arms="),
        ("effect", ONE_ARM | {"outcome": "state"}, "map the label that you count to 1"),
        ("summary", ONE_ARM, "Without a model, use effect"),
        ("plan", ONE_ARM | {"effect": 0.01}, r"Without a model, .* plan\('effect'\)"),
        ("choose", EACH_ARM | {"value": 10, "cost": 1}, r"Without a model, report\(value="),
    ],
)
def test_a_first_call_on_a_plain_trial_names_the_next_step(method, arguments, remedy):
    with pytest.raises(uplift_frames.UpliftError, match=remedy):
        getattr(OFFERS.uplift, method)(**arguments)


def test_with_arms_the_check_asks_for_the_propensity_that_they_take():
    table = OFFERS.uplift.check(**EACH_ARM).filter(check="sample_ratio")
    assert (
        table["detail"].str.contains("a dict of each arm's planned share").to_list() == [True] * 2
    )


def test_the_plot_of_another_library():
    with pytest.raises(AttributeError, match=r"call plot\('qini'\)"):
        DF.uplift.plot_qini()
