import logging
import tracemalloc

import numpy as np
import pytest
from flwr.app import Array, ArrayRecord, Message, Metadata, MetricRecord, RecordDict
from flwr.serverapp.strategy import FedAvg, FedMedian, FedTrimmedAvg

from fedwear.shop import TINY, write_shop
from fedwear.simulation import federate
from fedwear_common.arrays import UPDATE, add_up, under
from fedwear_common.data.folder.loading import load_site
from fedwear_common.models.networks.network_learner import WEIGHTS, NetworkLearner
from fedwear_common.protocol.secure_sum import Encoding
from fedwear_common.task.task import Privacy, Strategy, Task, Training
from fedwear_server.aggregation import aggregate

SHAPES = {"update/w": (50,), "cuts": (1,), "errors": (3,)}
ROBUST = [Strategy(aggregation="median"), Strategy(aggregation="trimmed-mean")]


def by_flower(strategy, weights, contributions):
    """What one of Flower's strategies makes of the weights that the sites ended with."""
    replies = []
    for node, each in enumerate(contributions):
        cuts = each["cuts"].item()
        trained = {name: Array(weights[name] + change / cuts) for name, change in under(UPDATE, each).items()}
        content = RecordDict({"arrays": ArrayRecord(trained), "metrics": MetricRecord({"num-examples": cuts})})
        replies.append(Message(content=content, metadata=Metadata(1, "", node, 1, "", "", 0.0, 1.0, "train")))
    return {name: array.numpy() for name, array in strategy.aggregate_train(1, replies)[0].items()}


@pytest.mark.parametrize(
    ("name", "theirs"), [("mean", FedAvg()), ("median", FedMedian()), ("trimmed-mean", FedTrimmedAvg(beta=0.2))]
)
def test_a_round_gives_what_flowers_own_strategy_gives(tmp_path, monkeypatch, caplog, name, theirs):
    caplog.set_level(logging.WARNING, "flwr")
    seen, contribute = {}, NetworkLearner.contribute

    def watched(self, request):
        arrays = contribute(self, request)
        seen.setdefault(request.step, (request, []))[1].append(arrays)
        return arrays

    monkeypatch.setattr(NetworkLearner, "contribute", watched)
    a, b, c = map(load_site, write_shop(tmp_path, TINY).sites)
    sites = [a, b.with_tools(b.tools[:2]), b.with_tools(b.tools[2:]), c.with_tools(c.tools[:1]), c]
    settings = {"strategy": Strategy(aggregation=name), "privacy": Privacy(masked=name == "mean")}
    federate(Task(model="sensor-cnn", training=Training(rounds=1, epochs=2), **settings), sites)

    request, contributions = seen["train"]
    assert len({each["cuts"].item() for each in contributions}) > 1
    before, after = under(WEIGHTS, request.arrays), under(WEIGHTS, seen["score"][0].arrays)
    expected = by_flower(theirs, before, contributions)
    assert max(np.abs(after[name] - before[name]).max() for name in after) > 1e-3
    for name, array in after.items():
        np.testing.assert_allclose(array, expected[name], atol=2e-7)


def total_of(strategy, contributions, shapes=SHAPES):
    encoding = Encoding(shapes, len(contributions))
    return aggregate(strategy, encoding, map(encoding.encode, contributions))


def honest(count):
    rng = np.random.default_rng(0)
    return [
        {"update/w": cuts * rng.normal(1, 0.1, 50), "cuts": np.array([cuts]), "errors": np.array([1, cuts, 30 * cuts])}
        for cuts in rng.integers(20, 40, count).astype(float)
    ]


@pytest.mark.parametrize("strategy", ROBUST)
@pytest.mark.parametrize("count", [2, 4])
@pytest.mark.parametrize(
    "garbage",
    [
        {"update/w": np.full(50, -1e8), "cuts": np.array([1e6])},
        {"update/w": np.full(50, 1e3), "cuts": np.array([1e-12])},
        {"cuts": np.array([-1e6])},
        {"errors": np.array([1, 30, 1e12])},
        {"errors": np.array([1, 30, -900.0])},
        {"errors": np.array([1, 1e9, 0])},
    ],
)
def test_one_site_of_garbage_moves_neither_the_update_nor_the_error(strategy, count, garbage):
    *good, bad = honest(count + 1)
    total = total_of(strategy, [*good, bad | garbage])
    np.testing.assert_allclose(total["update/w"] / total["cuts"], 1, atol=0.3)
    assert total["errors"][2] / total["errors"][1] == pytest.approx(30)


@pytest.mark.parametrize("strategy", ROBUST)
def test_the_statistics_of_honest_sites_are_simply_added(strategy):
    contributions = [*honest(3), {}, {"errors": np.array([1.0, 30, 700])}]
    total, plain = total_of(strategy, contributions), add_up(SHAPES, contributions)
    np.testing.assert_allclose(total["errors"], plain["errors"])
    np.testing.assert_allclose(total["update/w"] / total["cuts"], 1, atol=0.3)


def test_the_mean_needs_no_more_memory_for_more_sites():
    def peak(sites):
        encoding = Encoding({"update/w": (200_000,)}, sites)
        tracemalloc.start()
        try:
            aggregate(Strategy(), encoding, (encoding.encode({}) for _ in range(sites)))
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(30) < 1.2 * peak(3)
