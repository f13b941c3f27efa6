"""The `fedwear life` commands as functions. Each takes folders and files, or the values loaded from them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, replace

from fedwear.api import Location, as_model, as_site
from fedwear.task_choice import choose_task
from fedwear_client.life import suggestions, training
from fedwear_client.life.budget import DEFAULT_S, Budget
from fedwear_client.life.counters import JobCounter, counters
from fedwear_client.life.explain import Explanation, explain
from fedwear_client.life.forecast import Forecaster, checked_limit
from fedwear_client.life.model import LifeModel, load_any_model, load_life_model
from fedwear_client.life.plan import Plan, Values, read_plan
from fedwear_client.life.projection import Forecast, Outlook, Projection, after_each_cut
from fedwear_client.life.suggestions import Suggestion
from fedwear_common.data.digest import digest
from fedwear_common.data.export import csv_bytes
from fedwear_common.data.names import did_you_mean, listing, shown
from fedwear_common.data.site import Site, Tool
from fedwear_common.errors import Problem, UserError
from fedwear_common.models.model import Model
from fedwear_common.outputs import FileOutput, is_table
from fedwear_common.progress import Progress, reporting, silent
from fedwear_common.task.task import Task

COLUMNS = (
    *("tool", "cut", "remaining_min", "low_min", "high_min", "status"),
    *("remaining_cuts", "low_cuts", "high_cuts", "wear_um", "limit_um", "finishes_plan"),
)
FORECASTS_OUTPUT = FileOutput("forecasts", is_table(COLUMNS))


def train_life(
    site: Site | Location,
    *,
    budget_s: float = DEFAULT_S,
    source: Model | Location | None = None,
    task: Task | Location | None = None,
    progress: Progress = silent,
) -> LifeModel:
    """Train the tool-life model of one site. `source`, a wear model such as a federated one, joins its ensemble."""
    budget, chosen, site = Budget(budget_s), choose_task(task), as_site(site)
    given, data_digest = None if source is None else as_model(source), digest(site)
    model = training.train_life(site, budget_s=budget, wear_model=given, task=chosen, progress=progress)
    return replace(model, card=model.card.model_copy(update={"data_digest": data_digest}))


def predict_life(
    model: LifeModel | Location,
    site: Site | Location,
    *,
    limit_um: float | None = None,
    plan: Plan | Location | None = None,
    changes: Values | None = None,
    now: bool = False,
    progress: Progress = silent,
) -> list[Forecast]:
    """The life left after every cut, from its tool's recordings up to that cut and its readings before it.

    With `now`, one forecast for each tool as it is, latest reading included. `changes` replace parameters from here on.
    """
    tools = projected(as_life_model(model), as_site(site), limit_um, plan, changes or {}, progress)
    if now:
        return [Outlook.of(projections).forecast for projections in tools]
    return [forecast for projections in tools for forecast in after_each_cut(projections)]


def projected(
    model: LifeModel,
    site: Site,
    limit_um: float | None,
    plan: Plan | Location | None,
    changes: Values,
    progress: Progress,
) -> Iterator[list[Projection]]:
    """For each tool, what its forecasts are read from."""
    forecaster = Forecaster(model)
    planned = as_plan(plan, forecaster, site).changing(changes, "--set")
    if checked_limit(limit_um):
        site = site.with_tools(replace(tool, wear_limit_um=limit_um) for tool in site.tools)
    for history in reporting(forecaster.histories(site, progress), "Forecasting", progress):
        yield forecaster.projections(history, planned)


def past_and_latest(tools: Iterable[list[Projection]]) -> tuple[list[Forecast], list[Forecast]]:
    """What `predict_life` gives without `now` and with it, from one pass over the tools."""
    past, latest = [], []
    for projections in tools:
        past += after_each_cut(projections)
        latest.append(Outlook.of(projections).forecast)
    return past, latest


def explain_life(model: LifeModel | Location, site: Site | Location, tool: str, cut: int | None = None) -> Explanation:
    """Why a tool's wear is estimated as it is: after a cut, or else now."""
    forecaster, site = Forecaster(as_life_model(model)), as_site(site)
    (history,) = forecaster.histories(site.with_tools([tool_named(site, tool, "TOOL")]))
    return explain(forecaster, history, cut)


def life_counters(site: Site | Location, *, progress: Progress = silent) -> list[JobCounter]:
    """For each tool type and job, the setting of the controller's tool-life counter that costs least."""
    return counters(as_site(site), progress)


def suggest(
    model: LifeModel | Model | Location, site: Site | Location, *, progress: Progress = silent
) -> list[Suggestion]:
    """The tools in service, the one most worth measuring first. A wear model forecasts as with a budget of 0."""
    site, loaded = as_site(site), model if isinstance(model, LifeModel | Model) else load_any_model(model)
    if isinstance(loaded, Model):
        loaded = training.train_life(site, budget_s=0, wear_model=loaded, with_importance=False, progress=progress)
    return suggestions.suggest(Forecaster(loaded), site, progress=progress)


def write_forecasts(forecasts: Iterable[Forecast], path: Location) -> None:
    """Write the CSV file of `fedwear life predict`. It replaces earlier forecasts, but no other file."""
    FORECASTS_OUTPUT.write(path, csv_bytes(COLUMNS, map(_row, forecasts)))


def as_life_model(model: LifeModel | Location) -> LifeModel:
    """The tool-life model itself, or that of a folder."""
    return model if isinstance(model, LifeModel) else load_life_model(model)


def as_plan(plan: Plan | Location | None, forecaster: Forecaster, site: Site) -> Plan:
    """The plan itself, or that of a file. The tools that it names must exist."""
    if plan is None:
        return Plan().at(site)
    plan = plan if isinstance(plan, Plan) else read_plan(plan, forecaster.parameters)
    for name, place in {each.tool: each.place for each in reversed(plan.operations)}.items():
        if name is not None:
            tool_named(site, name, place)
    return plan.at(site)


def tool_named(site: Site, name: str, place: str) -> Tool:
    """The site's tool of this name, in whichever letter case."""
    tools = [tool for tool in site.tools if tool.cuts]
    alike = [tool for tool in tools if tool.name.casefold() == name.casefold()]
    if not alike:
        names = [tool.name for tool in tools]
        remedy = did_you_mean(name, names) or f"It has {listing(names)}."
        raise UserError(Problem(place, f"{site.name} has no cut of a tool {shown(name)}", remedy))
    return next((tool for tool in alike if tool.name == name), alike[0])


def _row(forecast: Forecast) -> Sequence[object]:
    minutes = [round(each, 3) for each in astuple(forecast.minutes)] if forecast.minutes else [None] * 3
    cuts = [round(each, 2) for each in astuple(forecast.cuts)]
    wear_um = round(forecast.wear_um.value, 1)
    return forecast.tool, forecast.cut, *minutes, forecast.status, *cuts, wear_um, forecast.limit_um, forecast.finishes
