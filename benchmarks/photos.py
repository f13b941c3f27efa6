"""The photo models. Usage: python -m benchmarks.photos simulated | step | round

They need `fedwear download resnet50`. `simulated` scores each input and both, on a third of a simulated shop's tools.
`step` trains the whole ResNet50 beside torchvision's in plain float32, from equal weights on equal batches. `round`
sends the whole ResNet50 through a real deployment of three sites, masked.
"""

import re
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
import torchvision
from torch import Tensor, nn

from benchmarks.table import header, row
from fedwear import Task, load_site, run_benchmark
from fedwear.shop import TINY, Design, write_shop
from fedwear_common.models.networks import backbones, imagenet
from fedwear_common.models.networks.loop import adam, load_weights
from fedwear_common.signals.crops import crop_of
from fedwear_common.task.task import Photos, Training
from tests.deployment.harness import Federation

WHOLE = Photos(frozen=False)
BATCH, STEPS = 16, 40


def simulated(folder: Path) -> None:
    shop = load_site(write_shop(folder, Design(tools=9, photo_size=224, reading_share=0.7)).dataset)
    shop = shop.with_tools(replace(tool, split=None if n % 3 else "test") for n, tool in enumerate(shop.tools))
    header("MAE on simulated data, µm", "federated", "mean")
    for model in ("sensor-cnn", "image", "fusion"):
        results = run_benchmark(shop, model=model, methods=["federated"], seeds=3).results
        row(f"`{model}`", results.score("federated").mae_um, results.score("mean").mae_um)


def step(folder: Path) -> None:
    shop = load_site(write_shop(folder, Design(photo_size=224, sensors="none", reading_share=1)).dataset)
    pixels = torch.from_numpy(np.stack([crop_of(cut.photo, tool.crop, 224) for tool, cut in shop.cuts()]))
    wear = torch.tensor([cut.wear_um / 100 - 1.5 for _, cut in shop.cuts()])
    tested = sum(len(tool.cuts) for tool in shop.tools[:4])
    batches = torch.from_numpy(np.random.default_rng(0).integers(tested, len(wear), (STEPS, BATCH)))

    own, plain = backbones.backbone(WHOLE, private=False), torchvision.models.resnet50()
    load_weights(own, backbones.pretrained(WHOLE))
    plain.load_state_dict(safetensors.torch.load_file(imagenet.download("resnet50")))
    plain.fc = nn.Identity()
    preset = torchvision.models.ResNet50_Weights.DEFAULT.transforms(resize_size=224)

    def run(name: str, backbone: nn.Module, prepare: Callable[[Tensor], Tensor], optimiser_of: Callable) -> float:
        torch.manual_seed(0)
        network, times_s = nn.Sequential(backbone, nn.Linear(2048, 1)), []
        optimiser = optimiser_of(network)
        for batch in batches:
            inputs, began_s = prepare(pixels[batch]), time.process_time()
            optimiser.zero_grad()
            nn.functional.huber_loss(network(inputs)[:, 0], wear[batch]).backward()
            optimiser.step()
            times_s.append(time.process_time() - began_s)
        with torch.no_grad():
            misses = network.eval()(prepare(pixels[:tested]))[:, 0] - wear[:tested]
        row(name, f"{np.median(times_s):.2f} s", 100 * misses.abs().mean().item())
        return np.median(times_s)

    header(f"{STEPS} steps of {BATCH} photos", "A step", "MAE on four other simulated tools, µm")
    plain_s = run(
        "Plain float32",
        plain,
        lambda photos: preset(photos.permute(0, 3, 1, 2).contiguous()),
        lambda network: torch.optim.Adam(network.parameters(), 3e-4),
    )
    own_s = run("fedwear", own, lambda photos: photos, lambda network: adam(network, Training(learning_rate=3e-4)))
    has = "has" if backbones.has_bfloat16("cpu") else "lacks"
    print(f"\nThat is {plain_s / own_s:.1f} times as fast, on a processor that {has} bfloat16.")


def deployed(folder: Path) -> None:
    task = Task(model="image", photos=WHOLE, training=Training(rounds=2, epochs=1, context="none"))
    with Federation(folder) as federation:
        for site in write_shop(folder / "shop", replace(TINY, photo_size=224)).sites:
            federation.enrol(site, policy="one-owner")  # the default policy refuses a network without noise
        federation.start()
        began_s, run, peaks_kb = time.monotonic(), federation.submit(task), {}
        while not run.status().is_over:
            for process in federation.server.processes():
                with suppress(OSError, IndexError):
                    peaks_kb[process] = int(
                        re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{process}/status").read_text())[0]
                    )
            time.sleep(0.2)
        seconds, weights = time.monotonic() - began_s, sum(each.nbytes for each in run.model().arrays.values())
    header("Model", "A run of two rounds", "The peaks of the coordinator's processes, added up")
    row(f"{weights / 1e6:.0f} MB", f"{seconds:.0f} s", f"{sum(peaks_kb.values()) / 1e6:.2f} GB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        {"simulated": simulated, "step": step, "round": deployed}[sys.argv[1]](Path(scratch))
