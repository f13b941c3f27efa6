"""Which of a site's readings are trained on. No rule looks at a reading before it has chosen it."""

import zlib
from collections.abc import Callable
from functools import partial

import numpy as np

from fedwear_client.learning.strategy import LocalStrategy, Pool
from fedwear_client.learning.variance import by_variance
from fedwear_common.arrays import Array
from fedwear_common.data.site import Site
from fedwear_common.extras import require_torch
from fedwear_common.models.alone import train_alone
from fedwear_common.models.model import Model
from fedwear_common.progress import Progress, silent
from fedwear_common.task.task import Task

CLASSIFIER = Task(model="force-mlp")


def select(
    site: Site,
    strategy: LocalStrategy,
    *,
    within_tools: bool = False,
    train: Callable[[Site], Model] | None = None,
    progress: Progress = silent,
) -> Site:
    """The site without the readings that its strategy leaves out.

    Nothing of a federation's task goes in, so a coordinator cannot vary the choice and subtract the sums.
    `within_tools` chooses for each tool as if there were no other, which leaves one tool's effect on a sum as bounded
    as differential privacy takes it to be. `train` makes the `force-mlp` model of the rules that ask one.
    """
    if strategy.readings == "all":
        return site
    if within_tools:
        return site.with_tools(select(site.with_tools([tool]), strategy).tools[0] for tool in site.tools)
    pool = Pool(site)
    return pool.keeping(choose(pool, strategy, train=train, progress=progress))


def choose(
    pool: Pool, strategy: LocalStrategy, *, train: Callable[[Site], Model] | None = None, progress: Progress = silent
) -> Array:
    """(readings,): whether each is trained on."""
    if strategy.readings == "all" or not pool:
        return np.ones(len(pool), dtype=bool)
    if strategy.readings == "variance":
        return by_variance(pool, strategy.share, progress)

    rng = np.random.default_rng([strategy.seed, zlib.crc32(pool.tools[0].name.encode())])
    if strategy.readings == "random":
        return pool.at_random(strategy.share, rng)

    require_torch(f"rule {strategy.rule}")
    from fedwear_client.learning.uncertainty import by_threshold, by_uncertainty

    rule = by_threshold if strategy.readings == "paper" else by_uncertainty
    return rule(pool, strategy.share, rng, train or partial(train_alone, CLASSIFIER, progress=progress))
