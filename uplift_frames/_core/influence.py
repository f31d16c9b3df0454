"""Influence functions: how much each row moves an estimate.

Every influence is linear in the row's own sums, f_i = K . z_i, where K depends only on where the
row is ranked. So variances need sums per tie group or cluster, never the rows.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement, product
from typing import TypeAlias

import numpy as np

from uplift_frames._core.arrays import Floats, Index
from uplift_frames._core.cuts import Cuts, cut_at_end
from uplift_frames._core.sums import Coefficients, Sums, centred
from uplift_frames._core.tally import Chunk, Tally

Prefix: TypeAlias = tuple[Cuts, Coefficients]
ByTie: TypeAlias = Callable[[Chunk, Floats], Coefficients]
"""A chunk's K, times a factor for each segment, which costs least where K is formed."""
_FEW = 12
"""Beyond this many influences, one product of matrices is faster than a product for each pair."""


def scaled(coefficients: Coefficients, factor: Floats | float) -> Coefficients:
    return {name: value * factor for name, value in coefficients.items()}


def added(left: Coefficients, right: Coefficients) -> Coefficients:
    return left | {name: left[name] + v if name in left else v for name, v in right.items()}


@dataclass(frozen=True, eq=False)
class Influence:
    """K for several estimates at once, as the sum of three parts.

    Each part maps the names of sums, such as "Yt", to one coefficient for each estimate.
    """

    tally: Tally
    segment: Index
    everywhere: Coefficients
    """Applies to every row of the segment."""
    prefixes: tuple[Prefix, ...] = ()
    """Each applies to the rows above its cut."""
    by_tie: ByTie | None = None
    """Varies by tie group. Requires one estimate per segment."""

    def times(self, factor: Floats) -> Influence:
        original = self.by_tie
        return replace(
            self,
            everywhere=scaled(self.everywhere, factor),
            prefixes=tuple((cuts, scaled(part, factor)) for cuts, part in self.prefixes),
            by_tie=original and (lambda chunk, more: original(chunk, factor * more)),
        )

    def plus(self, other: Influence) -> Influence:
        left, right = self.by_tie, other.by_tie

        def by_tie(chunk: Chunk, factor: Floats) -> Coefficients:
            assert left is not None
            assert right is not None
            return added(left(chunk, factor), right(chunk, factor))

        parts = dict(self.prefixes)
        for cuts, part in other.prefixes:
            parts[cuts] = added(parts.get(cuts, {}), part)
        return replace(
            self,
            everywhere=added(self.everywhere, other.everywhere),
            prefixes=tuple(parts.items()),
            by_tie=by_tie if left and right else left or right,
        )

    def take(self, index: Index | slice) -> Influence:
        def taken(coefficients: Coefficients) -> Coefficients:
            return {name: value[index] for name, value in coefficients.items()}

        prefixes = tuple((cuts.take(index), taken(part)) for cuts, part in self.prefixes)
        return Influence(self.tally, self.segment[index], taken(self.everywhere), prefixes)

    @cached_property
    def as_prefixes(self) -> list[Prefix]:
        whole = [(cut_at_end(self.tally, self.segment), self.everywhere)]
        return [*self.prefixes, *(whole if self.everywhere else [])]

    def at(self, chunk: Chunk) -> Coefficients:
        """All of K in a chunk of `Tally.upwards`, where there is one estimate per segment."""
        part = self.by_tie(chunk, np.ones(self.tally.segments)) if self.by_tie else {}
        part = added(part, {name: chunk.broadcast(v) for name, v in self.everywhere.items()})
        for cuts, above in self.prefixes:
            past = np.arange(chunk.ties.start, chunk.ties.stop)
            tie = chunk.broadcast(cuts.tie.astype(np.float64))
            member = (tie - past + chunk.broadcast(cuts.fraction)).clip(0, 1)
            part = added(part, {name: member * chunk.broadcast(v) for name, v in above.items()})
        return part

    def per_tie(self) -> Coefficients:
        whole: Coefficients = defaultdict(lambda: np.empty(len(self.tally)))
        for ties, part in self.tally.upwards(lambda chunk: (chunk.ties, self.at(chunk))):
            for name, value in part.items():
                whole[name][ties] = value
        return dict(whole)


def gram_by_tie(influences: Sequence[Influence]) -> Floats:
    """[a, b, segment], for influences on one tally."""
    size, tally = len(influences), influences[0].tally

    def in_chunk(chunk: Chunk) -> tuple[slice, Floats]:
        forms, within = [influence.at(chunk) for influence in influences], chunk.within
        sums = np.empty((size, size, chunk.segments.stop - chunk.segments.start))
        # A one-row tie group's sums are that row's z, so no squares are needed.
        alone = tally.one_person_each or (
            not within.design.has_frequencies and (within["rows"] == 1).all()
        )
        if size > _FEW and not alone and sums.shape[2] == 1:
            return chunk.segments, _as_matrices(forms, within)[..., None]
        values = [within.dot(form) for form in forms] if alone else []
        for a, b in combinations_with_replacement(range(size), 2):
            both = values[a] * values[b] if alone else within.products(forms[a], forms[b])
            sums[a, b] = sums[b, a] = chunk.sums(both)
        return chunk.segments, sums

    gram = np.zeros((size, size, tally.segments))
    for segments, sums in tally.upwards(in_chunk):
        gram[:, :, segments] += sums
    return gram


def _as_matrices(forms: Sequence[Coefficients], within: Sums) -> Floats:
    """[a, b]: the products of every pair of forms, summed over the tie groups of one segment."""
    forms = [centred(form, within.centre) for form in forms]
    names, size = sorted({name for form in forms for name in form}), len(within["rows"])
    # [form, sum, tie group]: K, and then the tie group's sums of (K . z) z.
    k = np.array([[np.broadcast_to(form.get(n, 0.0), size) for n in names] for form in forms])
    own, stacked = Sums(within.design, within.term), dict(zip(names, k.swapaxes(0, 1), strict=True))
    moments = [own.products(stacked, {name: np.ones(1)}) + 0 * k[:, 0] for name in names]
    found: Floats = np.stack(moments, axis=1).reshape(len(k), -1) @ k.reshape(len(k), -1).T
    return (found + found.T) / 2


def prefix_products(left: Influence, right: Influence) -> Floats:
    """(estimates,): the sum over rows of f f', for the i-th estimate of each influence."""
    total, lefts, rights = np.zeros(len(left.segment)), _parts(left), _parts(right)
    for place, (cuts, form) in enumerate(lefts):
        # In a square, each pair of different parts comes twice.
        for step, (other_cuts, other_form) in enumerate(lefts[place:] if left is right else rights):
            both = _shared_rows(left, cuts, other_cuts).products(form, other_form)
            total += 2 * both if left is right and step else both
    return total


def _parts(influence: Influence) -> list[tuple[Cuts | None, Coefficients]]:
    """Each K with the cuts above which it applies; None for the whole segment."""
    parts: list[tuple[Cuts | None, Coefficients]] = [*influence.prefixes]
    return [*parts, (None, influence.everywhere)] if influence.everywhere else parts


def joint_gram(influence: Influence) -> Callable[[slice], Floats]:
    """`prefix_products` of every pair in a range of one segment's estimates.

    Two prefixes share the rows of the shallower one. So each needs its products with each single
    sum only once, and the rest is a product of matrices.
    """
    prefixes = [(cuts, centred(k, cuts.sums.centre)) for cuts, k in influence.as_prefixes]
    names = sorted({name for _, form in prefixes for name in form})

    def matrices(cuts: Cuts, form: Coefficients) -> tuple[Cuts, Floats, Floats]:
        """Both are [estimate, sum]: the coefficients K, and the sums of (K . z) z above the cut."""
        sums, forms = Sums(cuts.tally.design, cuts.sums.term), np.zeros((2, len(cuts), len(names)))
        for place, name in enumerate(names):
            forms[0, :, place] = form.get(name, 0.0)
            forms[1, :, place] = sums.products(form, {name: np.ones(1)})
        return cuts, forms[0], forms[1]

    sides = [matrices(*prefix) for prefix in prefixes]

    def of(part: slice) -> Floats:
        size = part.stop - part.start
        total, unsure = np.zeros((size, size)), np.zeros((size, size), dtype=bool)
        for (left, form, with_sums), (right, other, other_with_sums) in product(sides, repeat=2):
            # [left estimate, right estimate]: whether the left prefix lies inside the right one.
            apart = left.tie[part, None] - right.tie[part]
            inside = (apart < 0) | ((apart == 0) & (right.fraction[part] == 1))
            total += np.where(
                inside, with_sums[part] @ other[part].T, form[part] @ other_with_sums[part].T
            )
            unsure |= (apart == 0) & ~inside & (left.fraction[part, None] != 1)
        if unsure.any():  # both split one tie group, so neither contains the other
            rows, columns = np.nonzero(unsure)
            pairs = influence.take(rows + part.start), influence.take(columns + part.start)
            total[rows, columns] = prefix_products(*pairs)
        return total

    return of


def _shared_rows(influence: Influence, left: Cuts | None, right: Cuts | None) -> Sums:
    """Sums weighted by phi^a phi^b: the shallower cut, with both fractions if in one tie group."""
    if left is None:
        return influence.tally.total_of(influence.segment) if right is None else right.sums
    if right is None or (left is right and left.whole):
        return left.sums
    tie = np.minimum(left.tie, right.tie)
    fraction = np.where(left.tie == tie, left.fraction, 1.0)
    fraction *= np.where(right.tie == tie, right.fraction, 1.0)
    return Cuts(left.tally, left.segment, tie, fraction, left.mass).sums


def at_fixed_share(cuts: Cuts, gradient: Coefficients) -> Influence:
    """f_i = phi_i D.z_i + (D.zbar) w_i (k - phi_i): the second term is the cut's own noise."""
    local = cuts.local_mean(list(gradient))
    slope = sum((gradient[name] * local[name] for name in gradient), np.zeros(len(cuts)))
    above = added(gradient, {"N": -slope})
    return Influence(cuts.tally, cuts.segment, {"N": slope * cuts.share}, ((cuts, above),))
