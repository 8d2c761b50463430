"""The forward passes of the two networks, for any array library."""

import math
from typing import NamedTuple

import numpy as np

from xpod._typing import Array
from xpod.algorithms.series.windows import padded, score_windows
from xpod.backends import backend_for
from xpod.engine.checks import check_count
from xpod.engine.executor import Executor
from xpod.kernels.ensembles import Cost
from xpod.savable import check_floats, require, saved_as

_TANH_WORK = 64  # in multiplications, roughly


@saved_as("record.dense")
class Dense(NamedTuple):
    """An affine layer."""

    weights: Array  # (inputs, outputs)
    bias: Array  # (outputs,)

    @classmethod
    def drawn(cls, rng: np.random.Generator, inputs: int, outputs: int) -> "Dense":
        weights = rng.standard_normal((inputs, outputs), np.float32) / math.sqrt(inputs)
        return cls(weights, np.zeros(outputs, np.float32))

    @property
    def work(self) -> int:
        return int((self.weights.shape[0] + _TANH_WORK) * self.weights.shape[1])

    def of(self, X: Array) -> Array:
        return backend_for(X).matmul(X, self.weights) + self.bias

    def check_for(self, inputs: int | None, outputs: int | None) -> tuple[int, ...]:
        shape = check_floats("weights", self.weights, inputs, outputs)
        check_floats("bias", self.bias, shape[1])
        return shape


@saved_as("record.autoencoder")
class Autoencoder(NamedTuple):
    """A window goes through a hidden layer to a narrow code, and through another back."""

    encoder: Dense
    code: Dense
    decoder: Dense
    output: Dense

    @classmethod
    def drawn(cls, rng: np.random.Generator, width: int, hidden: int, code: int) -> "Autoencoder":
        sizes = (width, hidden), (hidden, code), (code, hidden), (hidden, width)
        return cls(*(Dense.drawn(rng, *size) for size in sizes))

    @property
    def cost(self) -> Cost:
        width = sum(self.encoder.weights.shape)
        return Cost(sum(layer.work for layer in self), 1, width, gathers=False, held=width)

    def rebuilt(self, X: Array) -> Array:
        tanh = backend_for(X).xp.tanh
        return self.output.of(tanh(self.decoder.of(self.code.of(tanh(self.encoder.of(X))))))

    def score(self, X: Array) -> Array:
        """Return the root mean square of each window's reconstruction error."""
        xp, errors = backend_for(X).xp, X - self.rebuilt(X)
        return xp.sqrt(xp.mean(errors * errors, axis=1))

    def check_for(self, width: int) -> None:
        size = width
        for layer in self:
            size = layer.check_for(size, None)[1]
        require(size == width, "the output is not as wide as the input")


@saved_as("record.lstm")
class LSTM(NamedTuple):
    """One LSTM layer and a linear head. Each reads the latest step beside the state."""

    gates: Dense  # (channels + hidden, 4 * hidden): input, forget, output, candidate
    head: Dense  # (channels + hidden, channels)

    @classmethod
    def drawn(cls, rng: np.random.Generator, channels: int, hidden: int) -> "LSTM":
        gates = Dense.drawn(rng, channels + hidden, 4 * hidden)
        gates.bias[hidden : 2 * hidden] = 1  # it starts out remembering
        head = Dense.drawn(rng, channels + hidden, channels)
        return cls(gates, head._replace(weights=0 * head.weights))

    def errors(self, X: Array) -> Array:
        """Return (rows, steps - 1, channels): each later step of a row less its forecast."""
        backend = backend_for(X)
        xp, channels, hidden = backend.xp, self.head.bias.shape[0], self.gates.bias.shape[0] // 4
        steps = xp.reshape(X, (X.shape[0], -1, channels))

        def advance(carry: tuple[Array, ...], latest: Array) -> tuple[Array, ...]:
            state, cell, forecasts = carry
            gates = self.gates.of(xp.concat([latest[0, ...], state], axis=1))
            opened = xp.tanh(gates[:, : 3 * hidden] / 2) / 2 + 0.5  # the logistic function
            candidate = xp.tanh(gates[:, 3 * hidden :])
            cell = opened[:, hidden : 2 * hidden] * cell + opened[:, :hidden] * candidate
            state = opened[:, 2 * hidden :] * xp.tanh(cell)
            forecast = self.head.of(xp.concat([latest[0, ...], state], axis=1))
            # A queue of fixed shape, since a compiled loop cannot grow an array.
            return state, cell, xp.concat([forecasts[:, 1:, :], forecast[:, None, :]], axis=1)

        blank = xp.tile(xp.zeros_like(X[:, :1]), (1, hidden))
        start = blank, blank, xp.zeros_like(steps[:, 1:, :])
        inputs = xp.moveaxis(steps[:, :-1, :], 1, 0)
        return steps[:, 1:, :] - backend.fold(advance, start, [inputs], 1)[2]


class _Runs(NamedTuple):
    """Scores rows of two windows: the first warms the network up for the second."""

    network: LSTM
    steps: Array  # (window,) only its length matters

    @property
    def cost(self) -> Cost:
        window, (channels,) = self.steps.shape[0], self.network.head.bias.shape
        held = 4 * (self.network.gates.bias.shape[0] + window * channels)
        return Cost(2 * window * self.network.gates.work, 1, held, gathers=False, held=held)

    def score(self, X: Array) -> Array:
        return self.network.errors(X)[:, -self.steps.shape[0] :, :]


@saved_as("record.lstm_forecaster")
class LSTMForecaster(NamedTuple):
    """Forecasts each step from between one and two windows before it.

    One run of the network serves a whole window of steps, and the runs are independent.
    """

    network: LSTM
    context: int

    def errors(self, z: Array, executor: Executor) -> Array:
        window, (n_steps, n_channels) = self.context, z.shape
        runs, whole = _Runs(self.network, np.zeros(window)), padded(z, 0, -n_steps % window)
        errors = score_windows(runs, whole, 2 * window, executor, stride=window)
        return backend_for(z).xp.reshape(errors, (-1, n_channels))[: n_steps - window, :]

    def check_for(self, n_channels: int) -> None:
        check_count("window", self.context)
        require(isinstance(self.network, LSTM), "the network is missing")
        inputs, _ = self.network.head.check_for(None, n_channels)
        self.network.gates.check_for(inputs, 4 * (inputs - n_channels))
