"""The words of a shop for what the code knows by a name, and for what a validator objects to."""

from collections.abc import Mapping
from typing import Any

from fedwear_common.data.names import split_suffix, split_unit
from fedwear_common.errors import Problem

_FIELDS = {
    "cut": "{cut_word}",
    "to_cut": "to {cut_word}",
    "last_cut": "last {cut_word}",
    "cuts": "{cut_word}s",
    "cut_min": "time per {cut_word}",
    "duration_min": "the {cut_word}'s own time",
    "cutting_time_min": "total time",
    "prior_time_min": "earlier use",
    "tool_number": "T number",
    "insert_edges": "edges per insert",
    "insert_edge": "edge in use",
    "edges": "reading",
    "wear_type": "what the edge shows",
    "end_reason": "reason",
}
_SYMBOLS = {
    "ap": "depth of cut",
    "ae": "width of cut",
    "fz": "feed per tooth",
    "vc": "cutting speed",
    "vf": "feed rate",
}
_CAUSES = {
    "missing": "it is missing",
    "extra_forbidden": "there is no such field",
    "json_invalid": "it is not written as JSON",
    "string_too_long": "it is longer than {max_length} characters",
    "string_too_short": "it is empty",
    "too_short": "it is empty",
    "too_long": "it has more than {max_length} values",
    "greater_than": "it must be above {gt}",
    "greater_than_equal": "it must be at least {ge}",
    "less_than": "it must be below {lt}",
    "less_than_equal": "it must be at most {le}",
    "literal_error": "it must be {expected}",
    "value_error": "{error}",
}
_KINDS = {
    "int": "a whole number",
    "float": "a number",
    "finite": "a number",
    "string": "a text",
    "bool": "true or false",
    "list": "a list",
    "dict": "a JSON object",
    "model": "a JSON object",
}


def label_of(name: str, cut_word: str = "cut") -> tuple[str, str]:
    """What to call a field or a parameter, and its unit if the name has one.

    >>> label_of("speed_m_min"), label_of("cut_min"), label_of("VB_max [mm]"), label_of("material")
    (('speed', 'm/min'), ('time per cut', 'min'), ('VB max', 'mm'), ('material', ''))
    """
    stem, unit = split_unit(name)
    if unit is None:
        stem, unit = split_suffix(name)
    label = _FIELDS.get(name, "").format(cut_word=cut_word) or _SYMBOLS.get(stem) or stem.replace("_", " ")
    return label, "µm" if unit == "um" else unit or ""


def plain_problem(error: Mapping[str, Any], place: str | None, cut_word: str) -> Problem:
    """One item of a ValidationError's `errors()`, about the field `place` or else about the whole request.

    >>> str(plain_problem({"type": "int_parsing"}, "teeth", "cut"))
    'teeth: it must be a whole number.'
    """
    kind = error["type"]
    if kind in _CAUSES:
        cause = _CAUSES[kind].format_map(error.get("ctx", {}))
    else:
        cause = f"it must be {_KINDS.get(kind.partition('_')[0], 'of another kind')}"
    if place is None:
        return Problem("request", cause)
    is_spelling = kind in ("missing", "extra_forbidden")  # whoever wrote the request needs the field's own name
    return Problem((place if is_spelling else label_of(place, cut_word)[0])[:200], cause)
