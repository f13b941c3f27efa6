"""Trying several models on the same tools and the same readings, in a process of its own.

Each model keeps its folds: the same recipe, trained without a third of the tools that the site had then. A tool is
replayed under the fold that never saw it. So a model can be tried again when readings are added or corrected, and is
never tried on what it learned from. A large site only ever tries one third of its tools, so one fold is enough there.
"""

import sys
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from fedwear_client.life.forecast import Forecaster
from fedwear_client.life.model import load_life_model
from fedwear_client.life.scores import Errors, Replay
from fedwear_client.service.models.comparison import ToolScore, ToolScores, Trial, Unit
from fedwear_client.service.models.folder import (
    ModelFolder,
    TrainingRecord,
    TrialOrder,
    exiting_on_a_full_disk,
    trial_file,
)
from fedwear_client.store.database import now
from fedwear_client.store.folder import ServiceFolder
from fedwear_client.store.snapshot import load_snapshot
from fedwear_common.arrays import thinned
from fedwear_common.data.folds import Fold, as_shown, folds_by_tool
from fedwear_common.data.site import Site, Tool
from fedwear_common.deployment.processes import lower_priority
from fedwear_common.errors import UserError
from fedwear_common.models.life.fit import tells_wear
from fedwear_common.models.life.law import job_of
from fedwear_common.storage import write_atomically

FOLDS = 3
MOST_TRIED = 60
LARGE_SITE = 4 * MOST_TRIED
"""From so many measured or worn tools on, a third of them fills a trial."""
MOST_JOBS = 12
LIFE_STEPS = 30
"""A life of which a log has only the end is replayed in so many steps."""


def run_trial(folder: ServiceFolder, site: Site, order: TrialOrder, new: Mapping[int, TrainingRecord]) -> None:
    """Score the ordered models and `new` ones, whose records are not stored yet, and store that as the latest trial."""
    tools, scores, failures = tools_to_try(site, order), {}, {}
    for number in (*new, *order.models):
        files = ModelFolder(folder.model(number))
        try:
            scores[number] = _scores(files, new.get(number) or files.record(), site, tools, order)
        except (UserError, OSError, ValueError) as error:
            failures[number] = str(error)
    trial = Trial(time=now(), data=order.data, scores=scores, failures=failures)
    write_atomically(trial_file(folder), trial.model_dump_json().encode())


def trial_folds(site: Site, order: TrialOrder) -> list[Fold]:
    """Those that a new model is trained on for its trials. Tools that may be measured later are dealt out too."""
    if reserved := _reserved(site, order):
        return [Fold.of(site, reserved)]
    return folds_by_tool(site, sorted(site.tools, key=lambda tool: not tells_wear(site, tool)), FOLDS)


def _reserved(site: Site, order: TrialOrder) -> list[Tool]:
    """The third of a large site's tools that models are tried on. It goes by their first names, so it never changes."""
    if sum(tells_wear(site, tool) for tool in site.tools) < LARGE_SITE:
        return []
    return [tool for tool in site.tools if _lot(order.first_names.get(tool.name, tool.name), FOLDS) == 0]


def _lot(name: str, lots: int) -> int:
    return zlib.crc32(name.encode()) % lots


def tools_to_try(site: Site, order: TrialOrder) -> list[Tool]:
    """Those that were measured or have worn out. Of very many, several of each of some jobs, to set a counter from."""
    telling = [tool for tool in _reserved(site, order) or site.tools if tells_wear(site, tool)]
    jobs: dict[int, list[Tool]] = defaultdict(list)
    for tool in telling:
        jobs[_job(tool)].append(tool)
    repeated = [tools for tools in jobs.values() if len(tools) >= MOST_TRIED / MOST_JOBS]
    if len(telling) <= MOST_TRIED or 2 * sum(map(len, repeated)) < len(telling):
        return telling[thinned(len(telling), MOST_TRIED)]
    chosen = repeated[thinned(len(repeated), MOST_JOBS)]
    return [tool for tools in chosen for tool in tools[thinned(len(tools), MOST_TRIED // len(chosen))]]


def _job(tool: Tool) -> int:
    return job_of(replace(tool, machine=None), replace(tool.cuts[-1], machine=None))


def _scores(
    files: ModelFolder, record: TrainingRecord, site: Site, tools: Sequence[Tool], order: TrialOrder
) -> ToolScores:
    forecaster_in = cache(lambda folder: Forecaster(load_life_model(folder)))
    folds = [files.fold(index) for index in range(len(record.folds))]
    trained = [each for each in folds if each.is_dir()]
    left_out_of = {name: fold for fold, names in zip(folds, record.folds, strict=True) for name in names}
    learned = set(record.learned)

    def scored() -> Iterator[ToolScore]:
        for tool in tools:
            name = order.first_names.get(tool.name, tool.name)
            if name in left_out_of:
                folder = left_out_of[name]
            elif trained:  # a later tool meets a fold too, or this model would know more tools than a newer one's folds
                folder = trained[_lot(name, len(trained))]
            else:
                folder = files.folder
            if folder.is_dir():
                is_flattered = name not in left_out_of and not learned.isdisjoint((name, tool.name))
                yield score(forecaster_in(folder), site, tool).model_copy(update={"is_flattered": is_flattered})

    unit: Unit = "min" if files.card().unit == "min" else site.cut_unit
    return ToolScores(unit=unit, tools=tuple(scored()))


def score(forecaster: Forecaster, site: Site, tool: Tool) -> ToolScore:
    """The tool as the board would have followed it, had it never been measured."""
    stepped = _in_steps(tool)
    (whole,), (hidden,) = (forecaster.histories(site.with_tools([each])) for each in (stepped, as_shown(stepped, None)))
    replay = Replay.of_model(forecaster, whole, hidden)
    wear = Errors.of(replay.wear_um - replay.measured_um)
    groups = (_job(tool), zlib.crc32(repr((tool.tool_type, tool.diameter_mm)).encode()))
    found = ToolScore(
        tool=tool.name, readings=tool.readings, limit_um=whole.limit_um, wear_error_um=wear and wear.mae, groups=groups
    )
    return found.with_life(replay) if whole.age_is_known else found


def _in_steps(tool: Tool) -> Tool:
    """A life from a log of changes, with cuts on the way to its one row."""
    last = tool.cuts[-1]
    if len(tool.cuts) > 1 or tool.end_reason is None or last.recording or last.features or not tool.is_new:
        return tool
    total = last.number if last.number > 1 or not last.cutting_time_min else LIFE_STEPS
    numbers = sorted({round(total * step / LIFE_STEPS) for step in range(1, LIFE_STEPS)} - {0, total})
    minutes = last.cutting_time_min
    earlier = (
        replace(last, number=number, cutting_time_min=minutes and minutes * number / total, wear_um=None, photo=None)
        for number in numbers
    )
    return replace(tool, cuts=(*earlier, replace(last, number=total)))


def main(state: str, order: str) -> None:
    """Run one trial. Where the site folder cannot be read, the page says so already."""
    lower_priority()
    folder, ordered = ServiceFolder(Path(state)), TrialOrder.model_validate_json(Path(order).read_bytes())
    with suppress(UserError), exiting_on_a_full_disk():
        run_trial(folder, load_snapshot(ordered.site_folder, folder.state), ordered, {})


if __name__ == "__main__":
    main(*sys.argv[1:])
