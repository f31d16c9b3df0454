"""Awkward frames, a rule of each form for them, and the answers worked out one row at a time."""

import math
import unicodedata
from dataclasses import replace
from datetime import UTC, date, datetime

import numpy as np
import polars as pl

from uplift_frames import Rule
from uplift_frames._rules.forms import Allocation, Arm, ByProfit, Selection, Targeting

ODD = "a \"b\" 'c' `d` \\e.f"
REGIONS = ["north", 'o\'brien \\ "x"', "Zürich", "'); --", "", None]
DAYS = [date(2026, 3, 9), date(2026, 3, 10), None]
MOMENTS = [datetime(2026, 3, 9, 12, 30, tzinfo=UTC), datetime(2026, 3, 9, tzinfo=UTC), None]
SCORES = [0.04, float(np.float32(0.04)), 0.039999999, 0.5, 0.0, -0.0, -1.5, 2.0, 0.1 + 0.2, 0.3]
SCORES += [math.inf, -math.inf, math.nan, None]
LARGE = 2**53 - 1


def frame(rows=400):
    random = np.random.default_rng(1)

    def drawn(values, dtype=None):
        return pl.Series([values[i] for i in random.integers(len(values), size=rows)], dtype=dtype)

    return pl.DataFrame(
        {
            "id": range(rows),
            "score": drawn(SCORES),
            ODD: drawn(SCORES),
            "narrow": drawn(SCORES, pl.Float32),
            "whole": drawn([LARGE, LARGE - 1, LARGE - 2, 0, -LARGE]),
            "margin": drawn([0.25, 0.5, 0.75, 1.0, -1.0, 0.0]),
            "cost": drawn([1.0, 2.0, 4.0, 2.0, 0.0, -1.0, math.inf, math.nan, None]),
            "region": drawn(
                [*REGIONS, " north ", "unseen", "\tnorth\u00a0", "Zu\u0308rich"], pl.String
            ),
            "kind": drawn(["a", "b", "c", None], pl.Categorical),
            "day": drawn([*DAYS, date(2026, 3, 11)]),
            "moment": drawn(MOMENTS),
            "size": drawn([0.5, 2.0, 3.0, math.nan, None]),
            "member": drawn([True, False]),
            "account": drawn([2**62, 2**62 + 1, 2**62 + 2, 7]),
            "store": random.permutation(1_010)[:rows],
            "flag": drawn([0, 1]),
            "signed": drawn([0.0, -0.0, 1.0]),
            "town": drawn(["a", "a\u00a0", "\ta ", "b"]),
            "discount": drawn([0.1, 0.2, 0.5], pl.Float32),
        }
    )


def at(threshold, score="score"):
    return ("threshold", score, score, threshold)


def top(cut, score="score"):
    return ("share", score, score, cut)


def by_profit(choice, value, cost):
    return (*choice, (), ByProfit(value, cost))


def segmented(by, choices, within=(), **form):
    selections = [
        replace(Selection(*choice), key=key if isinstance(key, tuple) else (key,))
        for key, choice in choices.items()
    ]
    return Rule._chosen(Targeting(selections, by, within, **form), None)


def of_arms(price, *arms, control="none", **form):
    return Rule._chosen(Allocation([Arm(*arm) for arm in arms], control, price, **form), None)


ALL, NONE = ("everybody",), ("nobody",)
MIXED = [at(0.04), at(0.3, ODD), at(0.04, "narrow"), NONE, ALL, at(0.0)]
RULES = {
    "threshold": Rule("score", threshold=0.04),
    "odd name": Rule(ODD, threshold=0.1 + 0.2),
    "float32": Rule("narrow", threshold=0.04),
    "integers": Rule("whole", threshold=LARGE - 1),
    "everybody": Rule("absent", threshold=-math.inf),
    "nobody": Rule("absent", threshold=math.inf),
    "share": Rule("score", share=0.55),
    "text keys": segmented(["region"], dict(zip(REGIONS, MIXED, strict=True))),
    "two keys": segmented(
        ["kind", "day"],
        {
            ("a", DAYS[0]): at(0.04),
            ("a", None): ALL,
            (None, DAYS[1]): at(0.5, ODD),
            ("b", DAYS[0]): NONE,
        },
    ),
    "number keys": segmented(
        ["size", "member"], {(0.5, True): at(0.3), (2, False): ALL, (None, True): at(0.04)}
    ),
    "long keys": segmented(["account"], {2**62: at(0.3), 2**62 + 1: ALL, 7: NONE}),
    "time keys": segmented(["moment"], {MOMENTS[0]: at(0.3), None: ALL}),
    "null key": segmented(["size"], {None: at(0.3)}),
    "share within": segmented([], {(): top(0.4, "narrow")}, within=["town", "size"]),
    "share within zeros": segmented([], {(): top(0.4)}, within=["signed"]),
    "flags as numbers": segmented(["member", "flag"], {(1, True): at(0.3), (0, False): ALL}),
    "float32 keys": segmented(["discount"], {0.1: at(0.3), 0.5: ALL}),
    "share by": segmented(
        ["kind"], {"a": top(0.25), "b": top(0.6, ODD), None: ALL}, within=["day"]
    ),
    "arms": of_arms(0.25, ("it's", "score", 2), ('"b\\', "margin", 1), ("c", "narrow", 1)),
    "arms at cost": of_arms(0.25, (1, "margin", "cost"), (2, "score", 2), control=0),
    "free arms": of_arms(0.0, (1, "margin", "cost"), ("b", "score", 2)),
    "no arm": of_arms(math.inf, ("a", "absent", 1)),
    "one arm": of_arms(-math.inf, ("a", "absent", 1), ("b", "absent", "absent"), everybody="b"),
    "costless arm": of_arms(0.25, ("a", "margin", 0), ("b", "score", "cost")),
    "arms of format 1": of_arms(0.25, ("a", "margin", "cost"), allows_zero_cost=False),
    "lowest arms": of_arms(0.25, ("a", "margin", "cost"), ("b", "score", 2), lower_is_better=True),
    "lowest share": Rule("score", share=0.3, lower_is_better=True),
    "lowest": segmented(
        ["kind"],
        {"a": at(0.3, "narrow"), "b": at(0.04), "c": top(0.4), None: ALL},
        lower_is_better=True,
    ),
    "by profit": segmented(
        ["kind"],
        {
            "a": by_profit(at(0.1), "margin", "cost"),
            "b": by_profit(top(0.3), 40, "cost"),
            "c": by_profit(top(0.5), "size", 0),
            None: at(0.1),
        },
    ),
    "lowest by profit": segmented([], {(): by_profit(at(0.02), "margin", 2)}, lower_is_better=True),
}
MANY = {
    "1000 thresholds": segmented(
        ["store"],
        {key: (MIXED + [at(key / 1_000)])[key % 7] for key in range(1_000)},  # noqa: RUF005
    ),
    "1000 shares": segmented(
        ["store", "member"],
        {
            (k // 2, k % 2 == 1): top((k + 1) / 1_000, ["score", ODD][k % 3 % 2])
            for k in range(1_000)
        },
    ),
}


def is_missing(value):
    return value is None or value != value


def tidy(key):
    if isinstance(key, str):
        return unicodedata.normalize("NFC", key.strip())
    if isinstance(key, float) and not is_missing(key):
        return float(np.float32(key))
    return None if is_missing(key) else key


def expected(rule, table, people=None):
    """Straight from the manual. `people` is how many each row counts for."""
    form, rows = rule._form, table.to_dicts()
    if isinstance(form, Allocation):
        return [expected_arm(form, row) for row in rows]
    choices = {tuple(map(tidy, each.key)): each for each in form.selections}
    groups = [tuple(tidy(row[name]) for name in (*form.by, *form.within)) for row in rows]
    people = [1] * len(rows) if people is None else people

    sign = -1 if form.lower_is_better else 1

    def ranked(row, choice):
        score, prices = row[choice.score], choice.by_profit
        if prices is None:
            return None if is_missing(score) else sign * score
        value, cost = (row.get(each, each) for each in (prices.value, prices.cost))
        if any(is_missing(each) or math.isinf(each) for each in (score, value, cost)) or cost < 0:
            return None
        return sign * score * value / (cost or 1)

    def answer(row, group):
        choice = choices.get(group[: len(form.by)])
        if choice is None or choice.kind in ("everybody", "nobody"):
            return choice and choice.kind == "everybody"
        if is_missing(score := ranked(row, choice)):
            return None
        if choice.kind == "threshold":
            twin = float(np.float32(sign * choice.number))
            return score >= sign * choice.number or (score == twin and not twin.is_integer())
        peers = [
            (ranked(other, choice), count)
            for other, its_group, count in zip(rows, groups, people, strict=True)
            if its_group == group and not is_missing(ranked(other, choice))
        ]
        twice = sum(count * (2 * (other > score) + (other == score)) for other, count in peers)
        return twice / (2 * sum(count for _, count in peers)) < choice.number

    return [answer(row, group) for row, group in zip(rows, groups, strict=True)]


def expected_arm(form, row):
    labels = [form.control, *(arm.label for arm in form.arms)]
    labels = labels if len({type(label) for label in labels}) == 1 else [*map(str, labels)]
    if form.price == math.inf:
        return labels[0]
    if form.everybody is not None:
        return form.everybody
    offers = []
    for place, arm in enumerate(form.arms, 1):
        score, cost = row[arm.score], row[arm.cost] if isinstance(arm.cost, str) else arm.cost
        if is_missing(score) or math.isinf(score) or is_missing(cost) or cost < 0:
            return None
        if cost == 0 and not form.allows_zero_cost:
            return None
        score = -score if form.lower_is_better else score
        if score - form.price * cost > 0:
            offers.append((-(score - form.price * cost), cost, place))
    return labels[min(offers)[2]] if offers else labels[0]
