"""How a site's data meets a task's inputs."""

from collections import Counter, defaultdict

from pydantic import ValidationError

from fedwear_common.data.site import Site, Tool
from fedwear_common.data.timing import RATE_TOLERANCE
from fedwear_common.errors import Problem, UserError
from fedwear_common.history.history import conditions, like_cuts, spelled_as
from fedwear_common.models.privacy.bounds import bound_names, draft_bounds
from fedwear_common.signals.inspection import own_signals
from fedwear_common.signals.summary import unit_factor
from fedwear_common.task.task import PHOTOS, CategoryInput, Inputs, Privacy, Task

MOST_VALUES = 64
"""What a task takes of the values of one category, and of numbers."""


def with_inputs(task: Task, site: Site) -> Task:
    """The task with the inputs and, under noise, the bounds that it does not name yet."""
    if task.inputs is None:
        task = task.model_copy(update={"inputs": _inputs_of(site)})
    if (noise := task.privacy.noise) and not noise.bounds.keys() >= set(bound_names(task.given_inputs)):
        noise = noise.model_copy(update={"bounds": draft_bounds(task, site) | noise.bounds})
        task = task.model_copy(update={"privacy": Privacy(masked=task.privacy.masked, noise=noise)})
    return task


def _inputs_of(site: Site) -> Inputs:
    seen: dict[str, Counter[float | str]] = defaultdict(Counter)
    for tool in site.tools:
        firsts, runs = like_cuts(tool)
        for cut, count in zip(firsts, Counter(runs.tolist()).values(), strict=True):
            for name, value in conditions(tool, cut).items():
                seen[name][value] += count
    texts = {name: _commonest_texts(seen[name]) for name in sorted(seen)}
    try:
        signals = own_signals(site)
        return Inputs(
            age_unit="cuts" if untimed_tools(site) else "min",
            sample_rate_hz=signals.sample_rate_hz,
            band_edges_hz=signals.band_edges_hz,
            channels=signals.channels,
            numbers=tuple(name for name, values in texts.items() if not values),
            categories=tuple(CategoryInput(name=name, values=values) for name, values in texts.items() if values),
            features=site.features,
            photos=any(cut.photo for _, cut in site.cuts()),
        )
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"its {first['loc'][0] if first['loc'] else 'inputs'} do not fit a task ({first['msg']})"
        raise UserError(Problem(site.name, cause, "List fewer in site.toml, or group rare categories.")) from error


def _commonest_texts(values: Counter[float | str]) -> tuple[str, ...]:
    """As many as a task takes. To a model, the others are unfamiliar."""
    texts = [value for value, _ in values.most_common() if isinstance(value, str)]
    return tuple(sorted(texts[:MOST_VALUES]))


def teaching_tools(site: Site) -> list[Tool]:
    """Those that the default model learns from: outside the test split, and with a reading or changed as worn.

    A broken tool may have been far from its limit, so such tools count only at a site that has nothing else.
    """
    tools = [tool for tool in site.tools if tool.cuts and tool.split != "test"]
    telling = [tool for tool in tools if tool.readings or site.end_of(tool) == "worn"]
    return telling or [tool for tool in tools if site.end_of(tool) == "broken"]


def held_inputs(inputs: Inputs, site: Site) -> frozenset[str]:
    """The keys of the inputs that the site has on a cut with a reading, or on a tool that teaches without any."""
    held: set[str] = set()
    unmeasured = {tool.name for tool in teaching_tools(site) if not tool.readings}
    for tool, cut in site.cuts():
        if cut.wear_um is None and tool.name not in unmeasured:
            continue
        held.update(f"channel {channel.name}" for channel in (cut.recording.channels if cut.recording else ()))
        held.update(f"feature {name}" for name in cut.features)
        held.update([PHOTOS] if cut.photo else [])
        for name, value in spelled_as(inputs, conditions(tool, cut)).items():
            held.add(f"{name} = {value}" if isinstance(value, str) else f"number {name}")
    return frozenset(held.intersection(inputs.keys()))


def obstacles(task: Task, site: Site) -> list[Problem]:
    """Why a site's data cannot be brought to the task's inputs. Lacking an input is no obstacle."""
    return list(settings_in_the_way(task, site))


def settings_in_the_way(task: Task, site: Site) -> dict[Problem, str]:
    """Each of the `obstacles`, with the task's setting that it concerns: `age_unit`, say, or `channel force_x`."""
    inputs, settings = task.given_inputs, {}
    wanted = {channel.name: channel for channel in inputs.channels}
    sources = (cut.recording for _, cut in site.cuts() if cut.recording)
    for channels, rate_hz in dict.fromkeys((source.channels, source.sample_rate_hz) for source in sources):
        shared = [channel for channel in channels if channel.name in wanted]
        if shared and rate_hz < (inputs.sample_rate_hz or 0) * (1 - RATE_TOLERANCE):
            cause = f"it records at {rate_hz:g} Hz, but the task needs {inputs.sample_rate_hz:g} Hz"
            remedy = f"Train with a task whose sample_rate_hz is {rate_hz:g}."
            settings[Problem(site.name, cause, remedy)] = "sample_rate_hz"
        for channel in shared:
            if not unit_factor(channel.unit, unit := wanted[channel.name].unit) > 0:
                cause = f"channel {channel.name} is in {channel.unit}, which does not convert to the task's {unit}"
                remedy = "Correct the unit in site.toml, or rename the channel."
                settings[Problem(site.name, cause, remedy)] = f"channel {channel.name}"
    if inputs.age_unit == "min" and (untimed := untimed_tools(site)):
        cause = f"the task counts age in minutes, but tool {untimed[0].name} has no cutting time and no recording"
        settings[Problem(site.name, cause, 'Add cutting_time_min, or train with age_unit = "cuts".')] = "age_unit"
    return settings


def fitting(task: Task, site: Site) -> Task:
    """The task without what the site's data cannot be brought to, and without channels that the site lacks."""
    inputs, in_the_way = task.given_inputs, set(settings_in_the_way(task, site).values())
    recorded = set() if "sample_rate_hz" in in_the_way else {channel.name for channel in site.channels}
    channels = tuple(c for c in inputs.channels if c.name in recorded and f"channel {c.name}" not in in_the_way)
    age_unit = "cuts" if "age_unit" in in_the_way else inputs.age_unit
    return task.model_copy(update={"inputs": inputs.model_copy(update={"channels": channels, "age_unit": age_unit})})


def untimed_tools(site: Site) -> list[Tool]:
    """Those whose age can only be counted in cuts."""
    return [
        tool
        for tool in site.tools
        if tool.cuts and all(cut.cutting_time_min is None and cut.recording is None for cut in tool.cuts)
    ]


def check_fit(task: Task, site: Site) -> None:
    """Raise a UserError with every obstacle between the site's data and the task's inputs."""
    problems = obstacles(task, site)
    if problems:
        raise UserError(*problems)
