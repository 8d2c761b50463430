"""The causes behind the default ensemble: each with its expected value, and what that rests on."""

import math
from typing import Any

import numpy as np

from xpod._typing import HostArray
from xpod.algorithms.context.blame import blame, extremes, grounds, typical_values
from xpod.auto.drift import Profile
from xpod.auto.ensemble.default import DefaultEnsemble
from xpod.auto.features.clock_numbers import DAY, as_written
from xpod.auto.features.variables import NUMBERS, Variable, read_variables
from xpod.auto.reasons.causes import MATERIAL_Z, Cause, quote, share_of_rows
from xpod.backends import HOST
from xpod.backends.base import FLOAT64
from xpod.columns.schema import Schema
from xpod.data.names import name_of
from xpod.engine.placement import to_device

_PERIODS = (86_400.0, "days"), (3600.0, "h"), (60.0, "min"), (1.0, "s")


class ContextExplainer:
    """Blames the cells that the context finds wrong, or the extreme ones that the density saw."""

    def __init__(self, schema: Schema, ensemble: DefaultEnsemble, profile: Profile) -> None:
        self._fields, self._profile = schema.fields, profile
        self._variables, self._model = ensemble.variables, to_device(ensemble.model, HOST, FLOAT64)
        self._names = [name_of(self._fields[each.field].name) for each in self._variables]
        self._features = [self._feature(place) for place in range(len(self._variables))]
        self._grounds = grounds(self._model.context)
        self._typical = typical_values(self._model.context)
        for typical, variable in zip(self._typical, self._variables, strict=False):
            if variable.kind == "number":  # the profile has its true range
                typical[1:] = profile.low[variable.field], profile.high[variable.field]
        fields = np.array([each.field for each in self._variables])
        self._sharing = [
            own for field in set(fields) if len(own := np.flatnonzero(fields == field)) > 1
        ]

    @np.errstate(all="ignore")
    def causes(self, values: HostArray, most: int) -> list[list[Cause]]:
        X = read_variables(self._variables, values).astype(np.float64, copy=False)
        cells = self._model.context.cells(X)
        verdicts = blame(self._model.context, X, cells, MATERIAL_Z)
        alone = extremes(self._model, cells)
        is_extreme = (np.abs(alone) > np.abs(verdicts.z)) & (np.abs(verdicts.z) < MATERIAL_Z)
        z = np.where(is_extreme, alone, verdicts.z)
        strength = np.abs(z)
        for own in self._sharing:  # a column is listed once
            is_best = strength[:, own].argmax(axis=1)[:, None] == np.arange(len(own))
            strength[:, own] = np.where(is_best, strength[:, own], -1)
        ranked = np.argsort(-strength, axis=1, kind="stable")[:, : min(most, len(self._fields))]
        parts = [
            np.take_along_axis(each, ranked, 1).tolist() for each in (z, *verdicts[1:], is_extreme)
        ]
        return [
            [self._cause(row, values[at], *cell) for cell in zip(*own, strict=True)]
            for at, (row, *own) in enumerate(zip(X, ranked.tolist(), *parts, strict=True))
        ]

    def _cause(
        self,
        row: HostArray,
        read: HostArray,
        place: int,
        z: float,
        expected: float,
        low: float,
        high: float,
        is_counted: bool,
        is_extreme: bool,
    ) -> Cause:
        variable, value = self._variables[place], float(row[place])
        expected = float(self._typical[place, 0]) if is_extreme else expected
        cause = Cause(
            variable.field, self._features[place], z, self._plain(variable, expected, read)
        )
        if not math.isfinite(value) or (variable.kind == "level" and value < 0):
            cause = cause._replace(
                feature=self._names[place] + (":other" if value == -1 else ":missing")
            )
        if not cause.is_material:
            return cause
        if not math.isfinite(value):
            kind, remark = "missing", share_of_rows(self._profile.gaps[variable.field])
        elif variable.kind not in NUMBERS:
            kind, remark = self._about_category(row, place, expected, int(low), is_counted)
        else:
            kind, remark = self._about_number(
                row, place, expected, (low, high), is_counted, is_extreme
            )
        return cause._replace(kind=kind, remark=remark)

    def _about_number(
        self,
        row: HostArray,
        place: int,
        expected: float,
        usual: tuple[float, float],
        is_counted: bool,
        is_extreme: bool,
    ) -> tuple[str, str]:
        variable, value = self._variables[place], float(row[place])
        numbers, categories = ([], []) if is_extreme else self._grounds[place]
        overall = self._typical[place, 1], self._typical[place, 2]
        # Many wild values can pull the guess out of the column's range, and widen its spread.
        is_pulled = not (numbers or categories or overall[0] <= expected <= overall[1])
        is_overall = is_extreme or (is_pulled and usual[0] < overall[0] <= overall[1] < usual[1])
        usual = overall if is_overall else usual
        tolerance = min(usual[1] - usual[0], abs(value - expected)) or abs(value - expected)

        def show(number: float) -> str:
            if variable.kind == "hhmm":
                day = " on the day before" if number < 0 else " on the next day" * (number >= DAY)
                return f"{as_written(number, variable.day_start)}{day}"
            return _period(number) if variable.kind == "duration" else _rounded(number, tolerance)

        if numbers:
            *first, last = dict.fromkeys(map(self._subject, [*numbers, *categories]))
            names = f"{', '.join(first)} and {last}" if first else last
            remark = f"expected about {show(expected)} from {names}"
        else:
            low, high = map(show, usual)
            remark = f"usually {low}" + f" to {high}" * (low != high)
            if categories:
                remark += " for " + " and ".join(self._level(each, row) for each in categories)
            elif overall[0] <= value <= overall[1] or (is_pulled and not is_overall):
                remark += " in similar rows"
        if variable.kind == "duration":
            start = name_of(self._fields[variable.since].name)
            remark = f"{_period(abs(value))} {'before' if value < 0 else 'after'} {start}, {remark}"
            if value < 0 <= expected:
                return f"before {start}", remark
            return f"too {'long' if value > expected else 'soon'} after {start}", remark
        if variable.kind == "hhmm":
            if value >= DAY:
                return "not a time of day", f"not a time of day, {remark}"
            return "too late" if value > expected else "too early", remark
        if value < 0 < usual[0] or (is_counted and value < 0):
            return "negative", remark
        if is_counted:
            return "not a whole number", f"not a whole number, {remark}"
        return "too high" if value > expected else "too low", remark

    def _about_category(
        self, row: HostArray, place: int, expected: float, partner: int, is_counted: bool
    ) -> tuple[str, str]:
        variable = self._variables[place]
        if variable.kind in ("range", "clock") and row[place] < 0:
            if variable.is_whole:
                return "out of range", "outside the values that it can have"
            return "out of range", "far outside the training range"
        if is_counted and variable.kind in ("clock", "weekend"):
            when = self._label(variable, row[place])
            return "at an unusual time", f"{when}, which is rare in training"
        if is_counted:
            what = "a value not seen" if row[place] < 0 else "a rare value"
            return "a rare or new value", f"{what} in training"
        remark = f"rare with {self._level(partner, row)}"
        if variable.kind in ("clock", "weekend"):
            remark = f"{self._label(variable, row[place])}, which is {remark}"
        elif math.isfinite(expected) and expected != row[place]:
            remark += f", where it is most often {self._label(variable, expected)}"
        return f"at odds with {self._names[partner]}", remark

    def _subject(self, place: int) -> str:
        variable = self._variables[place]
        if variable.kind == "duration":
            return f"the time since {name_of(self._fields[variable.since].name)}"
        return self._names[place]

    def _feature(self, place: int) -> str:
        kind = self._variables[place].kind
        return self._names[place] + f":{kind}" * (kind in ("duration", "clock", "weekend"))

    def _level(self, place: int, row: HostArray) -> str:
        """Return a variable and its value in a row, such as ``product '21955'``."""
        variable, value = self._variables[place], float(row[place])
        if not math.isfinite(value):
            return f"no {self._names[place]}"
        if variable.kind == "duration":
            return f"{_period(value)} since {name_of(self._fields[variable.since].name)}"
        if variable.kind in NUMBERS:
            return f"{self._names[place]} near {quote(self._plain(variable, value, None))}"
        return f"{self._names[place]} {self._label(variable, value)}"

    def _label(self, variable: Variable, code: float) -> str:
        if code < 0 or variable.kind == "range":
            return "unseen" if code < 0 else "given"
        if variable.kind == "clock":
            return "between {:g}:00 and {:g}:00".format(
                *(24 / variable.n_levels * (code + end) for end in (0, 1))
            )
        if variable.kind == "weekend":
            return "on a weekend" if code else "on a weekday"
        return quote(self._plain(variable, code, None))

    def _plain(self, variable: Variable, expected: float, read: Any) -> Any:
        """Return an expected value as JSON takes it, or None if it is no value of the column."""
        if not math.isfinite(expected):
            return None
        if variable.kind == "duration":
            seconds = read[variable.since] + expected
            return str(np.datetime64(round(seconds), "s")) if abs(seconds) < 1e12 else None
        if variable.kind == "hhmm":
            return as_written(expected, variable.day_start)
        if variable.kind == "level":
            levels = self._fields[variable.field].levels
            return levels[int(expected)] if expected < len(levels) else None
        return {"number": expected, "flag": bool(expected)}.get(variable.kind)


def _rounded(value: float, tolerance: float) -> str:
    """Return a number with three digits, or as many as a difference of `tolerance` needs."""
    value = float(value)
    if not (0 < abs(value) < 1e308 and 0 < tolerance < math.inf):  # rounding up could overflow
        return quote(value)
    size, fineness = (math.floor(math.log10(each)) for each in (abs(value), tolerance))
    decimals = min(max(min(2 - size, 2 - fineness), -fineness), 12 - size)
    return quote(round(value, decimals) + 0.0)


def _period(seconds: float) -> str:
    length, name = next((each for each in _PERIODS if abs(seconds) >= 2 * each[0]), _PERIODS[-1])
    return f"{_rounded(seconds / length, 10)} {name}"
