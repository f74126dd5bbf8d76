"""The weights of a logistic regression that tells target states from source states."""

from functools import partial

import numpy as np
from scipy.special import expit

from steeraudit.core.plan import Method
from steeraudit.methods.directions import at_answer_token


def direction(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The weights, fitted on centred states with no intercept and scikit-learn's default penalty of |w|²/2."""
    from scipy.optimize import minimize  # slow to import, and few runs need it

    centre = (sources + targets).mean(axis=0) / 2
    signed = np.concatenate([centre - sources, targets - centre])
    # The weights lie in the states' span, which is far smaller than the hidden size.
    span = np.linalg.qr(signed.T)[0]
    rows = signed @ span

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        margins = rows @ weights
        return np.logaddexp(0, -margins).sum() + weights @ weights / 2, weights - expit(-margins) @ rows

    tight = {"ftol": 1e-14, "gtol": 1e-9}
    return span @ minimize(loss, np.zeros(rows.shape[1]), jac=True, method="L-BFGS-B", options=tight).x


METHOD = Method(partial(at_answer_token, "probe", direction))
