"""Trials with a known story, and a reader of the saved page."""

import base64
import re
from html import unescape
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import polars as pl


def story(effect, n=6_000, seed=0, chance=lambda score: 0.5):
    """A yes/no outcome, on which the treatment has `effect(score)`. Scores lie in (0, 1)."""
    rng = np.random.default_rng(seed)
    score = rng.random(n)
    treatment = (rng.random(n) < chance(score)).astype(int)
    outcome = (rng.random(n) < 0.5 + treatment * effect(score)).astype(int)
    return {
        "score": score,
        "twin": score + 0.01 * rng.standard_normal(n),
        "noise": rng.random(n),
        "backwards": -score,
        "treatment": treatment,
        "outcome": outcome,
        "group": rng.integers(2, size=n),
    }


def numbers(text):
    """Each number, with half a unit of its last digit that is not a padding zero."""
    for sign, digits in re.findall("([-\N{MINUS SIGN}]?)([0-9][0-9,]*(?:\\.[0-9]+)?)", text):
        whole, _, decimals = digits.replace(",", "").partition(".")
        zeros = len(whole) - len(whole.rstrip("0")) if whole != "0" else 0
        unit = 10.0 ** (-len(decimals) if decimals else zeros)
        yield float(f"{'-' * len(sign)}{whole}.{decimals}0"), unit / 2


def number(text):
    return next(numbers(text))[0]


def sentence(report, words):
    (found,) = (line for line in str(report).splitlines() if words in line)
    return found


def assert_shows(text, *values):
    shown = list(numbers(text))
    assert len(shown) == len(values), text
    for (each, slack), value in zip(shown, values, strict=True):
        assert abs(each - value) <= slack * (1 + 1e-9), (text, value)


class Page(HTMLParser):
    """`text` is what a reader sees, `tables` each table's rows, and `code` what to copy."""

    def __init__(self, html):
        super().__init__()
        self.html, self.text, self.tags, self.tables, self._open = html, "", [], [], []
        self._titles, self._title = [], ""
        self.code = [unescape(found) for found in re.findall("<code>(.*?)</code>", html)]
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))
        self._open += [tag] * (tag in ("style", "td", "th", "h2", "h3"))
        if tag == "table":
            self.tables.append([])
            self._titles.append(self._title)
        elif tag == "tr":
            self.tables[-1].append([])
        elif tag in ("td", "th"):
            self.tables[-1][-1].append("")

    def handle_endtag(self, tag):
        if self._open[-1:] == [tag]:
            self._open.pop()

    def handle_data(self, data):
        if self._open in (["h2"], ["h3"]):
            self._title = data
        if self._open != ["style"]:
            self.text += data
        if self._open in (["td"], ["th"]):
            self.tables[-1][-1][-1] += data

    def table(self, title):
        """The rows of the first whose heading starts so."""
        titles = zip(self._titles, self.tables, strict=True)
        return next(rows for heading, rows in titles if heading.startswith(title))

    def drawn(self, title):
        """The pieces of text in that picture."""
        (source,) = (image["src"] for image in self.images if image["alt"].startswith(title))
        svg = ElementTree.fromstring(base64.b64decode(source.partition(",")[2]))
        return [each.text for each in svg.iter("{http://www.w3.org/2000/svg}text")]

    @property
    def images(self):
        return [attributes for tag, attributes in self.tags if tag == "img"]


def saved(report, folder):
    report.save(folder / "page.html")
    return Page((folder / "page.html").read_text(encoding="utf-8"))


def trial_of_arms(seed, labels=("none", "mail", "call"), strength=0.4):
    """Each treated arm's effect is its score, times `strength` / 0.4."""
    rng = np.random.default_rng(seed)
    arm, (mail, call) = rng.integers(3, size=6_000), 0.4 * rng.random((2, 6_000))
    bought = rng.random(6_000) < 0.2 + np.choose(arm, [0, mail, call]) * strength / 0.4
    given, fee = np.array(labels)[arm], 1 + rng.random(6_000)
    columns = {"treatment": given, "outcome": bought, "mail": mail, "call": call, "fee": fee}
    return pl.DataFrame(columns | {"group": rng.integers(2, size=6_000)})
