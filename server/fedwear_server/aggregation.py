"""How the sites' contributions become the one total that a trainer advances on."""

from collections.abc import Iterable

from fedwear_common.arrays import Arrays
from fedwear_common.protocol.fixed_point import Encoding, Words
from fedwear_common.task.task import Strategy
from fedwear_server.robust import robust_total


def aggregate(strategy: Strategy, encoding: Encoding, contributions: Iterable[Words]) -> Arrays:
    """The mean needs only the sum, and holds one contribution at a time. The robust rules hold them all.

    A site multiplies its update by its cuts, so the sum over the summed cuts is FedAvg.
    """
    if strategy.aggregation == "mean":
        total = encoding.zeros()
        for words in contributions:
            encoding.add(total, words)
            del words  # before the next arrives
        return encoding.decode(total, encoding.sites)
    # In an order of their own, so that rounding does not depend on which site answered first.
    ordered = sorted(contributions, key=lambda words: words.tobytes())
    trim = strategy.trim if strategy.aggregation == "trimmed-mean" else 0.5
    return robust_total(encoding.shapes, [encoding.decode(words, 1) for words in ordered], trim)
