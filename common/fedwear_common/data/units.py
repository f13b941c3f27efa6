"""Units as people and instruments spell them, and the factors between them."""

import math
import re
import unicodedata
from typing import NamedTuple

_INCH_M = 0.0254
_POUND_FORCE_N = 4.4482216152605
_STANDARD_GRAVITY_M_S2 = 9.80665

# For each quantity: a unit's spellings, and its size. Each quantity has one unit of size 1.
_QUANTITIES: dict[str, dict[str, float]] = {
    "length": {
        "µm um my micron microns micrometer micrometre mikrometer": 1,
        "mm millimeter millimetre": 1e3,
        "cm": 1e4,
        "m meter metre": 1e6,
        'in inch inches zoll "': 25400,
        "thou mil": 25.4,
    },
    "time": {
        "ns nanosecond nanoseconds": 1e-9,
        "µs us usec microsecond microseconds": 1e-6,
        "ms msec millisecond milliseconds millisekunden": 1e-3,
        "s sec secs second seconds sek sekunden": 1,
        "min mins minute minutes minuten m:ss mm:ss min:s min:ss min:sec min:sek": 60,
        "h hr hour hours std stunden h:mm hh:mm h:min std:min": 3600,
    },
    "force": {"N newton newtons": 1, "mN": 1e-3, "daN": 10, "kN": 1e3, "lbf lb": _POUND_FORCE_N, "kgf kp": 9.80665},
    "moment": {
        "Nm": 1,
        "Ncm": 1e-2,
        "Nmm mNm": 1e-3,
        "kNm": 1e3,
        "lbfft ftlbf ftlb": _POUND_FORCE_N * 12 * _INCH_M,
        "lbfin inlbf inlb": _POUND_FORCE_N * _INCH_M,
    },
    "acceleration": {"m/s2": 1, "mm/s2": 1e-3, "g": _STANDARD_GRAVITY_M_S2, "mg": _STANDARD_GRAVITY_M_S2 / 1e3},
    "speed": {"m/s": 60e3, "mm/s": 60, "m/min": 1e3, "mm/min": 1, "in/min ipm": 25.4, "ft/min sfm": 304.8},
    "feed": {"mm/rev mm/U mm/r": 1, "in/rev ipr": 25.4},
    "feed per tooth": {"mm/tooth mm/z mm/Zahn": 1, "in/tooth ipt": 25.4},
    "frequency": {"Hz 1/s": 60, "kHz": 60e3, "MHz": 60e6, "rpm 1/min U/min min-1": 1, "rad/s": 30 / math.pi},
    "voltage": {"V volt volts": 1, "mV": 1e-3, "µV uV": 1e-6, "kV": 1e3},
    "current": {"A amp amps ampere": 1, "mA": 1e-3, "kA": 1e3},
    "power": {"W watt watts": 1, "kW": 1e3, "hp": 745.69987158227},
    "pressure": {"Pa": 1, "mPa": 1e-3, "kPa": 1e3, "MPa": 1e6, "bar": 1e5},
}


class _Unit(NamedTuple):
    quantity: str | None
    size: float


def _spelling(unit: str) -> str:
    """`N·m`, `N m` and `Nm` are one spelling, as are `m/s²` and `m/s^2`, and the two signs for micro."""
    return re.sub(r"[\s·⋅*^.]", "", unicodedata.normalize("NFKC", unit)).replace("−", "-")


_UNKNOWN = _Unit(None, math.nan)
_EXACT = {
    _spelling(name): _Unit(quantity, size)
    for quantity, units in _QUANTITIES.items()
    for names, size in units.items()
    for name in names.split()
}
# Case is forgiven (`KN`, `MM`) except where it tells two units apart, here or in the SI (`mPa`, `MN`, `nm`).
_CASE_MATTERS = {"mpa", "mn", "nm", "mhz", "mnm"}
_ANY_CASE = {name.casefold(): unit for name, unit in _EXACT.items() if name.casefold() not in _CASE_MATTERS}


def _find(unit: str | None) -> _Unit:
    spelling = _spelling(unit or "")
    return _EXACT.get(spelling) or _ANY_CASE.get(spelling.casefold(), _UNKNOWN)


def quantity_of(unit: str | None) -> str | None:
    """What `unit` measures, or None for a unit that is not known.

    >>> quantity_of("N·m"), quantity_of("counts")
    ('moment', None)
    """
    return _find(unit).quantity


def factor(from_unit: str | None, to_unit: str | None) -> float | None:
    """What to multiply by, or None where the two do not convert. An unknown or absent unit converts only to itself.

    >>> factor("kN", "newtons")
    1000.0
    """
    if from_unit == to_unit or (from_unit and to_unit and _spelling(from_unit) == _spelling(to_unit)):
        return 1.0
    source, target = _find(from_unit), _find(to_unit)
    if source.quantity is None or source.quantity != target.quantity:
        return None
    return source.size / target.size
