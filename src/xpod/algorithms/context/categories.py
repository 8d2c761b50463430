"""Judge each category by how rare it is, and by how seldom it goes with the rest of its row.

A column's slots are its levels, then one for any other value and one for a gap. A partner is a
column that predicts it well: another category, or a number in bins.
"""

import operator
from typing import NamedTuple

import numpy as np

from xpod._typing import Array, HostArray
from xpod.backends import backend_for
from xpod.backends.base import by_halves
from xpod.kernels.ensembles import Cost
from xpod.kernels.fingerprints import KnownRows, substitute
from xpod.kernels.indexing import take
from xpod.kernels.steps import mixed
from xpod.savable import check_floats, check_integers, require, saved_as

_ODD = 0x2545F491  # spreads the entries over all 32 bits
_SECOND_PARTNER = 0.7  # its weight, since two partners partly repeat each other


@saved_as("record.context_bins")
class Bins(NamedTuple):
    """The numbers that serve as partners."""

    numbers: Array  # (binned,) int32
    edges: Array  # (binned, edges, 1) in the model's units

    def of(self, z: Array, is_gap: Array) -> Array:
        """Return each value's bin. A gap has the one after the last."""
        xp = backend_for(z).xp
        above = xp.astype(take(z, self.numbers)[:, None, :] > self.edges, xp.int32)
        bins = xp.sum(above, axis=1, dtype=xp.int32)
        return xp.where(take(is_gap, self.numbers), self.edges.shape[1] + 1, bins)


@saved_as("record.context_pairs")
class Pairs(NamedTuple):
    """The pairs of slots that training held. An entry is one slot of one column's partner."""

    partners: Array  # (partners, categories) int32: among the categories and then the bins
    entries: Array  # (partners, categories, 1) int32: the first one
    unseen: Array  # by entry: the surprise of a pair that training lacked
    usual: Array  # by entry, int32: the category's commonest slot there
    seen: KnownRows  # the surprise of each pair that training held

    def locate(self, partners: Array) -> Array:
        """Return the entries (partners, categories, rows) of slots and bins."""
        return take(partners, self.partners) + self.entries

    def surprise(self, slots: Array, entries: Array) -> Array:
        """Return ``log(P(slot) / P(slot given the partner))`` for each partner."""
        xp, unseen = backend_for(slots).xp, take(self.unseen, entries)
        keys = xp.reshape(pair_keys(entries, slots), (-1, 2))
        return xp.reshape(substitute(xp.reshape(unseen, (-1,)), keys, self.seen), unseen.shape)


def pair_keys(entries: Array, slots: Array) -> Array:
    """Return two int32 words, along a last axis, that no other pair has."""
    return backend_for(slots).xp.stack([mixed(entries * _ODD + slots), entries], axis=-1)


@saved_as("record.context_categories")
class Categories(NamedTuple):
    """The model of a table's categories."""

    n_levels: Array  # (categories, 1) int32
    starts: Array  # (categories, 1) int32, in `rarities`
    rarities: Array  # by slot
    bins: Bins | None
    pairs: Pairs

    @property
    def count(self) -> int:  # type: ignore[override]
        return int(self.n_levels.shape[-2])

    @property
    def cost(self) -> Cost:
        return Cost(4000 * self.count, 1, self.count, held=16 * self.count, has_cuda_form=True)

    def entries(self, slots: Array, z: Array, is_gap: Array) -> Array:
        """Return the entries of each cell's partners, given the row's numbers."""
        bins = [] if self.bins is None else [self.bins.of(z, is_gap)]
        return self.pairs.locate(backend_for(slots).xp.concat([slots, *bins]))

    def partner_columns(self, n_numbers: int) -> HostArray:
        """Return the partners (partners, categories) as columns of the model's input."""
        binned = [] if self.bins is None else [self.bins.numbers]
        return np.concat([n_numbers + np.arange(self.count), *binned])[self.pairs.partners]

    def surprise(self, slots: Array, entries: Array) -> Array:
        by_pair = self.pairs.surprise(slots, entries)
        # That a value is new says nothing of how it goes with the others.
        by_pair = backend_for(slots).xp.where(slots == self.n_levels, 0.0, by_pair)
        return combined(take(self.rarities, slots + self.starts), by_pair)

    def check_for(self, n_numbers: int) -> None:
        count, _ = check_integers("n_levels", self.n_levels, range(2**24), None, 1)
        (length,) = check_floats("rarities", self.rarities, None)
        check_integers("starts", self.starts, range(length), count, 1)
        require((self.starts + self.n_levels.astype(int)).max() + 2 <= length, "a level is missing")
        n_slots, pairs = (self.n_levels[:, 0] + 2).tolist(), self.pairs
        if self.bins is not None:
            require(type(self.bins) is Bins, "the bins are missing")
            (binned,) = check_integers("numbers", self.bins.numbers, range(n_numbers), None)
            n_slots += [check_floats("edges", self.bins.edges, binned, None, 1)[1] + 2] * binned
        shape = check_integers("partners", pairs.partners, range(len(n_slots)), None, count)
        (length,) = check_floats("unseen", pairs.unseen, None)
        check_integers("entries", pairs.entries, range(length), *shape, 1)
        firsts = zip(pairs.entries.ravel().tolist(), pairs.partners.ravel().tolist(), strict=True)
        require(
            all(first + n_slots[each] <= length for first, each in firsts), "an entry is missing"
        )
        check_integers("usual", pairs.usual, range(2**24), length)


def slots_of(codes: Array, is_gap: Array, n_levels: Array) -> Array:
    """Return the slot of each code. One that is no level's, such as -1, is another value."""
    xp = backend_for(codes).xp
    is_level = ~is_gap & (codes >= 0) & (codes < xp.astype(n_levels, codes.dtype))
    others = n_levels + xp.astype(is_gap, xp.int32)
    return xp.where(is_level, xp.astype(xp.where(is_level, codes, 0.0), xp.int32), others)


def combined(rarity: Array, by_pair: Array) -> Array:
    """Return a cell's surprise from its rarity and from its pairs (partners, categories, rows)."""
    xp = backend_for(rarity).xp
    against = xp.maximum(by_pair, 0.0)
    strongest = by_halves(xp.maximum, against, 0)
    rest = by_halves(operator.add, against, 0) - strongest
    return xp.maximum(rarity, strongest + _SECOND_PARTNER * rest)
