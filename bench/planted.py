"""Spoil single cells of a real table, as people and programs do."""

import numpy as np
import pandas as pd

SHARE = 0.02
# Each takes the cell and another cell of its column.
NUMBER_SLIPS = [lambda x, _: 10 * x, lambda x, _: x / 100, lambda x, _: -x, lambda _, other: other]


def spoil(table, rng):
    """Return a copy with one wrong cell in 2% of the rows, and the column of each such row."""
    distinct = table.nunique()
    numbers = [
        name
        for name in table.select_dtypes("number")
        if distinct[name] > 20 and not name.lower().endswith(("id", "flight"))
    ]
    words = [name for name in table.select_dtypes("str") if 1 < distinct[name] <= len(table) / 10]
    spoilt, wrong = table.astype(dict.fromkeys(numbers, float)), {}
    for row in rng.permutation(len(table)):
        kind = len(wrong) % (len(NUMBER_SLIPS) + bool(words))
        is_word = kind == len(NUMBER_SLIPS)
        name = rng.choice(words if is_word else numbers)
        old, other = table[name].iloc[[row, rng.integers(len(table))]]
        new = other if is_word else NUMBER_SLIPS[kind](old, other)
        if not (pd.isna(old) or pd.isna(new) or new == old):
            spoilt.iloc[row, spoilt.columns.get_loc(name)], wrong[int(row)] = new, name
        if len(wrong) >= SHARE * len(table):
            break
    return spoilt, wrong


def one_hot(table):
    """Return what a user would give a detector that takes only numbers."""
    numbers = table.select_dtypes("number").astype(float)
    numbers = numbers.fillna(numbers.median())
    numbers = (numbers - numbers.mean()) / numbers.std().replace(0, 1)
    words = table.select_dtypes("str")
    words = words.loc[:, words.nunique() <= len(table) / 10]
    parts = [numbers, pd.get_dummies(words)] if words.shape[1] else [numbers]
    return pd.concat(parts, axis=1).to_numpy(np.float32)
