"""Paired differences between models ranked on the same rows."""

from collections.abc import Sequence

import numpy as np

from uplift_frames._core.arrays import Floats, Table
from uplift_frames._core.evidence import Evidence
from uplift_frames._core.gains import without_noise
from uplift_frames._core.guards import warn_of_drift, warn_of_lost_errors
from uplift_frames._core.intervals import critical, holm, p_value, wald
from uplift_frames._core.tables.areas import Area
from uplift_frames._core.tables.top import Top
from uplift_frames._core.uncertainty import Measurement, Spread, spread

Pairs = Sequence[tuple[int, int]]


def pairs_of(models: int, reference: int | None = None) -> Pairs:
    """(model, reference): against the one reference, or against every earlier model."""
    if reference is not None:
        return [(model, reference) for model in range(models) if model != reference]
    return [(model, earlier) for model in range(models) for earlier in range(model)]


def differences(measured: Sequence[Measurement], pairs: Pairs, errors: Spread | None) -> Table:
    """Arrays [segment, pair]: the estimate and, given errors, its std_error and p_value."""
    total = measured[0].tally.total
    values = [without_noise(measured[a].value - measured[b].value, total) for a, b in pairs]
    columns = {"estimate": np.column_stack(values)}
    if errors is not None:
        columns["std_error"] = np.column_stack([errors.difference_error(*pair) for pair in pairs])
        columns["p_value"] = p_value(*columns.values(), errors.freedom[:, None])  # type: ignore[call-arg]
    return columns


def comparison_table(
    evidence: Evidence, metric: Area | Sequence[float], pairs: Pairs, level: float | None
) -> Table:
    """`metric` is an area, or the shares at which to compare uplift@k."""
    tallies, rounds = evidence.tallies, []
    name: str
    if isinstance(metric, Area):
        shares, name = [np.nan], "auuc" if metric.gain == "uplift" else metric.gain
        rounds.append([metric.measure(evidence, tally) for tally in tallies])
        for tally in tallies if metric.counts_treated else []:
            warn_of_drift(evidence, tally)
    else:
        shares, name = list(metric), "at_k"
        for top in (Top(np.array([share])) for share in shares):
            rounds.append([top.measure(evidence, tally, top.cuts(tally)) for tally in tallies])

    spreads = [None if level is None else spread(evidence, *measured) for measured in rounds]
    parts = [differences(m, pairs, errors) for m, errors in zip(rounds, spreads, strict=True)]
    columns: dict[str, Floats] = {
        column: np.stack([part[column] for part in parts], axis=2).ravel() for column in parts[0]
    }
    segments, rows = tallies[0].segments, len(pairs) * len(shares)
    segment = np.repeat(np.arange(segments), rows)
    if level is not None and spreads[0] is not None:
        estimate, error = columns["estimate"], columns["std_error"]
        warn_of_lost_errors(evidence, segment, estimate, error)
        columns |= wald(estimate, error, critical(level, spreads[0].freedom[segment]))
        columns["p_adjusted"] = holm(columns["p_value"].reshape(segments, rows)).ravel()
    names = np.array([tally.name for tally in tallies], dtype=object)
    model, reference = np.tile(np.repeat(pairs, len(shares), axis=0), (segments, 1)).T
    return {
        "segment": segment,
        "model": names[model],
        "reference": names[reference],
        **columns,
        "metric": name,
        "share": np.tile(shares, segments * len(pairs)),
    }
