"""Learn the model of a table's categories, and which columns bear on which."""

from typing import NamedTuple

import numpy as np

from xpod._typing import HostArray
from xpod.algorithms.context.categories import Bins, Categories, Pairs, combined, pair_keys
from xpod.algorithms.context.rarity import rarity
from xpod.engine.left_out import known_rows

_PARTNERS = 2
_MOST_CANDIDATES = 12  # the partners that are tried in full for a column
_EDGES = 15
_LENT = 0.01  # of a bin's count, to each of its neighbours
_PROBES, _PROBED_ROWS = 4, 8192
_PRIORS = 4.0 ** np.arange(-4, 6)  # rows' worth of belief that a partner tells nothing
_DENSE = 2**18  # up to this many possible pairs, counting in a table is faster than sorting


class _Pairing(NamedTuple):
    """One category beside one partner."""

    partner: int
    pairs: HostArray  # ascending: the partner's slot * the category's slots + its slot
    counts: HostArray
    nearby: HostArray  # what a pair borrows from the bins on either side, if the partner has bins
    prior: float
    gain: float  # in log likelihood, with each row left out


def bin_numbers(z: HostArray, is_gap: HostArray) -> tuple[Bins, HostArray]:
    """Return bins of about equal shares for every number, and each value's bin."""
    edges, bins = np.full((len(z), _EDGES), float(np.finfo(np.float32).max)), np.empty(z.shape, int)
    for values, gaps, own, out in zip(z, is_gap, edges, bins, strict=True):
        ordered = np.sort(values[~gaps])
        distinct = ordered[np.r_[True, ordered[1:] != ordered[:-1]][: len(ordered)]]
        last = np.arange(len(distinct) - 1)
        if len(last) > _EDGES:
            marks = ordered[np.arange(1, _EDGES + 1) * len(ordered) // (_EDGES + 1)]
            last = np.unique(np.minimum(np.searchsorted(distinct, marks), last[-1]))
        own[: len(last)] = distinct[last] / 2 + distinct[last + 1] / 2
        out[:] = np.where(gaps, _EDGES + 1, np.searchsorted(own, values))
    return Bins(np.arange(len(z), dtype=np.int32), edges[..., None]), bins


def associations(slots: HostArray, rng: np.random.Generator) -> HostArray:
    """Return, roughly and for all pairs at once, how much discrete columns depend on each other.

    Each column averages the same noise over its slots. Those averages correlate as far as two
    columns group the rows alike.
    """
    slots = slots[:, :: -(-slots.shape[1] // _PROBED_ROWS)]
    noise = rng.standard_normal((_PROBES, slots.shape[1]))
    noise -= noise.mean(axis=1, keepdims=True)
    averages = np.empty((len(slots), *noise.shape), np.float32)
    for own, out in zip(slots, averages, strict=True):
        counts = np.maximum(np.bincount(own), 1)
        out[:] = [(np.bincount(own, probe) / counts)[own] for probe in noise]
    flat = averages.reshape(len(slots), -1)
    flat /= np.linalg.norm(flat, axis=1, keepdims=True) + 1e-9
    return flat @ flat.T


def closest(association: HostArray) -> HostArray:
    """Return the columns that are worth trying, from one row of `associations`."""
    return np.argsort(-association, kind="stable")[:_MOST_CANDIDATES]


def fit_categories(
    discrete: HostArray, n_levels: HostArray, bins: Bins, association: HostArray
) -> tuple[Categories, HostArray]:
    """Return the model, and each training cell's surprise without its own row.

    `discrete` holds the slots of the categories, and then the bins of the numbers.
    """
    count, n_rows = len(n_levels), discrete.shape[1]
    n_slots = np.r_[n_levels + 2, np.full(len(bins.numbers), _EDGES + 2)]
    rarities, own_rarity, tables = [], np.empty((count, n_rows)), []
    by_pair, partners = np.zeros((_PARTNERS, count, n_rows)), np.zeros((_PARTNERS, count), int)
    for column, slots in enumerate(discrete[:count]):
        counts = np.bincount(slots, minlength=n_slots[column])
        rarities.append(_rarities(counts, left_out=0))
        own_rarity[column] = _rarities(counts, left_out=1)[slots]
        tried = [each for each in closest(association[column]) if each != column]
        pairings = [
            _pair(slots, counts, int(each), discrete[each], n_slots[each], each >= count)
            for each in tried
        ]
        pairings = sorted((each for each in pairings if each.gain > 0), key=lambda each: -each.gain)
        for rank in range(_PARTNERS):
            # A column that stands as its own partner has none.
            pairing = pairings[rank] if rank < len(pairings) else None
            partner = partners[rank, column] = pairing.partner if pairing else column
            tables.append(_table(pairing, counts, n_slots[partner]))
            if pairing:
                own = _surprises(pairing, counts)
                pairs = discrete[partner] * len(counts) + slots
                by_pair[rank, column] = own[np.searchsorted(pairing.pairs, pairs)]
        by_pair[:, column, slots == n_levels[column]] = 0

    binned = np.unique(partners[partners >= count])
    partners = np.where(partners < count, partners, count + np.searchsorted(binned, partners))
    used = Bins(*(field[binned - count] for field in bins)) if len(binned) else None
    starts = np.cumsum(n_slots[:count]) - n_slots[:count]
    n_levels, starts = (each[:, None].astype(np.int32) for each in (n_levels, starts))
    model = Categories(
        n_levels, starts, np.concat(rarities), used, _join(tables, partners, n_slots)
    )
    return model, combined(own_rarity, by_pair)


def _rarities(counts: HostArray, left_out: int) -> HostArray:
    """Return each slot's surprise for a new row, or for a training row that is `left_out`."""
    counts, n_others = counts.copy(), counts[-2]
    counts[-2] = 0  # values that are no level are each taken to stand alone
    others = np.maximum(counts - left_out, 0)
    ordered = np.sort(counts)
    # Counts that chance could have made as low: one among many small levels does not stand out.
    alike = np.searchsorted(ordered, others + 1 + 2 * np.sqrt(others + 1), side="right")
    as_rare = np.cumsum(ordered)[alike - 1] + n_others
    # A gap is not just one more new value: it is judged by its own count.
    as_rare[-1] = counts[-1]
    return rarity(others, as_rare, counts.sum() + n_others)


def _pair(
    slots: HostArray,
    counts: HostArray,
    partner: int,
    theirs: HostArray,
    n_theirs: int,
    has_bins: bool,
) -> _Pairing:
    keys = theirs * len(counts) + slots
    if has_bins or n_theirs * len(counts) <= _DENSE:
        table = np.bincount(keys, minlength=n_theirs * len(counts)).reshape(n_theirs, -1)
        lent = np.zeros(table.shape)
        if has_bins:  # a value just past the edge of a bin is no surprise; the last is for gaps
            lent[1:-1] += _LENT * table[:-2]
            lent[:-2] += _LENT * table[1:-1]
        pairs = np.flatnonzero(table + lent)
        together, nearby = table.ravel()[pairs], lent.ravel()[pairs]
    else:
        pairs, together = np.unique(keys, return_counts=True)
        nearby = np.zeros(len(pairs))
    pairing = _Pairing(partner, pairs, together, nearby, _PRIORS[:, None], 0.0)  # type: ignore[arg-type]
    gains = -_surprises(pairing, counts) @ together
    return pairing._replace(prior=_PRIORS[gains.argmax()], gain=gains.max())


def _surprises(pairing: _Pairing, counts: HostArray) -> HostArray:
    """Return ``log(P(slot) / P(slot given the partner))`` of each pair that training held.

    One row of the pair is not counted, so a mistake in training excuses no other like it.
    """
    theirs, own = np.divmod(pairing.pairs, len(counts))
    share = (counts[own] - 0.5) / counts.sum()
    total = np.bincount(theirs, pairing.counts + pairing.nearby)[theirs] - 1
    prior = pairing.prior + _singles(pairing, theirs)[theirs] - (pairing.counts == 1)
    others = np.maximum(pairing.counts - 1, 0) + pairing.nearby
    return np.log((np.maximum(total, 0) + prior) / (others / share + prior))  # type: ignore[no-any-return]


def _singles(pairing: _Pairing, theirs: HostArray, length: int = 0) -> HostArray:
    """Count the pairs seen once, by the partner's slot. Where there are many, more will come."""
    return np.bincount(theirs, pairing.counts == 1, length)


def _table(pairing: _Pairing | None, counts: HostArray, n_theirs: int) -> tuple[HostArray, ...]:
    """Return the pairs and their surprises, and for each entry its `unseen` and `usual`."""
    usual = np.full(n_theirs, counts.argmax())
    if pairing is None:
        return np.zeros(0, int), np.zeros(0), np.zeros(n_theirs), usual
    theirs, own = np.divmod(pairing.pairs, len(counts))
    order = np.lexsort((-pairing.counts, theirs))
    commonest = order[np.r_[True, np.diff(theirs[order]) > 0]]
    usual[theirs[commonest]] = own[commonest]
    prior = pairing.prior + _singles(pairing, theirs, n_theirs)
    unseen = np.log1p(np.bincount(theirs, pairing.counts + pairing.nearby, n_theirs) / prior)
    return pairing.pairs, _surprises(pairing, counts), unseen, usual


def _join(tables: list[tuple[HostArray, ...]], partners: HostArray, n_slots: HostArray) -> Pairs:
    """Lay the tables end to end. They come column by column, with each one's partners together."""
    pairs, seen, unseen, usual = zip(*tables, strict=True)
    lengths = np.array(list(map(len, unseen)))
    firsts = np.cumsum(lengths) - lengths
    theirs, own = zip(
        *map(np.divmod, pairs, np.repeat(n_slots[: partners.shape[1]], _PARTNERS)), strict=True
    )
    # A table may not be empty, so it starts with a pair of an entry that does not exist.
    entries = np.concat([[-1], *(each + first for each, first in zip(theirs, firsts, strict=True))])
    keys = pair_keys(entries.astype(np.int32), np.concat([[0], *own]).astype(np.int32))
    indices = partners, firsts.reshape(-1, _PARTNERS).T[..., None], np.concat(usual)
    partners, firsts, commonest = (np.ascontiguousarray(each, np.int32) for each in indices)
    return Pairs(
        partners, firsts, np.concat(unseen), commonest, known_rows(keys, np.concat([[0.0], *seen]))
    )
