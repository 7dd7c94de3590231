# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""A CNN and a transformer with random weights, run in a chosen precision with one planted fault."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

KINDS = ("scale", "offset", "permutation", "tile", "channel")
LOWEST = {"fp32": -3.4028235e38, "fp16": -65504, "bf16": -3.3895314e38, "int8": -3.4028235e38}
MASKED_BELOW = -9000


@dataclass
class Fault:
    """Moves values of operator number `op` by `size` times their typical size."""
    op: int
    kind: str
    size: float
    seed: int


def typical_size(values, of_probabilities):
    """The median magnitude, without zeros. That of sharp probabilities is below what FP16 holds."""
    return (np.mean if of_probabilities else np.median)(np.abs(values[values != 0]))


def spoil(values, fault, channel_axis, of_probabilities):
    def step(part):
        return fault.size * max(typical_size(each, of_probabilities) for each in (wrong, part))

    random = np.random.default_rng(fault.seed)
    live, sign = values > MASKED_BELOW, random.choice([-1, 1])
    wrong = np.where(live, values, 0)
    # A tile or a channel is chosen by one of its values, so that it is not wholly masked.
    place = np.unravel_index(random.choice(np.flatnonzero(wrong)), values.shape)
    if fault.kind == "scale":
        wrong *= 1 + fault.size if sign > 0 else 1 - min(fault.size, 0.9)
    elif fault.kind == "offset":
        wrong += sign * step(wrong)
    elif fault.kind == "permutation":
        wrong = np.roll(wrong, random.integers(1, wrong.shape[channel_axis]), channel_axis)
    elif fault.kind == "tile":
        side = random.choice([4, 8, 16])
        tile = wrong[(*place[:-2], *(slice(i - i % side, i - i % side + side) for i in place[-2:]))]
        tile += step(tile) * random.choice([-1, 1], tile.shape)
    else:
        channel = np.moveaxis(wrong, channel_axis, 0)[place[channel_axis]]
        channel += sign * step(channel)
    return np.where(live, wrong, values)


class Run:
    """Keeps (type, name, inputs, output) of each operator. Sums are made in single precision."""

    def __init__(self, seed, precision, fault=None):
        self.random = np.random.default_rng(seed)
        self.precision, self.fault, self.ops = precision, fault, []
        self.channel_axis = -1

    def stored(self, values):
        values = np.ascontiguousarray(values, "f4")
        if self.precision == "fp16":
            return values.astype("f2").astype("f4")
        if self.precision == "bf16":
            bits = values.view("u4")
            return ((bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000).astype("u4").view("f4")
        return values

    def quantised(self, values, axis=None):
        if self.precision != "int8":
            return values
        step = np.abs(values).max(axis, keepdims=True) / 127 + 1e-30
        return np.round(values / step) * step

    def normal(self, *shape, scale=1.0):
        return self.stored(self.random.standard_normal(shape) * scale)

    def op(self, kind, output, *inputs):
        if self.fault and self.fault.op == len(self.ops):
            output = spoil(output, self.fault, self.channel_axis, kind == "Softmax")
        self.ops.append((kind, f"{kind.lower()}{len(self.ops)}", inputs, self.stored(output)))
        return self.ops[-1][-1]

    def linear(self, x, width, gain=1.0):
        """INT8 has a step for each column of weights, and one for each row of activations."""
        weights = self.normal(x.shape[-1], width, scale=gain * x.shape[-1] ** -0.5)
        product = self.quantised(x, -1) @ self.quantised(weights, 0)
        return self.op("MatMul", product + self.normal(width, scale=0.1), x)

    def softmax(self, x):
        powers = np.exp(x - x.max(-1, keepdims=True))
        return self.op("Softmax", powers / powers.sum(-1, keepdims=True), x)

    def add(self, x, y):
        return self.op("Add", x + y, x, y)


def convolve(run, x, channels):
    """INT8 has a step for each filter, and one for the whole input."""
    filters = run.normal(channels, x.shape[1] * 9, scale=(x.shape[1] * 9) ** -0.5)
    padded = np.pad(run.quantised(x), ((0, 0), (0, 0), (1, 1), (1, 1)))
    patches = sliding_window_view(padded, (3, 3), (2, 3)).transpose(0, 1, 4, 5, 2, 3)
    y = run.quantised(filters, 1) @ patches.reshape(len(x), filters.shape[1], -1)
    y = run.op("Conv2D", y.reshape(len(x), channels, *x.shape[2:]), x)
    gains = run.stored(np.exp(run.random.normal(0.2, 0.3, (channels, 1, 1))))
    return run.op("BatchNorm", y * gains + run.normal(channels, 1, 1, scale=0.2), y)


def cnn(run):
    def relu(x):
        return run.op("Relu", np.maximum(x, 0), x)

    run.channel_axis = 1
    x = run.normal(2, 3, 32, 32)
    for channels in 16, 32:
        x = relu(convolve(run, x, channels))
        x = relu(run.add(x, convolve(run, relu(convolve(run, x, channels)), channels)))
        x = run.op("MaxPool", x.reshape(2, channels, -1, 2, x.shape[3] // 2, 2).max((3, 5)), x)
    run.softmax(run.linear(run.op("Mean", x.mean((2, 3)), x), 10, gain=0.5))


def transformer(run):
    """Three blocks with a causal mask, a padded sequence and two outlier channels."""
    batch, length, width, heads = 2, 32, 64, 4

    def norm(x):
        scaled = (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True)
        return run.op("LayerNorm", scaled * run.stored(gains), x)

    def split(x):
        return x.reshape(batch, length, heads, -1).transpose(0, 2, 1, 3)

    fill = run.random.choice([LOWEST[run.precision], -1e4, -np.inf])
    visible = np.tri(length, dtype=bool) & (
        np.arange(length) < np.reshape([length, run.random.integers(4, length)], (2, 1, 1, 1)))
    outliers = np.isin(np.arange(width), run.random.choice(width, 2))
    offsets = outliers * run.random.uniform(10, 100)
    gains = np.where(outliers, 0.5, offsets.std()) * np.exp(run.random.normal(0, 0.1, width))
    x = run.stored(run.random.standard_normal((batch, length, width)) * (1 + offsets / 5) + offsets)
    sharpness = run.random.uniform(0.7, 1.4)
    for _ in range(3):
        y = norm(x)
        q, k, v = (run.linear(y, width, gain) for gain in (sharpness, sharpness, 1))
        scores = run.op("BatchMatMul", split(q) @ split(k).swapaxes(2, 3) / 4, q, k)
        weights = run.softmax(run.op("Mask", np.where(visible, scores, fill), scores))
        y = (weights @ split(v)).transpose(0, 2, 1, 3).reshape(x.shape)
        x = run.add(x, run.linear(run.op("BatchMatMul", y, weights, v), width, gain=0.5))
        y = run.linear(norm(x), 2 * width)
        y = run.op("Gelu", y / 2 * (1 + np.tanh(0.79788456 * (y + 0.044715 * y**3))), y)
        x = run.add(x, run.linear(y, width, gain=0.5))
    run.linear(norm(x), 100)


def run_network(network, seed, precision, fault=None):
    run = Run(seed, precision, fault)
    with np.errstate(over="ignore", invalid="ignore"):
        network(run)
    return run.ops
