"""Where authors' positions start."""

import numpy as np
from scipy import optimize, sparse


def first_positions(
    counts: sparse.csr_array,
    authors: np.ndarray,
    doc_topic: np.ndarray,
    topic_word: np.ndarray,
    seed: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Positions (A,) and slopes (K, V) for what a fit without positions leaves unexplained.

    From nothing, slopes would fit whichever random split of the authors came first, and hold it.
    Here each word has one slope, which is integrated out under a quadratic log likelihood, so a
    step costs little and moves positions and slopes together.
    """
    members = sparse.csr_array((np.ones(len(authors)), (authors, np.arange(len(authors)))))
    observed, tokens = members @ counts, members @ (doc_topic * counts.sum(1)[:, None])

    def words(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each slope's mean and precision."""
        precision = 1 + x**2 @ tokens @ topic_word
        return (x @ observed - x @ tokens @ topic_word) / precision, precision

    def cost(x: np.ndarray) -> tuple[float, np.ndarray]:
        slope, precision = words(x)
        pull = observed @ slope - tokens @ (topic_word @ slope)
        pull -= x * (1 + tokens @ (topic_word @ (slope**2 + 1 / precision)))
        return (x @ x + np.log(precision).sum() - precision @ slope**2) / 2, -pull

    first = 0.3 * np.random.default_rng(seed).standard_normal(len(tokens))
    positions = optimize.minimize(
        cost, first, jac=True, method="L-BFGS-B", options={"maxiter": 200}
    ).x
    uses = tokens.sum(0)[:, None] * topic_word
    return positions, words(positions)[0] * uses / np.maximum(uses.max(0), 1e-30)
