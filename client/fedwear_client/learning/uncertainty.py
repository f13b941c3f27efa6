"""Choosing the readings that `force-mlp` is unsure of: the paper's rule, and the same within a budget."""

from collections.abc import Callable

import numpy as np

from fedwear_client.learning.strategy import Pool
from fedwear_common.arrays import Array, under
from fedwear_common.data.site import Site
from fedwear_common.models.estimate import Estimator
from fedwear_common.models.model import Model
from fedwear_common.models.networks.force_mlp import ForceMlp
from fedwear_common.models.networks.loop import device, load_weights
from fedwear_common.models.networks.network_learner import WEIGHTS

Train = Callable[[Site], Model]
"""Gives a `force-mlp` model of the readings that a site has."""

THRESHOLD = 0.05
"""From "Learning More with Less Data in Manufacturing", section 2."""
STEPS = (0.4, 0.6, 0.8, 1.0)
"""The shares of a budget that are spent at random, and then after each training."""


def uncertainty_of(probabilities: Array) -> Array:
    """The paper does not define its uncertainty. This is the chance that the likeliest class is wrong."""
    return 1 - probabilities.max(axis=-1)


def with_all_uncertain(chosen: Array, probabilities: Array) -> Array:
    """The choice, with every reading added whose uncertainty is over the threshold."""
    return chosen | (uncertainty_of(probabilities) > THRESHOLD)


def with_most_uncertain(chosen: Array, probabilities: Array, total: int) -> Array:
    """The choice, filled up to `total` readings."""
    order = np.argsort(-np.where(chosen, np.inf, uncertainty_of(probabilities)), kind="stable")
    return chosen | np.isin(np.arange(len(chosen)), order[:total])


def by_threshold(pool: Pool, share: float, rng: np.random.Generator, train: Train) -> Array:
    """The paper's rule. `share` is only its random start, and nothing limits what it adds."""
    chosen = pool.at_random(share, rng)
    return with_all_uncertain(chosen, _probabilities(train(pool.keeping(chosen)), pool))


def by_uncertainty(pool: Pool, share: float, rng: np.random.Generator, train: Train) -> Array:
    """Start at random, and add the most uncertain readings after each training, up to the share."""
    chosen = pool.at_random(STEPS[0] * share, rng)
    for step in STEPS[1:]:
        if (total := pool.budget(step * share)) > chosen.sum():
            chosen = with_most_uncertain(chosen, _probabilities(train(pool.keeping(chosen)), pool), total)
    return chosen


def _probabilities(model: Model, pool: Pool) -> Array:
    """(readings, classes)."""
    estimator, architecture = Estimator(model), ForceMlp(model.task)
    tools = estimator.histories(pool.site.with_tools(pool.tools))
    forces = np.vstack([architecture.forces(estimator.survey, history)[history.measured] for history in tools])
    network = architecture.build()
    load_weights(network, under(WEIGHTS, model.arrays))
    return network.to(device()).probabilities(forces)
