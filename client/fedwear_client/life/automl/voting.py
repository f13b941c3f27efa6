"""Line 2 of Algorithm 1, with the paper's voting: each fold of tools selects an ensemble, and these are averaged.

Tens of tools cannot tell the best of many pipelines from the luckiest, and a greedy selection fits that luck. So the
best pipelines are averaged and count as one member of the ensemble, and members are weighted softly by their errors.
"""

import numpy as np

from fedwear_common.arrays import Array, soft_weights

MOST_PIPELINES = 10
SELECTED_SHARE = 1 / 3
SHARPNESS = 1.5
"""Times the root of the number of tools: the more evidence, the more it decides."""


def vote(
    roots: Array, measured: Array, weights: Array, folds: Array, *, standing: int, tools: int
) -> tuple[Array, Array]:
    """Each candidate's weight, and the ensemble's estimate of each cut by a selection that left its fold out.

    `roots` is (candidates, cuts), each cut estimated without its tool. The first `standing` candidates are
    members by themselves, and the others are pipelines.
    """
    selected = min(int(np.ceil(SELECTED_SHARE * (len(roots) - standing))), MOST_PIPELINES)
    ballots, estimates = [], np.empty(roots.shape[1])
    for fold in np.unique(folds):
        seen = (folds != fold) & (weights > 0)
        misses, members = roots[:, seen] - measured[seen], np.eye(standing, len(roots))
        if selected:
            best = _first(np.abs(misses[standing:]) @ weights[seen], selected)
            members = np.vstack([members, np.append(np.zeros(standing), best / selected)])
        ballots.append(soft_weights(np.abs(members @ misses) @ weights[seen], SHARPNESS * np.sqrt(tools)) @ members)
        estimates[folds == fold] = ballots[-1] @ roots[:, folds == fold]
    shares = np.mean(ballots, axis=0)
    if selected:
        kept = shares[standing:] * _first(-shares[standing:], selected)
        shares[standing:] = kept * shares[standing:].sum() / max(kept.sum(), 1e-300)
    return shares, estimates


def _first(values: Array, count: int) -> Array:
    """Marks the lowest `count` of them."""
    return np.isin(np.arange(len(values)), np.argsort(values, kind="stable")[:count])
