"""PCA whitening, as a frozen first layer.

Neighbouring pixels are nearly alike, so a few directions hold almost all of a photo's variance, and gradient
descent hardly moves along the rest. Whitening evens out the spreads of the directions that it keeps.
"""

import numpy as np
from threadpoolctl import threadpool_limits

from purrceptron.contract import HostArray

FLOOR = 1e-5  # of the total variance, added to each component's, so that noise is not blown up
STRENGTH = 0.7  # 1 would make all spreads equal, which learns a point less on photos: it favours noise
SAMPLES_PER_COMPONENT = 4  # with fewer, the last components only tell the training samples apart
EXTRA_DIRECTIONS, PASSES = 40, 2


def fit_whitening(centred: HostArray, components: int, seed: int) -> HostArray:
    """Return P, (components, features). The columns of `centred`·Pᵀ are uncorrelated, of mean square 1."""
    count, features = centred.shape
    components = max(1, min(components, features, count // SAMPLES_PER_COMPONENT))
    # The bits of a BLAS product depend on its number of threads.
    with threadpool_limits(1, "blas"):
        # Subspace iteration (Halko, Martinsson and Tropp, 2011) never forms the features² covariance.
        width = min(components + EXTRA_DIRECTIONS, features, count)
        basis = np.random.default_rng(seed).standard_normal((features, width), np.float32)
        for _ in range(PASSES):
            basis = np.linalg.qr(centred.T @ (centred @ basis)).Q
        within = (centred @ basis).astype(np.float64)
        variances, rotation = np.linalg.eigh(within.T @ within / count)
        variances = variances[::-1][:components].clip(min=0)
        directions = (basis @ rotation[:, ::-1][:, :components]).T
    # An eigenvector's sign is arbitrary. Fix it by its largest element.
    signs = np.sign(directions[np.arange(components), np.abs(directions).argmax(axis=1)])
    if not variances.any():
        return np.zeros(directions.shape)
    factors = (variances + FLOOR * variances.sum()) ** (-STRENGTH / 2)
    factors /= np.sqrt(np.mean(variances * factors**2))
    return np.asarray(directions * (signs * factors)[:, np.newaxis])
