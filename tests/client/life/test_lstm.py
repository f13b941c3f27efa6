"""The LSTM forecaster by itself."""

import numpy as np
import pytest
import torch

from fedwear import train_life
from fedwear_client.life.budget import Budget
from fedwear_client.life.forecast import Forecaster
from fedwear_client.life.lstm import training
from fedwear_client.life.lstm.network import HIDDEN, roll_out
from fedwear_client.life.lstm.training import train_lstm
from fedwear_common.data.site import Cut, Site, Tool


def test_its_cell_is_torchs():
    rng, inputs = np.random.default_rng(0), 3
    gates, head = rng.normal(0, 0.3, (1, 1 + inputs + HIDDEN, 4 * HIDDEN)), rng.normal(0, 0.3, (1, HIDDEN, 1))
    wear, steps = rng.uniform(size=(4, 1, 1, 1)), rng.uniform(size=(4, 1, 1, inputs))
    (level,) = roll_out(np, gates, head, wear, steps[:3], steps[3:])

    # Its sigmoid is (1 + tanh(x)) / 2, which is torch's of 2x.
    candidate, forget, enter, leave = np.split(gates[0], 4, axis=1)
    weights = torch.from_numpy(np.hstack([2 * enter, 2 * forget, candidate, 2 * leave]).T)
    reference = torch.nn.LSTM(1 + inputs, HIDDEN, bias=False, dtype=torch.float64)
    reference.load_state_dict({"weight_ih_l0": weights[:, : 1 + inputs], "weight_hh_l0": weights[:, 1 + inputs :]})
    hidden = reference(torch.from_numpy(np.concatenate([wear, steps], axis=-1)[:, 0]))[0][-1].detach().numpy()
    np.testing.assert_allclose(level, wear[-1] + steps[-1, ..., :1] * np.exp(3 * np.tanh(hidden @ head)))


def test_it_learns_how_long_an_unseen_tool_lasts():
    def tool(start_um):
        """Half as fast as a straight line from zero to the limit, which is what an untrained network assumes."""
        return Tool(str(start_um), tuple(Cut(n, float(n), start_um + 8.0 * n) for n in range(1, 21)))

    site = Site("site", 300, tuple(map(tool, (140, 145, 150, 155, 160, 148))))
    forecaster = Forecaster(train_life(site, budget_s=0))
    *learned, unseen = forecaster.histories(site)
    lstm = train_lstm(learned, Budget(19))
    left = lstm.remaining(unseen, forecaster.future(unseen), unseen.wear_um, 300)
    assert left[2:10] == pytest.approx(unseen.life() - unseen.age[2:10], rel=0.15)


@pytest.mark.parametrize(("noise_um", "budget_s", "is_tried"), [(2, 60, True), (500, 60, False), (500, 61, True)])
def test_it_is_trained_only_where_the_trend_helps_or_the_budget_asks(monkeypatch, noise_um, budget_s, is_tried):
    """Each tool wears along a straight line, which its signal shows either clearly or not at all."""
    rng, tried = np.random.default_rng(0), []

    def tool(number):
        pace_um = rng.uniform(8, 16)
        wears_um = enumerate(np.arange(40, 300 + pace_um, pace_um).tolist(), start=1)
        cuts = (Cut(n, float(n), w, features={"load": w + rng.normal(0, noise_um)}) for n, w in wears_um)
        return Tool(f"T{number}", tuple(cuts))

    monkeypatch.setattr(training, "train_lstm", lambda *given, **options: tried.append(given))
    monkeypatch.setattr("fedwear_client.life.automl.training.IMPORT_S", np.inf)  # no search
    monkeypatch.setattr("fedwear_client.life.start.MOST_FOLDS", 3)
    card = train_life(Site("site", 300, tuple(map(tool, range(14))), features=("load",)), budget_s=budget_s).card
    assert bool(tried) == is_tried
    assert ("trend" in card.no_lstm) != is_tried
