"""Mistakes that show only when a tool's cuts are seen together."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from fedwear_common.data.folder.merging import Merged
from fedwear_common.data.tables.numbers import scaled
from fedwear_common.errors import Problem

_LEAST_WEAR_UM = 3  # no shop's microscope resolves less, and no tool wears as many millimetres


def add_up_times(cuts: Sequence[Merged]) -> Iterator[Problem]:
    """Turn cutting times that are given per cut into totals."""
    name = "cutting_time_min"
    timed = [cut for cut in cuts if name in cut.values and name in cut.entry(name).origin.per_cut]
    if not timed:
        return
    total = 0.0
    for cut in cuts[: cuts.index(timed[-1]) + 1]:
        if name not in cut.values:
            cause = f"cut {cut.values['cut']} has no cutting time, so the later totals are unknown"
            yield Problem(cut.entries[-1].place(name), cause, "Fill it in, or give the total time instead.")
        elif name in cut.entry(name).origin.per_cut:
            cut.values[name] = total = float(f"{total + cut.values[name]:.12g}")
        else:
            total = cut.values[name]


def implausible(cuts: Sequence[Merged]) -> Iterator[Problem]:
    """Of one tool's cuts, in order."""
    yield from _wear_in_mm([cut for cut in cuts if cut.values.get("wear_um")])
    yield from _times_not_total([cut for cut in cuts if "cutting_time_min" in cut.values])
    for cut in cuts:
        if cut.values.get("end_s", float("inf")) <= cut.values.get("start_s", 0):
            yield Problem(cut.place("end_s"), "the cut ends before it starts", "Count both from the file's start.")


def _wear_in_mm(cuts: Sequence[Merged]) -> Iterator[Problem]:
    wear = [cut.values["wear_um"] for cut in cuts]
    if wear and max(wear) < _LEAST_WEAR_UM and any(value % 1 for value in wear):
        cause = f"every reading of tool {cuts[0].values['tool']!r} is under {_LEAST_WEAR_UM} µm, so they look like mm"
        yield Problem(cuts[0].place("wear_um"), cause, "Put the true unit in the heading, like wear [mm].")
        return
    for index, value in enumerate(wear):
        if value < _LEAST_WEAR_UM and (beside := max(wear[max(0, index - 1) : index + 2])) > max(20, 200 * value):
            cause = f"{value:g} µm beside a reading of {beside:g} µm looks like mm"
            yield Problem(cuts[index].place("wear_um"), cause, f"If so, write {scaled(value, 1000):g} or {value:g} mm.")


def _times_not_total(cuts: Sequence[Merged]) -> Iterator[Problem]:
    remedy = "It is the tool's total after each cut. If the column is per cut, set per_cut = true for it in site.toml."
    times = [cut.values["cutting_time_min"] for cut in cuts]
    if len(times) >= 3 and min(times) == max(times) > 0:
        yield Problem(cuts[1].place("cutting_time_min"), f"the cutting time stays at {times[0]:g} min", remedy)
    for cut, (before, after) in zip(cuts[1:], pairwise(times), strict=True):
        if after < before:
            cause = f"the cutting time falls from {before:g} to {after:g} min"
            yield Problem(cut.place("cutting_time_min"), cause, remedy)
            return
