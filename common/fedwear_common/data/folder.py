"""Loading a site folder."""

import csv
import re
import tomllib
from pathlib import Path

from fedwear_common.data.site import Channel, Cut, Site, Source, Tool
from fedwear_common.errors import Problem, UserError


def _value(text):
    try:
        return float(text)
    except ValueError:
        return text


def _rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [{key: text for key, text in row.items() if text} for row in csv.DictReader(file)]


def load_site(path: Path | str) -> Site:
    """Everything that the folder says about a site."""
    folder = Path(path).absolute()
    if not (folder / "site.toml").is_file():
        raise UserError(Problem(str(path), "there is no site.toml here", "Run `fedwear init` on the folder."))
    top = tomllib.loads((folder / "site.toml").read_text("utf-8"))

    def rig(table):
        listed = table.get("channels", top.get("channels", {}))
        return tuple(Channel(n, **c) for n, c in listed.items()), table.get("sample_rate_hz", top.get("sample_rate_hz"))

    rigs = {None: rig(top)} | {name: rig(table) for name, table in top.get("machines", {}).items()}
    parameters, features = tuple(top.get("parameters", ())), tuple(top.get("features", ()))
    facts = {row["tool"]: row for row in _rows(folder / "tools.csv")} if (folder / "tools.csv").exists() else {}
    groups = {}
    for row in _rows(folder / "cuts.csv"):
        groups.setdefault(row["tool"], []).append(row)
    known = {"tool", "cut", "cutting_time_min", "wear_um", "wear_type", "recording", "photo", "machine", "program"}
    known |= {"start_s", "end_s", "split", *parameters, *features}

    def get(row, key, kind=float):
        return kind(row[key]) if key in row else None

    def cut(row):
        channels, rate = rigs.get(row.get("machine"), rigs[None])
        file = get(row, "recording", folder.joinpath)
        return Cut(
            int(row["cut"]), get(row, "cutting_time_min"), get(row, "wear_um"), row.get("wear_type"),
            file and Source(file, channels, float(rate), get(row, "start_s"), get(row, "end_s")),
            get(row, "photo", folder.joinpath), row.get("machine"), get(row, "program", folder.joinpath),
            {n: _value(row[n]) for n in parameters if n in row}, {n: float(row[n]) for n in features if n in row},
        )  # fmt: skip

    tools = []
    for name in sorted(groups, key=lambda n: [int(p) if p.isdigit() else p for p in re.split(r"(\d+)", n)]):
        rows, fact = groups[name], facts.get(name, {})
        prior = fact.get("prior_time_min", "0")
        tools.append(Tool(
            name, tuple(sorted(map(cut, rows), key=lambda c: c.number)), fact.get("tool_type"),
            get(fact, "diameter_mm"), get(fact, "corner_radius_mm"), get(fact, "teeth", int),
            get(fact, "wear_limit_um"), get(fact, "crop", lambda t: tuple(map(int, re.findall(r"\d+", t)))),
            None if prior == "unknown" else float(prior), fact.get("end_reason"), rows[0].get("split"),
            {k: v for k, v in rows[0].items() if k not in known and all(r.get(k) == v for r in rows)},
        ))  # fmt: skip
    channels = tuple({c.name: c for listed, _ in rigs.values() for c in listed}.values())
    limit, simulated = float(top.get("wear_limit_um", 300)), top.get("simulated", False)
    return Site(top.get("name", folder.name), limit, tuple(tools), channels, parameters, features, simulated)
