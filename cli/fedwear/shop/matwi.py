"""The simulated shop in MATWI's published layout, with the quirks that a reader of it has to survive."""

import shutil
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageFilter

from fedwear.datasets.matwi import PAPER_SETS, SAMPLE_RATE_HZ, SETS
from fedwear.shop.design import Design
from fedwear.shop.history import Life, Plant, SimulatedCut, plants
from fedwear.shop.photos import crop_of, photograph, wear_type
from fedwear.shop.sensors import record
from fedwear_common.data.export import write_csv

SMALL = Design(cuts_per_life=8, recording_s=4.0, photo_size=64)
"""Its recordings are long enough for a few of the paper's windows."""

_LABELS = "ImageName,SensorName,Set,ImageID,SensorID,wear,type,ImageDateTime,SensorDateTime,ImageFile,SensorFile"
_SETTINGS = ",Vc,n,fz,Vf,Ae,Ap,material,crop,Coating,z"
_TYPES = {"flank": "flank_wear", "adhesion": "adhesion", "flank+adhesion": "flank_wear+adhesion", None: None}
_START = pd.Timestamp("2022-09-09 08:00")

QUIRKS = {
    "no photo": (1, 2),
    "no recording": (1, 3),
    "no reading": (2, 2),
    "no type": (2, 3),
    "photo listed twice": (5, 3),
    "black": (7, 2),
    "blurred": (8, 2),
}
"""The set and the row of each."""


def write_matwi(
    folder: Path, design: Design = SMALL, *, sets: Iterable[int] = PAPER_SETS, zipped: bool = False
) -> None:
    """labels.csv and sets.csv list all 17 sets. Those in `sets` also get their folder, or their zip file."""
    (plant,) = plants(replace(design, sites=1, tools=len(SETS) + 1, reading_share=1.0, half_worn_share=0.0))
    labels, wanted = [], set(sets)
    for number in SETS:
        root = folder / f"Set{number}"
        home = root / root.name if number % 4 == 0 else root
        for row, (life, cut) in enumerate(_cuts(plant, number), start=1):
            quirk = next((name for name, place in QUIRKS.items() if place == (number, row)), None)
            labels.append(_label(number, row, cut, quirk))
            if number in wanted:
                _write_photo(home / "images" / _name(number, row, "jpg"), design, plant, cut, quirk)
                _write_recording(home / "sensordata" / _name(number, row, "csv"), design, plant, life, cut)
        if zipped and number in wanted:
            shutil.make_archive(str(root), "zip", folder, root.name)
            shutil.rmtree(root)
    write_csv(folder / "labels.csv", _LABELS.split(","), labels)
    write_csv(folder / "sets.csv", _SETTINGS.split(","), (_settings(n, plant.lives[n - 1], design) for n in SETS))


def _cuts(plant: Plant, number: int) -> Iterator[tuple[Life, SimulatedCut]]:
    """The last set shows two inserts in turn."""
    lives = plant.lives[number - 1 : number + (number == SETS[-1])]
    for cuts in zip(*(life.passes for life in lives), strict=False):
        yield from zip(lives, cuts, strict=True)


def _name(number: int, row: int, suffix: str) -> str:
    return f"File_name_{number}_{row:03}.{suffix}"


def _label(number: int, row: int, cut: SimulatedCut, quirk: str | None) -> list[object]:
    photo = None if quirk == "no photo" else _name(number, row - (quirk == "photo listed twice"), "jpg")
    recording = None if quirk == "no recording" else _name(number, row, "csv")
    time = _START + pd.Timedelta(days=number, minutes=row)
    return [
        *(photo, recording, number, photo and float(row - 1), recording and float(row + number % 3)),
        None if quirk == "no reading" else cut.reading_um,
        None if quirk in ("no reading", "no type") else _TYPES[wear_type(cut)],
        *(photo and time, recording and time),
        photo and f"MATWI/Set{number}/images/{photo}",
        recording and f"MATWI/Set{number}/sensordata/{recording}",
    ]


def _settings(number: int, life: Life, design: Design) -> list[object]:
    job = life.job
    rpm = round(job.spindle_hz * 60)
    feed = "185/148" if number == 6 else round(rpm * job.feed_per_tooth_mm)
    numbers = ["?"] * 6 if number == 1 else [job.speed_m_min, rpm, job.feed_per_tooth_mm, feed, 1, job.depth_mm]
    crop = ", ".join(map(str, crop_of(design.photo_size)))
    return [f"Set {number}", *numbers, "RVS 304" if number >= 12 else "CK45", crop, None, 1]


def _write_photo(path: Path, design: Design, plant: Plant, cut: SimulatedCut, quirk: str | None) -> None:
    picture = photograph(plant, cut, size=design.photo_size)
    if quirk == "black":
        picture = Image.eval(picture, lambda shade: shade // 40)
    elif quirk == "blurred":
        picture = picture.filter(ImageFilter.GaussianBlur(max(design.photo_size / 12, 6)))
    path.parent.mkdir(parents=True, exist_ok=True)
    picture.save(path, quality=90)


def _write_recording(path: Path, design: Design, plant: Plant, life: Life, cut: SimulatedCut) -> None:
    force_x, force_y, vibration, acoustic, _ = record(
        plant, life.job, cut, sample_rate_hz=SAMPLE_RATE_HZ, duration_s=design.recording_s
    )
    table = pd.DataFrame(np.column_stack([vibration, acoustic, force_x, force_y, 0.4 * np.hypot(force_x, force_y)]))
    table = table.round(4).assign(time=_START + pd.to_timedelta((table.index / SAMPLE_RATE_HZ * 1e6).round(), "us"))
    path.parent.mkdir(parents=True, exist_ok=True)
    table.to_csv(path, header=False, index=False)
