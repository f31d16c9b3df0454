"""How many people a report is about: in each arm of the trial, and in each arm of a rule."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from uplift_frames._core.arrays import Table
from uplift_frames._core.data import TrialData
from uplift_frames._core.needs import Needs
from uplift_frames._core.result import typed


@dataclass(frozen=True)
class Headcount:
    """People count by their weights. Known effects have no arms, which then hold 0."""

    columns = typed("n n_treated n_control")

    def needs(self, uncertain: bool) -> Needs:
        return Needs(False)

    def parts(self, data: TrialData) -> Iterator[Table]:
        found = data.totals(lambda row: {"n": row["w"], "treated": row["w*t"]})
        arms = np.array([found["treated"], found["n"] - found["treated"]]) * (
            not data.design.effects
        )
        counts = {"n": found["n"], "n_treated": arms[0], "n_control": arms[1]}
        yield counts | {"segment": np.arange(data.segments)}


@dataclass(frozen=True)
class GivenArms:
    factor: str
    """Holds the arm that the rule gives each row."""
    labels: Mapping[str, str]
    """Each arm's label as it was typed, by the spelling in which it is matched."""

    columns = typed("given_arm", str) | typed("n")

    def needs(self, uncertain: bool) -> Needs:
        return Needs(False)

    def parts(self, data: TrialData) -> Iterator[Table]:
        """The treated arms, and then the control."""
        arms = [*range(1, len(data.arms)), 0]
        found = data.totals(
            lambda row: {f"n{a}": row.when(row.arm(self.factor) == a, row["w"], 0.0) for a in arms}
        )
        for arm in arms:
            yield {
                "segment": np.arange(data.segments),
                "given_arm": self.labels.get(data.arms[arm], data.arms[arm]),
                "n": found[f"n{arm}"],
            }
