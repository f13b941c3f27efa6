"""Simulated inputs of a given size."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import cycle
from pathlib import Path

import numpy as np

from fedwear.shop import Design, shop_in_memory
from fedwear_client.store.tool_log import Slot, life_name
from fedwear_common.data.site import Site, Tool
from tests.client.machines.test_import import write_logs

SEED = 7
LIVES_IN_A_SLOT, SLOTS_ON_A_MACHINE = 3, 8
RATE_HZ = 10_000


def site_of(tools: int, cuts: int) -> Site:
    """Three plants' tools, in slots. The last life of each slot is half over, and still in use."""
    design = Design(tools=tools // 3, cuts_per_life=cuts, sensors="features", reading_share=0.3, seed=SEED)
    shop = shop_in_memory(design)
    return shop.with_tools(_in_slots(shop))


def _in_slots(shop: Site) -> Iterator[Tool]:
    for index, tool in enumerate(shop.tools):
        place, life = divmod(index, LIVES_IN_A_SLOT)
        machine, number = divmod(place, SLOTS_ON_A_MACHINE)
        slot = Slot(f"M{machine + 1}", number + 1)
        placed = replace(tool, name=life_name(slot.name, life + 1), **slot._asdict())
        is_in_use = life == LIVES_IN_A_SLOT - 1
        yield replace(placed, cuts=tool.cuts[: len(tool.cuts) // 2 + 2], end_reason=None) if is_in_use else placed


def program_of(moves: int) -> str:
    """T1 clears a plate of 200 mm square in rows that are 4 mm apart, one layer after another."""
    lines = ["G21 G90 G17", "T1 M6", "S8000 M3", "G0 X0 Y0 Z5"]
    for move, x in zip(range(moves), cycle([*range(0, 200, 20), *range(200, 0, -20)])):
        layer, row = divmod(move // 10, 50)
        lines.append(f"G1 X{x}. Y{4 * row}. Z{-0.2 * (layer + 1):.1f} F2000.")
    return "\n".join([*lines, "G0 Z5", "M30", ""])


def recording_of(seconds: float, seed: int) -> bytes:
    """Three channels as text, in which every other second is a cut."""
    time_s = np.arange(round(seconds * RATE_HZ)) / RATE_HZ
    level = np.where((time_s + 0.5) % 2 >= 1, 1, 0.02)
    samples = np.random.default_rng([SEED, seed]).normal(size=(3, len(time_s))) * level
    return "\n".join(["ax,ay,az", *map("{:.3f},{:.3f},{:.3f}".format, *samples.tolist())]).encode()


def write_recorded_site(folder: Path, seconds: float, cuts: int) -> Path:
    """Three tools, each of whose cuts has a recording of this length."""
    folder.mkdir()
    channels = "".join(f'channels.{name} = {{ kind = "vibration", unit = "g" }}\n' for name in ("ax", "ay", "az"))
    (folder / "site.toml").write_text(f"sample_rate_hz = {RATE_HZ}\n{channels}")
    rows = ["tool,cut,wear_um,recording"]
    for tool in range(1, 4):
        for cut in range(1, cuts + 1):
            (folder / f"T{tool}_{cut}.csv").write_bytes(recording_of(seconds, len(rows)))
            rows.append(f"T{tool},{cut},{40 + 10 * tool + 250 * cut / cuts:.1f},T{tool}_{cut}.csv")
    (folder / "cuts.csv").write_text("\n".join(rows))
    return folder


def write_controller_log(folder: Path, cuts: int) -> Path:
    """An MTConnect log in which twelve tools take turns, with the spindle's load every second."""
    start, lines = datetime(2026, 3, 2, tzinfo=UTC), []
    for second in range(20 * cuts):
        change = "" if second % 20 else f"|T|{second // 20 % 12 + 1}|run|ACTIVE|rpm|900|F|10"
        lines.append(f"{start + timedelta(seconds=second):%Y-%m-%dT%H:%M:%S}Z{change}|Sload|{20 + second % 7}")
    return write_logs(folder, {"log.txt": "\n".join(lines)})
