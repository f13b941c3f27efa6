import io
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch
import torchvision
from PIL import Image as Picture

from fedwear.partition import partition
from fedwear.shop import TINY, write_shop
from fedwear.simulation import federate
from fedwear_client.learning.personalisation import adapt
from fedwear_common.arrays import under
from fedwear_common.data.folder.loading import load_site
from fedwear_common.errors import UserError
from fedwear_common.models.alone import train_alone
from fedwear_common.models.catalogue import trainer_for
from fedwear_common.models.estimate import estimate
from fedwear_common.models.inputs import with_inputs
from fedwear_common.models.model import load_model
from fedwear_common.models.networks import backbones
from fedwear_common.models.networks.backbones import BatchNorm
from fedwear_common.models.networks.image import Saliency
from fedwear_common.models.networks.loop import load_weights
from fedwear_common.task.files import load_task
from fedwear_common.task.task import Photos, Signals, Task, Training
from tests.lab import Lab

SMALL = Photos(backbone="small", size=48)
FROZEN, TUNED = (Photos(backbone="resnet18", size=32, frozen=frozen) for frozen in (True, False))
BRIEF = Training(rounds=1, epochs=1, context="none")


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    design = replace(TINY, tools=5, photo_size=48, recording_s=1.0)
    return load_site(write_shop(tmp_path_factory.mktemp("photos") / "shop", design).dataset)


@pytest.fixture(scope="module")
def resnet(tmp_path_factory):
    """Random weights in a folder stand in for ImageNet's."""
    torch.manual_seed(0)
    network, folder = torchvision.models.resnet18(), tmp_path_factory.mktemp("weights")
    network(torch.randn(8, 3, 32, 32) + 1)  # so that BatchNorm's statistics are not 0 and 1
    (folder / "resnet18").mkdir()
    safetensors.torch.save_file(network.state_dict(), folder / "resnet18" / "model.safetensors")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FEDWEAR_WEIGHTS", str(folder))
        yield network.eval()


@pytest.fixture(scope="module")
def fused(shop):
    """The first site has no photos, and the second no recordings. Their last tools are left for testing."""
    first, second, third = (site.with_tools(site.tools[:-1]) for site in partition(shop))
    sites = [without(first, photo=None), without(second, recording=None), third]
    training = Training(rounds=20, epochs=4, patience=20, context="none")
    return federate(Task(model="fusion", photos=SMALL, signals=Signals(window=256), training=training), sites).model


def without(site, **cleared):
    return site.with_tools(replace(t, cuts=tuple(replace(cut, **cleared) for cut in t.cuts)) for t in site.tools)


def last_tools(shop):
    return shop.with_tools(site.tools[-1] for site in partition(shop))


@pytest.mark.slow
def test_fusion_learns_photos_although_a_site_has_none(fused, shop):
    test = last_tools(shop)
    readings = np.array([cut.wear_um for _, cut in test.cuts()], float)

    def error_um(**cleared):
        return np.nanmean(
            np.abs([e.wear_um for e in estimate(fused, without(test, wear_um=None, **cleared))] - readings)
        )

    assert max(error_um(), error_um(recording=None)) < 0.5 * error_um(recording=None, photo=None)


def test_a_cut_has_no_signal_only_without_both(fused, shop):
    tool = shop.tools[-2]
    for cleared, deaf in ((["photo"], False), (["recording"], False), (["photo", "recording"], True)):
        found = estimate(fused, without(shop.with_tools([tool]), **dict.fromkeys(cleared)))
        assert any(each.status == "no-signal" for each in found) == deaf


def test_a_black_photo_counts_as_none_and_is_named(fused, shop, tmp_path):
    Picture.new("RGB", (96, 72)).save(tmp_path / "black.png")
    black, none = (estimate(fused, without(last_tools(shop), photo=each)) for each in (tmp_path / "black.png", None))
    assert [replace(each, problems=()) for each in black] == none
    assert "black" in str(black[0].problems[0])


def test_a_photo_moves_its_own_estimate_and_no_other(fused, shop):
    tool = without(shop, wear_um=None).tools[-1]
    swapped = replace(tool, cuts=(tool.cuts[0], replace(tool.cuts[1], photo=tool.cuts[-1].photo), *tool.cuts[2:]))
    before, after = (np.array([e.wear_um for e in estimate(fused, shop.with_tools([t]))]) for t in (tool, swapped))
    assert after[1] > before[1] + 10
    np.testing.assert_allclose(np.delete(after, 1), np.delete(before, 1), atol=1e-2)


def test_the_model_looks_at_the_wear_land(fused, shop):
    tool, saliency = shop.tools[-1], Saliency(fused)
    # The three rows are centred on the background, and on the land's upper and lower edges.
    by_row = sum(saliency.heat(each.cuts[-1].photo, each.crop) for each in shop.tools).sum(axis=1)
    assert by_row[0] < 0.05 * by_row.sum()
    assert Picture.open(io.BytesIO(saliency.png(tool.cuts[-1].photo, tool.crop))).size == (640, 640)


def test_the_command_writes_the_map_and_replaces_nothing(fused, shop, fedwear, tmp_path):
    fused.save(tmp_path / "model")
    command = ["saliency", tmp_path / "model", shop.tools[0].cuts[0].photo.parents[1], "--out", tmp_path / "a.png"]
    assert "no photo of tool" in fedwear(*command, "--tool", "unknown", code=2).stderr
    fedwear(*command, "--tool", "P1-T01")
    assert Picture.open(tmp_path / "a.png").format == "PNG"
    assert "exists" in fedwear(*command, "--tool", "P1-T01", code=2).stderr


def test_the_backbone_equals_torchvisions(resnet):
    backbone, pixels = backbones.backbone(TUNED, private=False).eval(), torch.randint(256, (2, 64, 64, 3)).byte()
    load_weights(backbone, backbones.pretrained(TUNED))
    preset = torchvision.models.ResNet18_Weights.DEFAULT.transforms(crop_size=64, resize_size=64)
    torch.testing.assert_close(
        resnet.fc(backbone(pixels)), resnet(preset(pixels.permute(0, 3, 1, 2))), atol=1e-3, rtol=0
    )


def test_batch_norm_trains_like_torchs_and_its_mean_over_sites_is_the_pooled_one():
    torch.manual_seed(0)
    cameras = [torch.randn(64, 1, 16, 16) + offset for offset in (0, 4)]
    layers, plain = [BatchNorm(1, learns=True) for _ in cameras], torch.nn.BatchNorm2d(1)
    for _ in range(100):
        layers[0](cameras[0])
        torch.testing.assert_close(layers[1](cameras[1]), plain(cameras[1]))
    torch.testing.assert_close(layers[1].eval()(cameras[0]), plain.eval()(cameras[0]), atol=1e-3, rtol=0)
    shared = BatchNorm(1, learns=True).eval()
    shared.load_state_dict({k: sum(each.state_dict()[k] for each in layers) / 2 for k in shared.state_dict()})
    assert shared(torch.cat(cameras)).std().item() == pytest.approx(1, abs=0.01)


@pytest.mark.usefixtures("resnet")
def test_the_masked_sum_gives_the_statistics_mean_by_cuts(shop):
    task, sites = with_inputs(Task(model="image", photos=TUNED, training=BRIEF), shop), partition(shop)[:2]
    trainer, name = trainer_for(task), "backbone.layers.bn1.running_square"
    model = federate(task, sites).model
    request = trainer.advance(state := trainer.start(), trainer.learner(shop).contribute(state.request)).request
    shares = [trainer.learner(site).contribute(request) for site in sites]
    change = sum(share[f"update/{name}"] for share in shares) / sum(share["cuts"] for share in shares)
    assert np.abs(change).max() > 0.01
    np.testing.assert_allclose(model.arrays[f"weights/{name}"], request.arrays[f"weights/{name}"] + change, rtol=0.02)


@pytest.mark.usefixtures("resnet")
@pytest.mark.parametrize("photos", [FROZEN, TUNED])
def test_under_noise_no_statistic_of_the_photos_leaves(photos, shop):
    task = with_inputs(Task(model="image", photos=photos, training=BRIEF).with_noise(8), shop)
    trainer = trainer_for(task)
    network = trainer.architecture.build()
    assert set(under("update/", trainer.shapes("train"))) <= dict(network.named_parameters()).keys()
    load_weights(network, trainer.initial())
    pixels = torch.randint(256, (3, 32, 32, 3)).byte()
    among_others = network.train().backbone(pixels)[0]
    torch.testing.assert_close(among_others, network.backbone(pixels[[0, 0, 0]])[0])


def test_fusion_trains_with_noise(shop):
    model = train_alone(Task(model="fusion", photos=SMALL, training=BRIEF).with_noise(8), shop)
    assert all(0 <= each.low_um <= each.high_um < 1e5 for each in estimate(model, last_tools(shop)))


@pytest.mark.usefixtures("resnet")
def test_a_frozen_backbone_stays_as_it_came_and_sites_need_no_weights(shop, monkeypatch, tmp_path):
    task = with_inputs(Task(model="image", photos=FROZEN, training=BRIEF), last_tools(shop))
    model = train_alone(task, last_tools(shop))
    assert sum(map(np.prod, trainer_for(task).shapes("train").values())) < 1000
    for name, values in backbones.pretrained(FROZEN).items():
        np.testing.assert_array_equal(model.arrays[f"weights/backbone.{name}"], values)

    monkeypatch.setenv("FEDWEAR_WEIGHTS", str(tmp_path))
    model.save(tmp_path / "model")
    with monkeypatch.context() as patch:
        first = estimate(model, last_tools(shop))
        patch.delattr(backbones.Backbone, "maps")  # each photo passes through it once
        assert estimate(load_model(tmp_path / "model"), last_tools(shop)) == first
    assert estimate(adapt(model, partition(shop)[0], freeze=True).model, last_tools(shop)) != first
    with pytest.raises(UserError, match="fedwear download resnet18"):
        train_alone(task, shop)


@pytest.mark.parametrize(("holders", "kept"), [("abc", True), ("ab", False)])
def test_photos_that_too_few_sites_hold_stay_out(holders, kept, shop, tmp_path):
    """The other site lists photos too, but they are missing."""
    lab, photo = Lab(tmp_path), shop.tools[0].cuts[0].photo
    for name in "abc":
        header, *rows = (table := lab.data[name] / "cuts.csv").read_text().splitlines()
        table.write_text("\n".join([f"{header},photo", *(f"{row},a.jpg" for row in rows)]))
    lab.set_policy('exempt_models = ["image"]')
    for name in holders:
        (lab.data[name] / "a.jpg").write_bytes(photo.read_bytes())
    run = lab.run(with_inputs(Task(model="image", photos=SMALL, training=BRIEF), load_site(lab.data["a"])))
    assert (run.model() is not None) == kept
    assert run.status().left_out == (() if kept else ("photos (at 2 of 3 sites)",))


def test_the_preset_holds_the_papers_settings():
    task = load_task("paper-image")
    assert (task.seed, task.photos) == (777, Photos(backbone="resnet50", size=224, frozen=False))
    assert task.training == Training(
        rounds=30, epochs=5, patience=10, batch=16, windows_per_cut=1, learning_rate=3e-4, context="none"
    )
