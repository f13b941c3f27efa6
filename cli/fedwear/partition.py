"""Splitting a dataset into the sites that own its tools, and joining sites into a dataset."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle

from fedwear.dealing import SPELLINGS, Deal
from fedwear_common.data.names import natural_key
from fedwear_common.data.site import Site, Tool
from fedwear_common.errors import Problem, UserError


def partition(dataset: Site, column: str = "site") -> list[Site]:
    """The sites that `column` names, in natural order of name, each with its tools in the dataset's order.

    In place of a column, it may spell a `Deal`, such as `even:5` or `conditions:3,alpha=0.1,seed=2`.
    Validation tools without a site are dealt to the sites in turn. Test tools without one belong to none.

    >>> tools = [Tool(name, (), labels={"site": site}) for name, site in [("T1", "B"), ("T2", "A"), ("T3", "B")]]
    >>> [(site.name, len(site.tools)) for site in partition(Site("dataset", 300, tuple(tools)))]
    [('A', 1), ('B', 2)]
    """
    deal = _deal(dataset, column)
    owners = deal.owners(dataset) if deal else _named_owners(dataset, column)
    if not owners:
        raise UserError(_no_such_column(dataset, column))
    names = sorted(set(owners.values()), key=natural_key)

    turns = cycle(names)
    tools_of: dict[str, list[Tool]] = defaultdict(list)
    problems = []
    for tool in dataset.tools:
        if tool.name in owners:
            tools_of[owners[tool.name]].append(tool)
        elif tool.split == "validation":
            tools_of[next(turns)].append(tool)
        elif tool.split != "test":
            cause = f"'{column}' is empty or changes between its cuts"
            remedy = "A tool has one owner: give the same value in all of its rows."
            problems.append(Problem(f"{dataset.name}, cuts.csv, tool {tool.name}", cause, remedy))
    if problems:
        raise UserError(*problems)
    return [replace(dataset, name=name, tools=tuple(tools_of[name])) for name in names]


def spelled_out(dataset: Site, column: str) -> str:
    """A partition as results record it: a column by its name, and a deal with all of its settings."""
    return str(_deal(dataset, column) or column)


def pooled(sites: Sequence[Site]) -> Site:
    """One site with the tools and inputs of all. Each tool keeps its limit and the meaning of its end."""
    first = sites[0]

    def tool_of(site: Site, tool: Tool) -> Tool:
        if site.wear_limit_um != first.wear_limit_um:
            tool = replace(tool, wear_limit_um=site.limit_um(tool))
        return tool if site.end_reasons == first.end_reasons else replace(tool, end_reason=site.end_of(tool))

    return replace(
        first,
        tools=tuple(tool_of(site, tool) for site in sites for tool in site.tools),
        channels=tuple({channel.name: channel for site in sites for channel in site.channels}.values()),
        parameters=tuple(dict.fromkeys(name for site in sites for name in site.parameters)),
        features=tuple(dict.fromkeys(name for site in sites for name in site.features)),
        simulated=any(site.simulated for site in sites),
    )


def side_by_side(sites: Sequence[Site]) -> tuple[Site, list[Site]]:
    """The dataset of several site folders, and those as its sites. Names that two of them use are told apart.

    >>> dataset, _ = side_by_side([Site("a", 300, (Tool("T1", ()),)), Site("b", 200, (Tool("T1", ()), Tool("U", ())))])
    >>> dataset.name, [tool.name for tool in dataset.tools]
    ('a, b', ['a/T1', 'b/T1', 'U'])
    """
    site_names = Counter(site.name for site in sites)
    tool_names = Counter(tool.name for site in sites for tool in site.tools)
    apart = []
    for number, site in enumerate(sites, start=1):
        name = site.name if site_names[site.name] == 1 else f"{site.name} {number}"
        tools = (replace(t, name=f"{name}/{t.name}") if tool_names[t.name] > 1 else t for t in site.tools)
        apart.append(replace(site, name=name, tools=tuple(tools)))
    return replace(pooled(apart), name=", ".join(site.name for site in apart)), apart


def _deal(dataset: Site, column: str) -> Deal | None:
    """None for a column, even if its name reads like a deal."""
    return None if _named_owners(dataset, column) else Deal.parse(column)


def _named_owners(dataset: Site, column: str) -> dict[str, str]:
    cells = {tool.name: _columns(tool).get(column.casefold()) for tool in dataset.tools}
    return {tool: owner for tool, owner in cells.items() if owner}


def _columns(tool: Tool) -> dict[str, str]:
    """What holds for the tool's whole life, and so can name its owner."""
    per_cut = [{"machine": cut.machine, **cut.parameters} for cut in tool.cuts] or [{}]
    constant = {name: value for name, value in per_cut[0].items() if all(cut.get(name) == value for cut in per_cut)}
    columns = {"tool_type": tool.tool_type, **constant, **tool.labels}
    return {name.casefold(): _as_name(value) for name, value in columns.items() if value not in (None, "")}


def _as_name(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def _no_such_column(dataset: Site, column: str) -> Problem:
    known = sorted({name for tool in dataset.tools for name in _columns(tool)})
    remedy = f"Add a column 'site' with the owner of each tool, or deal the tools out with --partition {SPELLINGS}"
    if known:
        remedy += f". These columns would also do: {', '.join(known)}"
    return Problem(f"{dataset.name}, cuts.csv", f"no column '{column}' gives each tool one owner", f"{remedy}.")
