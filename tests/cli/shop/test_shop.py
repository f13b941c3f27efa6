from dataclasses import replace

import numpy as np
import pytest

from fedwear.partition import partition
from fedwear.shop import TINY, Design, shop_in_memory, write_shop
from fedwear.shop.history import plants
from fedwear.shop.sensors import record
from fedwear_common.data.digest import digest
from fedwear_common.data.folder.loading import load_site
from fedwear_common.signals.inspection import inspect


def test_the_dataset_is_the_site_folders_together(tmp_path):
    shop = write_shop(tmp_path, TINY)
    dataset, sites = load_site(shop.dataset), [load_site(path) for path in shop.sites]
    assert all(site.simulated for site in [dataset, *sites])
    for part, site in zip(partition(dataset), sites, strict=True):
        assert part.name == site.name
        assert [replace(tool, labels={}) for tool in part.tools] == list(site.tools)


def test_the_shop_in_memory_is_the_one_on_disk(tmp_path):
    design = replace(TINY, sensors="features")
    assert load_site(write_shop(tmp_path, design).dataset) == shop_in_memory(design)


def test_one_seed_gives_one_shop(tmp_path):
    design = replace(TINY, tools=1)
    shops = [write_shop(tmp_path / name, replace(design, seed=seed)) for name, seed in (("a", 1), ("b", 1), ("c", 2))]
    first, again, other = (digest(load_site(shop.dataset)) for shop in shops)
    assert first == again != other


def test_adding_sites_and_tools_leaves_the_others_as_they_were():
    larger = shop_in_memory(replace(TINY, sites=5, tools=4))
    assert all(tool in larger.tools for tool in shop_in_memory(TINY).tools)


def test_exactly_the_planted_faults_are_found(tmp_path):
    shop = write_shop(tmp_path, replace(TINY, faults=4))
    dataset = load_site(shop.dataset)
    planted = {str(cut.recording.path) for tool, cut in dataset.cuts() if (tool.name, cut.number) in shop.faults}
    assert len(set(shop.faults.values())) == 4
    assert {problem.place for problem in inspect(dataset)} == planted


def test_a_recording_starts_in_air_and_peaks_at_the_tooth_passing_frequency():
    plant = plants(TINY)[0]
    life = plant.lives[0]
    force_n = record(plant, life.job, life.passes[0], sample_rate_hz=8000, duration_s=2)[1]
    assert force_n[:2000].std() < 0.1 * force_n[6000:10000].std()
    peak_hz = np.abs(np.fft.rfft(force_n[4000:12000]))[1:].argmax() + 1
    assert peak_hz == pytest.approx(life.job.speed_m_min / 60 / (np.pi * 0.016) * 3, abs=1)


def test_readings_are_sparse_and_noisy_and_some_tools_are_met_half_worn():
    design = Design(tools=40, reading_share=0.3, reading_noise_um=10)
    lives = [life for plant in plants(design) for life in plant.lives]
    cuts = [cut for life in lives for cut in life.passes[:-1]]
    misses_um = [cut.reading_um - cut.true_wear_um for cut in cuts if cut.reading_um is not None]
    assert len(misses_um) / len(cuts) == pytest.approx(0.3, abs=0.04)
    assert np.std(misses_um) == pytest.approx(10, rel=0.15)

    used = [life for life in lives if life.prior_time_min != 0]
    assert {life.prior_time_min is None for life in used} == {True, False}
    assert min(life.passes[0].true_wear_um for life in used) > 0.35 * design.wear_limit_um
