"""Writing a site.toml that a person will go on to edit: one line for each channel and column."""

import json
import re
from collections.abc import Iterator, Mapping

from fedwear_common.data.folder.site_file import SiteFile


def site_toml(settings: SiteFile) -> str:
    top = settings.model_dump(exclude_defaults=True, exclude={"machines", "tools", "wear_limit_um"})
    channels, logs = top.pop("channels", {}), top.pop("wear_logs", ())
    lines = [
        "# Proposed by `fedwear init`. After a change, `fedwear check` on this folder shows what is read.",
        *_assignments(
            {"format": settings.format, "name": settings.name, "wear_limit_um": settings.wear_limit_um} | top
        ),
    ]
    if channels:
        lines += ["", "# Sites that train together use the same names. `column` is the name in this site's files."]
        lines += ["[channels]", *_assignments(channels)]
    for log in logs:
        columns = {name: _shortest(column) for name, column in log.pop("columns", {}).items()}
        lines += ["", "[[wear_logs]]", *_assignments(log)]
        lines += ["", "[wear_logs.columns]", *_assignments(columns)] if columns else []
    if "material" in settings.parameters:
        lines += ["", "# To use other sites' names for materials:", "# [categories.material]", '# Stahl = "steel"']
    return "\n".join(lines) + "\n"


def _shortest(column: dict[str, object]) -> object:
    if isinstance(titles := column.get("column"), tuple) and len(titles) == 1:
        column = column | {"column": titles[0]}
    return column["column"] if column.keys() == {"column"} else column


def _assignments(values: Mapping[str, object]) -> Iterator[str]:
    for key, value in values.items():
        yield f"{key if re.fullmatch(r'[A-Za-z0-9_-]+', key) else _value(key)} = {_value(value)}"


def _value(value: object) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(_assignments(value))} }}"
    if isinstance(value, tuple):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return json.dumps(value, ensure_ascii=False)  # TOML writes text, numbers and truth as JSON does
