"""The maths in plain NumPy and float64, sharing no code with the engine."""

import numpy as np


def floats(x):
    return (x / 255 if x.dtype == np.uint8 else x.astype(np.float64)).reshape(len(x), -1)


def sums(layers, x):
    """Each layer's values before its activation. The last are the logits."""
    every = []
    for weights, bias in layers:
        every.append(x @ weights.T + (0 if bias is None else bias))
        x = every[-1].clip(min=0)
    return every


def log_probabilities(logits):
    if logits.shape[1] == 1:
        logits = np.hstack([np.zeros_like(logits), logits])
    return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)


def probabilities(layers, x):
    return np.exp(log_probabilities(sums(layers, x)[-1]))


def loss(layers, x, y, label_smoothing=0.0, balance_classes=False):
    logs = log_probabilities(sums(layers, x)[-1])
    losses = -(1 - label_smoothing) * logs[np.arange(len(y)), y] - label_smoothing * logs.mean(axis=1)
    if balance_classes:
        return np.mean([losses[y == label].mean() for label in np.unique(y)])
    return losses.mean()


def window(image, top, left, mirrored, shape):
    margin = abs(top) + abs(left)
    padded = np.pad(image, [(margin, margin), (margin, margin), (0, 0)], "edge")
    cut = padded[margin + top :, margin + left :][: shape[0], : shape[1]]
    return np.fliplr(cut) if mirrored else cut


def slopes(function, values, step=1e-6):
    """The gradient, by central differences."""
    nudges = step * np.eye(len(values))
    return np.array([function(values + nudge) - function(values - nudge) for nudge in nudges]) / (2 * step)
