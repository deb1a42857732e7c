"""How far authors' own word habits widen the errors of their positions."""

import numpy as np
from scipy import sparse

EM_STEPS = 30
MOST_LEVERAGE = 0.5  # with two or three authors, the words' effects absorb every residual


def dispersions(
    counts: sparse.csr_array,
    codes: np.ndarray,
    positions: np.ndarray,
    topics: np.ndarray,
    slopes: np.ndarray,
    fitted: bool = True,
) -> np.ndarray:
    """Each position's sandwich variance over its model-based one, and at least 1: (A,).

    The words are the sandwich's independent units, so it holds whatever the spread of an author's
    liking for each (White 1982). A few frequent words can make one author's too small by chance, so
    it is at least what one variance of log rates, pooled over the authors, would give.

    Parameters
    ----------
    counts : (D, V)
    codes : (D,) each document's author
    positions : (A, K), or (A, 1)
    topics, slopes : (K, V)
    fitted : bool
        Whether the topics and slopes were fitted to these counts, which shrinks the residuals.
    """
    shape = len(positions), len(codes)
    members = sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))), shape)
    totals = sparse.csr_array(members @ counts)
    ratios, sensitivities = np.transpose(
        [
            _ratio(totals[[author]].toarray()[0], position, topics, slopes)
            for author, position in enumerate(positions)
        ]
    )
    if fitted:
        x = np.column_stack([np.ones(len(positions)), positions.mean(1)])
        x *= np.sqrt(np.asarray(totals.sum(1)))[:, None]
        ratios /= 1 - np.minimum((x * np.linalg.pinv(x).T).sum(1), MOST_LEVERAGE)
    variance = max((ratios - 1).sum(), 0.0) / (sensitivities.sum() or 1.0)
    return np.maximum(ratios, 1 + variance * sensitivities)


def _ratio(
    counts: np.ndarray, position: np.ndarray, topics: np.ndarray, slopes: np.ndarray
) -> tuple[float, float]:
    """One author's ratio, and how much it would rise for a unit variance of the log rates."""
    shift = position[:, None] * slopes
    own = topics * np.exp(shift - shift.max(1, keepdims=True)) + 1e-300
    own /= own.sum(1, keepdims=True)
    used, tokens = np.flatnonzero(counts), np.ones(len(own))
    for _ in range(EM_STEPS if len(own) > 1 else 1):  # the author's tokens in each topic
        tokens *= own[:, used] @ (counts[used] / (tokens @ own[:, used]))
    expected = tokens @ own + 1e-300
    scores = tokens @ (own * (slopes - (own * slopes).sum(1, keepdims=True))) / expected
    if not (information := expected @ scores**2):
        return 1.0, 0.0
    leverage = np.minimum(expected * (scores**2 / information + 1 / expected.sum()), MOST_LEVERAGE)
    sandwich = np.square((counts - expected) * scores) @ (1 / (1 - leverage))
    return sandwich / information, np.square(expected * scores).sum() / information
