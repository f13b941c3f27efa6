"""The simulated shop in MATWI's published layout, with the quirks that a reader of it has to survive."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageFilter

from fedwear.datasets.matwi import PAPER_SETS, SAMPLE_RATE_HZ, SETS
from fedwear.shop.history import Design, Life, Plant, SimulatedCut, plants
from fedwear.shop.sensors import crop_of, photograph, record, wear_type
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
_EMPTY_COLUMNS: dict[str | None, tuple[str, ...]] = {
    "no photo": ("Image",),
    "no recording": ("Sensor",),
    "no reading": ("wear", "type"),
    "no type": ("type",),
}


def write_matwi(folder: Path, design: Design = SMALL, *, sets: Iterable[int] = PAPER_SETS) -> None:
    """Write a download: labels.csv and sets.csv for all 17 sets, and a folder for each of `sets`."""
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
    write_csv(folder / "labels.csv", _LABELS.split(","), labels)
    write_csv(folder / "sets.csv", _SETTINGS.split(","), (_settings(n, plant.lives[n - 1], design) for n in SETS))


def _cuts(plant: Plant, number: int) -> Iterator[tuple[Life, SimulatedCut]]:
    """The cuts of a set, in the order of its rows. The last set shows two inserts in turn."""
    inserts = 2 if number == SETS[-1] else 1
    lives = plant.lives[number - 1 : number - 1 + inserts]
    for cuts in zip(*(life.passes for life in lives), strict=False):
        yield from zip(lives, cuts, strict=True)


def _name(number: int, row: int, suffix: str) -> str:
    return f"File_name_{number}_{row:03}.{suffix}"


def _label(number: int, row: int, cut: SimulatedCut, quirk: str | None) -> list[object]:
    """A row of labels.csv."""
    photo_row = row - 1 if quirk == "photo listed twice" else row
    photo, recording = _name(number, photo_row, "jpg"), _name(number, row, "csv")
    time = _START + pd.Timedelta(days=number, minutes=row)
    cells: dict[str, object] = {"Set": number, "wear": cut.reading_um, "type": _TYPES[wear_type(cut)]}
    cells |= {"ImageName": photo, "ImageID": float(row - 1), "ImageDateTime": time}
    cells |= {"SensorName": recording, "SensorID": float(row + number % 3), "SensorDateTime": time}
    cells["ImageFile"] = f"MATWI/Set{number}/images/{photo}"
    cells["SensorFile"] = f"MATWI/Set{number}/sensordata/{recording}"
    cells |= {column: None for column in cells if column.startswith(_EMPTY_COLUMNS.get(quirk, ()))}
    return [cells[column] for column in _LABELS.split(",")]


def _settings(number: int, life: Life, design: Design) -> list[object]:
    job = life.job
    rpm = round(job.spindle_hz * 60)
    feed = "185/148" if number == 6 else round(rpm * job.feed_per_tooth_mm)  # set 6 changed its feed on the way
    numbers = [job.speed_m_min, rpm, job.feed_per_tooth_mm, feed, 1, job.depth_mm]
    if number == 1:
        numbers = ["?"] * len(numbers)
    material = "RVS 304" if number >= 12 else "CK45"
    return [f"Set {number}", *numbers, material, ", ".join(map(str, crop_of(design.photo_size))), None, 1]


def _write_photo(path: Path, design: Design, plant: Plant, cut: SimulatedCut, quirk: str | None) -> None:
    picture = photograph(plant, cut, size=design.photo_size)
    if quirk == "black":
        picture = Image.eval(picture, lambda shade: shade // 40)
    elif quirk == "blurred":
        picture = picture.filter(ImageFilter.GaussianBlur(max(design.photo_size / 12, 6)))
    path.parent.mkdir(parents=True, exist_ok=True)
    picture.save(path, quality=90)


def _write_recording(path: Path, design: Design, plant: Plant, life: Life, cut: SimulatedCut) -> None:
    force_x, force_y, vibration, acoustic, _ = record(plant, life.job, cut, SAMPLE_RATE_HZ, design.recording_s)
    table = pd.DataFrame(np.column_stack([vibration, acoustic, force_x, force_y, 0.4 * np.hypot(force_x, force_y)]))
    table = table.round(4).assign(time=_START + pd.to_timedelta((table.index / SAMPLE_RATE_HZ * 1e6).round(), "us"))
    path.parent.mkdir(parents=True, exist_ok=True)
    table.to_csv(path, header=False, index=False)
