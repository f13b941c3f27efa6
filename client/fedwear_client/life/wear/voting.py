"""Line 2 of Algorithm 1, with the paper's voting: each fold of tools selects an ensemble, and these are averaged."""

import numpy as np

from fedwear_common.protocol.contribution import Array

SEATS = 12
EVEN_TOOLS = 12
"""With this many tools the vote has half the say. With fewer it is mostly luck, and the standing members keep more."""
LEAST_WEIGHT = 0.02


def vote(
    roots: Array, measured: Array, weights: Array, folds: Array, *, standing: int, tools: int
) -> tuple[Array, Array]:
    """Each candidate's weight, and the ensemble's estimate of each cut by a selection that left its fold out.

    `roots` is (candidates, cuts), each cut estimated without its tool. The first `standing` candidates start with
    equal shares.
    """
    start = (np.arange(len(roots)) < standing) / standing
    say = tools / (tools + EVEN_TOOLS)
    ballots, estimates = [], np.empty(roots.shape[1])
    for fold in np.unique(folds):
        seen = (folds != fold) & (weights > 0)
        ballots.append(_select(roots[:, seen] - measured[seen], weights[seen], (1 - say) * start))
        estimates[folds == fold] = ballots[-1] @ roots[:, folds == fold]
    shares = np.mean(ballots, axis=0)
    shares[standing:] *= shares[standing:] >= LEAST_WEIGHT
    return shares / shares.sum(), estimates


def _select(misses: Array, weights: Array, shares: Array) -> Array:
    """Caruana's greedy selection with replacement: each seat goes to the candidate that helps the others most."""
    shares, seat = shares.copy(), (1 - shares.sum()) / SEATS
    for _ in range(SEATS):
        shares[np.argmin(np.abs(shares @ misses + seat * misses) @ weights)] += seat
    return shares
