"""What shops call their columns and sensors, in English and German. Only ever used to propose, never to read."""

import re

from fedwear_common.data.file_names import CUT_WORDS
from fedwear_common.data.names import name_key, split_suffix
from fedwear_common.data.site import ChannelKind
from fedwear_common.data.tables.table import Heading
from fedwear_common.data.units import quantity_of

TOOL_WORDS = "tool|cutter|insert|case|werkzeug|wkz|wz|fräser|fraeser|wsp"
WEAR_WORDS = "(flank|tool|freiflächen|freiflaechen|werkzeug)?(wear|verschleiss)(land|width|marken?)?(breite)?"
_NUMBER = "(nr|no|num|number|nummer|id|index|name)?"

# Matched against a heading without its unit, spaces and punctuation. Where several fit one name, the earlier wins.
_HEADINGS = {
    "tool": [f"({TOOL_WORDS}){_NUMBER}"],
    "cut": [f"(cut|schnitt){_NUMBER}", f"({CUT_WORDS}){_NUMBER}", "nr|no"],
    "cutting_time_min": [
        "(total)?(cutting|cut|machining)time(total|percut)?|(gesamt)?(schnitt|eingriffs|bearbeitungs|einsatz)zeit"
        "(gesamt|jeschnitt|proschnitt)?",
        "time|duration|zeit|dauer|standzeit",
    ],
    "wear_type": ["weartype|verschleiss(art|form)"],
    "recording": ["recording|(sensor|data|signal)?file(name)?|(mess)?datei(name)?|aufzeichnung"],
    "photo": ["(photo|image|picture|foto|bild)(file|datei)?"],
    "machine": [f"(machine|maschine){_NUMBER}"],
    "tool_type": ["(milling)?tooltype|werkzeug(typ|art)"],
    "diameter_mm": ["(tool|werkzeug)?(diameter|durchmesser)"],
    "teeth": ["teeth|flutes|zähne(zahl)?|schneiden(an)?zahl"],
}
# A column becomes an input only if it is known to be planned beforehand: any other might give the wear away.
PARAMETERS = {
    "material": ["(workpiece)?material|werkstoff"],
    "ap_mm": ["ap|a?doc|(axial)?depthofcut|schnitttiefe(ap)?"],
    "ae_mm": ["ae|rdoc|widthofcut|radialdepthofcut|(schnitt|eingriffs)breite(ae)?"],
    "fz_mm": ["fz|feedpertooth|zahnvorschub(fz)?"],
    "feed_mm_rev": ["f|feed(perrev)?|vorschub(f)?"],
    "feed_mm_min": ["vf|feed(rate)?|vorschub(geschwindigkeit)?"],
    "vc_m_min": ["vc|cuttingspeed|schnittgeschwindigkeit(vc)?"],
    "rpm": ["rpm|spindlespeed|toolrotation|drehzahl(n)?"],
}
_WEAR = re.compile(rf"(max|mean)?(vb|{WEAR_WORDS})(vb)?([abcn]|max|mean|avg|mittel|in.*)?(edge|flute|schneide)?\d*")
_EDGE = re.compile(r"(vb)?(cutting)?(edge|flute|tooth|schneide|zahn)\d+(vb(max)?)?")

_KINDS: dict[ChannelKind, tuple[str, str]] = {
    "force": ("force", "f[xyzcfp]\\d*$|.*(force|kraft|tension)"),
    "moment": ("moment", "m[xyzd]\\d*$|.*(moment|torque|torsion|bending)"),
    "vibration": ("acceleration", "a[xyz]\\d*$|.*(vib|acc|beschl|schwing)"),
    "acoustic": ("pressure", "ae|.*(acoustic|schall|mic|sound)"),
    "current": ("current", ".*(current|strom)"),
    "power": ("power", ".*(power|leistung|load)"),
}


def _stem(part: str) -> str:
    return name_key(split_suffix(part)[0])


def rank(heading: Heading, name: str) -> int | None:
    """How well a heading fits one of fedwear's names: 0 is best, None not at all."""
    patterns = (_HEADINGS | PARAMETERS)[name]
    keys = {_stem(part) for part in (heading.name, heading.parts[-1])} | {name_key(heading.name)}
    if name_key(name) in keys:
        return 0
    return next((n for n, each in enumerate(patterns, 1) if any(re.fullmatch(each, key) for key in keys)), None)


def known_names() -> list[str]:
    """The fields and parameters whose headings can be recognised, but for wear."""
    return [*_HEADINGS, *PARAMETERS]


def is_wear(heading: Heading) -> bool:
    """Whether a heading is that of flank wear, of the tool or of one edge."""
    if heading.unit and quantity_of(heading.unit) != "length":
        return False
    stems = [_stem(part) for part in heading.parts]
    is_edge = _EDGE.fullmatch(stems[-1]) or (len(stems[-1]) == 1 and any(map(_WEAR.fullmatch, stems)))
    return bool(is_edge or _WEAR.fullmatch(stems[-1]))


def kind_of(name: str, unit: str | None) -> ChannelKind | None:
    """A sensor's kind, from its unit where that tells, and otherwise from its name.

    >>> kind_of("Kanal 1", "kN"), kind_of("Spindelstrom", "V")
    ('force', 'current')
    """
    by_unit = (kind for kind, (quantity, _) in _KINDS.items() if quantity == quantity_of(unit))
    by_name = (kind for kind, (_, pattern) in _KINDS.items() if re.match(pattern, name_key(name)))
    return next(by_unit, None) or next(by_name, None)
