"""What shops call their columns and sensors, in English and German.

These words are only ever used to propose a site.toml, never to read a site.
"""

import re
from collections.abc import Sequence
from functools import lru_cache

from fedwear_common.data.file_names import CUT_WORDS
from fedwear_common.data.folder.fields import PIECE_UNITS
from fedwear_common.data.names import name_key, split_suffix
from fedwear_common.data.site import ChannelKind
from fedwear_common.data.tables.table import Heading
from fedwear_common.data.units import factor, quantity_of

WEAR_WORDS = "(flank|tool|freiflächen|freiflaechen|werkzeug)?(wear|verschleiss)(land|width|marken?)?(breite)?"
_TOOL = "tool|cutter|insert|case|werkzeug|wkz|wzg?|fräser|wsp|wendeplatte"
_NUMBERED = "(nr|no|num|number|nummer)"
_NUMBER = "(nr|no|num|number|nummer|id|index|name|code)?"
_PART = "part|piece|workpiece|component|teile?|bauteil|werkstück"
_LIFE = "(actual|achieved|ist|erreichte)?((tool)?life|standzeit)(actual|achieved|used|ist)?"
_PIECES = "pieces|pcs|parts|components|workpieces|units|cycles|stück(zahl)?|stk|stck|teile|werkstücke|bauteile|zyklen"
_OPERATIONS = "cuts|passes|holes|schnitte|bohrungen"
_COUNTER = (
    "(machine|maschinen?|total|gesamt|running)?(pieces?|parts?|cycle|stück|teile|werkstück)?"
    "(counter|zähler)(stand|reading|value)?(machine|maschine)?"
)
_PLACE_OF_WORK = "anlage|cnc|arbeitsplatz|workcent(er|re)|workstation|asset|equipment"
_AT = "(at|on|bei|beim)?(tool)?"

# Matched against a heading without its unit, spaces and punctuation. Where several fit one name, the earlier wins.
# Where several names fit one heading, the earlier name has it if the cells bear it out.
_HEADINGS = {
    "tool": [f"({_TOOL}){_NUMBER}", f"t{_NUMBERED}"],
    "tool_number": [
        f"(tool|magazine?|werkzeug|revolver|turret)?(pocket|pot|slot|station|platz){_NUMBER}",
        f"(t|{_TOOL}){_NUMBERED}",
    ],
    "machine": [f"(cnc)?(machine|maschinen?|masch|mc){_NUMBER}", f"({_PLACE_OF_WORK}){_NUMBER}"],
    "end_reason": [
        "(tool)?(change|replacement|removal|end|failure)?(reason|cause)((for|of)(tool)?(change|replacement|removal))?"
        "|(werkzeug)?(wechsel|ausfall|ausbau|tausch)?(grund|ursache)((für|des|der)?(wechsels?|ausfalls?))?"
        "|why|warum|failure(mode|type)|ausfallart",
        "remarks?|comments?|notes?|status|state|condition|result|bemerkung(en)?|kommentar|zustand|befund|anlass"
        "|.*(reason|cause|grund|ursache).*|(why|warum).*",
    ],
    "pieces": [
        f"(actual|good|total|no|nr|number|num|qty|anzahl|anz|gefertigte|produzierte|erreichte|ist|gut)?(of)?"
        f"({_PIECES}|{_OPERATIONS}|(stand)?menge|standzahl|teile(an)?zahl)"
        "(made|produced|machined|cut|run|done|actual|pertool|peredge|atchange|sincelastchange|sincechange"
        f"|ist|gefertigt|produziert|erreicht|gesamt|jewerkzeug|prowerkzeug)?|{_LIFE}(in)?({_PIECES})",
        f"({_PART}|cycle|hole)s?(count|qty|quantity)|(qty|quantity|count|anzahl|output)(made|produced)?",
    ],
    "counter_at_start": [
        f"({_COUNTER}|count){_AT}(start|in|install(ed|ation)?|einbau|beginn|anfang|alt|von)|(start|anfangs?){_COUNTER}"
    ],
    "counter": [
        f"(end|ende)?{_COUNTER}({_AT}(change|removal|out|end|wechsel|ausbau|ende|neu|bis))?|count{_AT}(removal|out|end)"
        f"|(machine|maschinen?)(total|gesamt)?({_PIECES}|(part|piece)s?count|count|total)"
    ],
    "cut": [f"(cut|schnitt){_NUMBER}", f"({CUT_WORDS}|{_PART}){_NUMBER}", "(lfd)?nr|no"],
    "cutting_time_min": [
        "(total)?(cutting|cut|machining)(time|minutes|hours)(total|percut)?|(gesamt)?(schnitt|eingriffs|bearbeitungs|"
        f"einsatz)(zeit|dauer|minuten)(gesamt|jeschnitt|proschnitt)?|{_LIFE}(in)?(minutes|minuten|hours|stunden)?",
        "(minutes|minuten|mins?|hours|stunden)(used|run|cut|incut|inuse|imschnitt|imeinsatz)?|runtime|timeincut|usage"
        "|laufzeit|nutzungsdauer|(spindle|machine|operating)hours|hour(meter|counter)|(betriebs|spindel)stunden(zähler)?",
        "time|duration|zeit|dauer",
    ],
    "date": [
        "(change|removal|wechsel|ausbau)?(date|datum)(time|zeit|uhrzeit|ofchange|changed|out|wechsel|ausbau)?"
        "|timestamp|zeitstempel|zeitpunkt|(changed|removed)(on|at)?|gewechselt(am)?",
        "day|tag|when|time|zeit|.*(date|datum).*",
    ],
    "wear_type": ["weartype|verschleiss(art|form)"],
    "recording": ["recording|(sensor|data|signal)?file(name)?|(mess)?datei(name)?|aufzeichnung"],
    "photo": ["(photo|image|picture|foto|bild)(file|datei)?"],
    "tool_type": ["(milling)?tooltype|werkzeug(typ|art)", "(tool|werkzeug)(description|bezeichnung)"],
    "diameter_mm": ["(tool|werkzeug)?(diameter|durchmesser)"],
    "teeth": ["teeth|flutes|zähne(zahl)?|schneiden(an)?zahl"],
}
# A column becomes a parameter only if it is known to be planned beforehand: any other might give the wear away.
PARAMETERS = {
    "part": [
        f"({_PART}|product|produkt|article|artikel|item|sach|drawing|zeichnungs?)({_NUMBER}|type?|bezeichnung)",
        f"(job|(nc)?programm?){_NUMBER}",
    ],
    "material": ["(workpiece)?material|werkstoff"],
    "ap_mm": ["ap|a?doc|(axial)?depthofcut|schnitttiefe(ap)?"],
    "ae_mm": ["ae|rdoc|widthofcut|radialdepthofcut|(schnitt|eingriffs)breite(ae)?"],
    "fz_mm": ["fz|feedpertooth|zahnvorschub(fz)?"],
    "feed_mm_rev": ["fn?|feed(perrev|rate)?|vorschub(f)?"],
    "feed_mm_min": ["vf|feed(rate)?|vorschub(geschwindigkeit)?", "f"],
    "vc_m_min": ["vc|cuttingspeed|schnittgeschwindigkeit(vc)?"],
    "rpm": ["rpm|spindlespeed|toolrotation|drehzahl(n)?"],
}
KNOWN_NAMES = _HEADINGS | PARAMETERS
"""What a heading can be recognised as, but for wear. `pieces` and `counter` are ways in which a shop gives the cut."""

_WEAR = re.compile(
    rf"(max|mean)?(vb|{WEAR_WORDS})(vb)?([abcn]|max|mean|avg|mittel|in.*|at.*|bei.*)?(edge|flute|schneide)?\d*"
)
_EDGE = re.compile(r"(vb)?(cutting)?(edge|flute|tooth|schneide|zahn)\d+(vb(max)?)?")
_TOOL_CONDITION = re.compile(r"t(ool)?cond(ition)?|werkzeugzustand")
_STATISTIC = re.compile(r".*[_ .-](rms|mean|avg|max|peak|p2p|std|var|sk|skew(ness)?|kurt(osis)?|cf|crest|mittel)", re.I)
_NOT_A_SENSOR = re.compile(
    r"wear|verschl|vb|life|standzeit|rul$|remain|rest|fail|rough|rau|^r[aqzt]|limit|target|soll|accept|accur|load(ed|er)"
    r"|micron|ceramic|clamp|spann|coolant|kühl"
)
_UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue"})

_KINDS: dict[ChannelKind, tuple[str, str]] = {
    "force": ("force", "f[xyzcfp]\\d*$|.*(force|kraft|tension)"),
    "moment": ("moment", "m[xyzd]\\d*$|.*(moment|torque|torsion|bending)"),
    "vibration": ("acceleration", "a[xyz]\\d*$|.*(vib|acc|beschl|schwing)"),
    "acoustic": ("pressure", "ae|.*(acoustic|schall|mic|sound)"),
    "current": ("current", ".*(current|strom)"),
    "power": ("power", ".*(power|leistung|load|auslastung|spindellast)|last$"),
}


def _stem(part: str) -> str:
    return name_key(split_suffix(part)[0])


def _fits(pattern: str, heading: Heading) -> bool:
    return any(re.fullmatch(pattern.translate(_UMLAUTS), key) for key in _keys(heading))


@lru_cache(maxsize=4096)
def _keys(heading: Heading) -> frozenset[str]:
    """The forms in which a heading is compared. A unit of pieces is part of the name, as in `Standzeit [Stk]`."""
    if re.fullmatch(rf"(?:{PIECE_UNITS})\.?", heading.unit or "", re.IGNORECASE) and re.fullmatch(
        _LIFE, _stem(heading.name)
    ):
        return frozenset({"pieces"})
    plain = re.sub(rf"[ /(]+(?:{PIECE_UNITS})\.?\)$", "", heading.name, flags=re.IGNORECASE)
    keys = {_stem(part) for part in (heading.name, heading.parts[-1])} | {name_key(heading.name)}
    if not re.fullmatch(_LIFE, _stem(plain)):
        keys.add(name_key(plain))
    return frozenset(key.translate(_UMLAUTS) for key in keys)


def rank(heading: Heading, name: str) -> int | None:
    """How well a heading fits one of the known names: 0 is best, None not at all."""
    if name_key(name) in _keys(heading):
        return 0
    return next((n for n, pattern in enumerate(KNOWN_NAMES[name], 1) if _fits(pattern, heading)), None)


def recognised(headings: Sequence[Heading]) -> set[str]:
    """The known names that any of these headings fits, with `wear_um` among them."""
    found = {name for name in KNOWN_NAMES for heading in headings if rank(heading, name) is not None}
    return found | {"wear_um" for heading in headings if is_wear(heading)}


def is_wear(heading: Heading) -> bool:
    """Whether a heading is that of flank wear, of the tool or of one edge."""
    if heading.unit and quantity_of(heading.unit) != "length":
        return False
    stems = [_stem(part) for part in heading.parts]
    is_edge = _EDGE.fullmatch(stems[-1]) or (len(stems[-1]) == 1 and any(map(_WEAR.fullmatch, stems)))
    return bool(is_edge or _WEAR.fullmatch(stems[-1]) or _TOOL_CONDITION.fullmatch(stems[-1]))


def counts_parts(heading: Heading) -> bool:
    """Whether a column that numbers a tool's cuts is about finished parts."""
    if _fits(f".*({_OPERATIONS}).*", heading):
        return False
    return _fits(f"({_PART}){_NUMBER}", heading) or any(
        rank(heading, each) is not None for each in ("pieces", "counter")
    )


def is_counter(heading: Heading) -> bool:
    """Whether a heading speaks of a counter that runs on, of pieces or of hours."""
    return rank(heading, "counter") is not None or _fits("(spindle|machine|operating|hour|betriebs|spindel).*", heading)


def is_count(heading: Heading) -> bool:
    """Whether a heading could be that of a total, as `Part count` could."""
    return _fits(".*(count|total|gesamt)", heading) or _fits("(total|gesamt).*", heading)


def is_life(heading: Heading) -> bool:
    """Whether a heading says that its value is a whole life."""
    return _fits(f".*(standmenge|standzahl|pertool|peredge|change).*|{_LIFE}.*", heading)


def may_be_time_of_day(heading: Heading) -> bool:
    """Whether a heading says only `Time`, and gives no unit of minutes that would make it a duration."""
    return _fits("time|zeit", heading) and factor(heading.unit, "min") != 1


def time_unit_in_name(heading: Heading) -> str | None:
    """The unit that a heading such as `Minutes` or `Betriebsstunden` says in words."""
    units = {"min": ".*(minutes|minuten).*|mins?(used|run|cut)?", "h": ".*(hour|stunden).*"}
    return next((unit for unit, pattern in units.items() if _fits(pattern, heading)), None)


def is_sensor_value(heading: Heading) -> bool:
    """Whether a column is named like something that a sensor or the control measures during a cut."""
    if _NOT_A_SENSOR.search(name_key(heading.name)):
        return False
    name, unit = split_suffix(heading.name)
    is_named = kind_of(name, heading.unit or unit) or re.search("temp", name_key(name))
    return bool(is_named or _STATISTIC.fullmatch(heading.name))


def kind_of(name: str, unit: str | None) -> ChannelKind | None:
    """A sensor's kind, from its unit where that tells, and otherwise from its name.

    >>> kind_of("Kanal 1", "kN"), kind_of("Spindelstrom", "V")
    ('force', 'current')
    """
    by_unit = (kind for kind, (quantity, _) in _KINDS.items() if quantity == quantity_of(unit))
    by_name = (kind for kind, (_, pattern) in _KINDS.items() if re.match(pattern, name_key(name)))
    return next(by_unit, None) or next(by_name, None)
