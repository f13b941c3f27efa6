from dataclasses import replace

import numpy as np
import pytest
import torch

from fedwear_common.arrays import under, zeros
from fedwear_common.models.alone import train_alone
from fedwear_common.models.catalogue import trainer_for
from fedwear_common.models.estimate import Estimator, estimate
from fedwear_common.models.inputs import with_inputs
from fedwear_common.models.networks.loop import curve_of, network_with
from fedwear_common.models.networks.network_learner import WEIGHTS
from fedwear_common.models.networks.sensor_cnn import SensorCnn
from fedwear_common.task.files import load_task
from fedwear_common.task.task import Signals, Task, Training


@pytest.fixture(scope="module")
def model(recorded):
    signals = Signals(window=512, stride=256)
    return train_alone(
        Task(model="sensor-cnn", signals=signals, training=Training(rounds=12, context="none")), recorded
    )


def test_it_learns_from_the_signals_alone(model, recorded):
    hidden = recorded.with_tools(
        replace(t, cuts=tuple(replace(c, wear_um=None) for c in t.cuts)) for t in recorded.tools
    )
    readings = np.array([cut.wear_um for _, cut in recorded.cuts()], dtype=float)
    found = np.array([e.wear_um for e in estimate(model, hidden)])
    assert np.nanmean(np.abs(found - readings)) < 0.85 * np.nanmean(np.abs(readings - np.nanmedian(readings)))


def test_a_cuts_output_is_the_mean_over_its_windows(model, recorded):
    estimator, architecture = Estimator(model), SensorCnn(model.task)
    bag = architecture.bags(estimator.survey, estimator.histories(recorded)[0])[0]
    network = network_with(architecture, under(WEIGHTS, model.arrays)).cpu()
    each = [network(*map(torch.from_numpy, bag.take(np.array([part]))))[0, 0].item() for part in range(len(bag))]
    found = curve_of(network_with(architecture, under(WEIGHTS, model.arrays)), [bag], estimator.survey).full[0]
    assert len(each) > 3
    assert found == pytest.approx((np.mean(each) / 3 + 1) * estimator.survey.typical_root, rel=1e-3)


def test_training_stops_after_its_patience_and_keeps_the_best_round(recorded):
    trainer = trainer_for(with_inputs(Task(model="sensor-cnn", training=Training(patience=2)), recorded))
    state = trainer.start()
    state = trainer.advance(state, trainer.learner(recorded).contribute(state.request))
    for error_um in (99, 30, 20, 25, 21):
        total = zeros(trainer.shapes(state.request.step))
        total |= {
            "errors": np.array([1, 1, error_um, 1.0]),
            "cuts": np.array([4.0]),
            "update/curve.bias": np.array([4.0]),
        }
        state = trainer.advance(state, total)
    assert state.request.step == "calibrate"
    assert state.request.arrays["weights/curve.bias"] == 2
    assert state.kept["convergence"].tolist() == [30, 20, 25, 21]


def test_the_preset_holds_the_papers_settings():
    task = load_task("paper-sensor")
    assert (task.seed, task.signals) == (777, Signals(air_cut_removal=True, detector="paper", window=2048, stride=1024))
    assert task.training.model_dump(exclude_unset=True) == {
        "rounds": 100,
        "epochs": 5,
        "patience": 10,
        "batch": 32,
        "windows_per_cut": "all",
        "learning_rate": 1e-4,
        "huber_delta": 1.0,
        "context": "paper",
    }
