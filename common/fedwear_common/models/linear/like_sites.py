"""The level of like sites: which sites form a group, and what each of them adds to its sums.

No entry of a sum, and no difference of entries, may rest on fewer sites than the policies ask. Therefore:

- Groups are disjoint, so no two sums differ by a few sites.
- A site adds only tools that have all of its group's inputs. So no tool type or material has a sensor at few sites.
- A cut counts only if enough sites hold its *cell*: its combination of values of the group's categories.

Everything else moves down to the level of the site. So do machines, since no two sites have the same.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from fedwear_common.arrays import Array, latest_where
from fedwear_common.data.site import Tool
from fedwear_common.history.history import History
from fedwear_common.settings import Settings
from fedwear_common.signals.faults import against_usual, is_sound
from fedwear_common.task.task import PHOTOS, CategoryInput, Inputs, Task

MINUTES, READINGS = "age in minutes", "readings"
Equipment = frozenset[str]
"""The keys of channels, numbers and features, and the two above."""
Cell = tuple[int, ...]
"""For each category, the place of a cut's value from 1 up, or 0 if it has none of them."""

MOST_CELLS = 24
"""A site names so many, the most frequent first."""
MOST_GROUPS = 8
MOST_CANDIDATES = 256
SENSOR_WORTH = 4
LEAST_COVERAGE = 2 / 3
"""A category is shared if this share of the sites' cells can then still be."""


@dataclass(frozen=True)
class Profile:
    """What a site says of itself in the census: its equipment, and its cells over `shareable_categories`."""

    equipment: Equipment
    cells: tuple[Cell, ...]

    def keys(self, inputs: Inputs) -> Equipment:
        """Those of all inputs that it names."""
        named = (pair for cell in self.cells for pair in zip(shareable_categories(inputs), cell, strict=True))
        return self.equipment.union(f"{each.name} = {each.values[value - 1]}" for each, value in named if value)


class LikeSites(Settings):
    """A group: the first whose `equipment` a site has is its own. Without `cells` it adds nothing in this run."""

    sites: int
    equipment: tuple[str, ...]
    inputs: Inputs
    cells: tuple[Cell, ...]


class LevelledTask(Task):
    """A task as the census divides it. Each party works it out for itself, so it is never sent.

    `everyone` names those sums of that level to which enough sites can add.
    """

    groups: tuple[LikeSites, ...]
    everyone: tuple[str, ...]

    def unshared(self) -> tuple[str, ...]:
        """The keys of the inputs that no group reads."""
        shared = {key for group in self.groups if group.cells for key in group.inputs.keys()}  # noqa: SIM118
        return tuple(key for key in self.given_inputs.keys() if key not in shared and key != PHOTOS)  # noqa: SIM118

    def reading(self, inputs: Inputs) -> Task:
        """The plain task with these inputs."""
        return Task(**{name: getattr(self, name) for name in Task.model_fields} | {"inputs": inputs})


def equipment_keys(inputs: Inputs) -> tuple[str, ...]:
    """All that a site's equipment can hold under these inputs."""
    return (*inputs.model_copy(update={"categories": (), "photos": False}).keys(), MINUTES, READINGS)


def shareable_categories(inputs: Inputs) -> tuple[CategoryInput, ...]:
    """In the order in which they are tried, the tool type first."""
    shareable = (each for each in inputs.categories if each.name != "machine")
    return tuple(sorted(shareable, key=lambda each: each.name != "tool_type"))


def worth(equipment: Collection[str]) -> int:
    """Squared, so that a group rather leaves one site out than loses an input.

    >>> worth({"number feed", "channel force"})
    36
    """
    return (1 + sum(1 if key.startswith("number ") else SENSOR_WORTH for key in equipment)) ** 2


# At a site


def profile_of(inputs: Inputs, histories: Sequence[History], fresh: Collection[str] | None = None) -> Profile | None:
    """From the tools that it trains on. Only those that were new when monitoring began count, since all members of
    the committee learn from them, and for the cells only the `fresh` ones, which no earlier sum held.
    """
    tools = [each for each in _screened(histories) if each.is_new and each.tool.split != "validation"]
    if not tools:
        return None
    equipments = [_equipment_of(inputs, history) for history in tools]
    equipment = _best_common(Counter(equipments), least=min(len(tools), 2))
    complete = [history for history, own in zip(tools, equipments, strict=True) if own >= equipment]
    measured = [history for history in complete if history.tool.readings]
    if len(measured) >= min(len(tools), 2):  # some sums are over measured tools alone
        equipment, complete = equipment | {READINGS}, measured
    if inputs.age_unit == "min":
        equipment |= {MINUTES}
    counted = (history for history in complete if fresh is None or history.tool.name in fresh)
    categories = shareable_categories(inputs)
    cells = Counter(cell for each in counted for cell in compress(_cells(inputs, categories, each), each.measured))
    return Profile(equipment, tuple(sorted(cell for cell, _ in cells.most_common(MOST_CELLS))))


def group_of(groups: Sequence[LikeSites], profile: Profile | None) -> LikeSites | None:
    """The one that a site with this profile adds to."""
    return next((group for group in groups if profile and profile.equipment.issuperset(group.equipment)), None)


def shared_tools(group: LikeSites, histories: Sequence[History]) -> Iterator[History]:
    """What a member adds, from its histories under the group's inputs. Nothing in them tells of a cell left out."""
    inputs, cells = group.inputs, set(group.cells)
    wanted = set(group.equipment) - {MINUTES, READINGS}
    for history in _screened(histories):
        own_cells = _cells(inputs, inputs.categories, history)
        is_shared = np.array([cell in cells for cell in own_cells])
        if _equipment_of(inputs, history) >= wanted and (is_shared & history.measured).any():
            yield replace(
                history,
                tool=history.tool if READINGS in group.equipment else _as_if_unmeasured(history.tool),
                wear_um=np.where(is_shared, history.wear_um, np.nan),
                numbers=_without_gaps(history.numbers),
                categories=_one_hot(inputs.categories, np.array(own_cells)[_nearest(is_shared)]),
            )


def _screened(histories: Sequence[History]) -> Iterator[History]:
    """Without the channels that lie far from the site's own usual level."""
    if not histories:
        return
    levels = np.ma.masked_invalid(np.concatenate([history.signals[:, :, 0] for history in histories]))
    usual = np.ma.median(levels, axis=0).filled(np.nan) if levels.size else np.empty(0)
    for history in histories:
        faults = against_usual(history.faults, history.signals[:, :, 0], usual)
        yield replace(history, faults=faults, signals=np.where(is_sound(faults)[..., None], history.signals, np.nan))


def _as_if_unmeasured(tool: Tool) -> Tool:
    """Where too few members measure, their readings count like wear that was filled in, and are not told from it."""
    return replace(tool, cuts=tuple(replace(cut, wear_um=None) for cut in tool.cuts))


def _equipment_of(inputs: Inputs, history: History) -> Equipment:
    """Sums treat a number that is not positive apart, so it would part the sites that have it. So would a sensor that
    has not moved by any reading, since it adds nothing to the sums of its growth.
    """
    is_positive = ~(history.numbers <= 0).any(axis=0) & (history.numbers > 0)
    levels = np.where(is_sound(history.faults), history.signals[:, :, 0], np.nan)
    changes = map(history.running.since_first, (levels, history.features))
    channels, features = (np.abs(each)[history.measured] > 0 for each in changes)
    held = (channels, is_positive, features)
    return frozenset(compress(equipment_keys(inputs), np.concatenate([each.any(axis=0) for each in held])))


def _cells(inputs: Inputs, categories: Sequence[CategoryInput], history: History) -> list[Cell]:
    names = np.array([category.name for category in inputs.categories for _ in category.values], str)
    one_hots = (np.nan_to_num(history.categories[:, names == each.name]) for each in categories)
    places = [one_hot @ np.arange(1, one_hot.shape[1] + 1) for one_hot in one_hots]
    return list(map(tuple, np.array(places, int).reshape(len(categories), len(history)).T.tolist()))


def _one_hot(categories: Sequence[CategoryInput], cells: Array) -> Array:
    tables = (np.vstack([np.full(len(each.values), np.nan), np.eye(len(each.values))]) for each in categories)
    return np.hstack([np.empty((len(cells), 0)), *(table[cells[:, place]] for place, table in enumerate(tables))])


def _nearest(marked: Array) -> Array:
    """For each row the latest marked one, and before that the first."""
    return np.maximum(latest_where(marked), marked.argmax())


def _without_gaps(numbers: Array) -> Array:
    filled = [column[_nearest(~np.isnan(column))] for column in numbers.T]
    return np.reshape(filled, numbers.shape[::-1]).T


# From the census


def groups_of(inputs: Inputs, profiles: Counter[Profile], least: int) -> tuple[LikeSites, ...]:
    """Greedily: each takes all remaining sites that have the equipment whose sites times `worth` are the most."""
    groups: list[LikeSites] = []
    while profiles.total() >= least and len(groups) < MOST_GROUPS:
        equipment = _best_common(Counter(profile.equipment for profile in profiles.elements()), least)
        members = Counter({profile: sites for profile, sites in profiles.items() if profile.equipment >= equipment})
        groups.append(_group(inputs, equipment, list(members.elements()), least))
        profiles = profiles - members
    return tuple(groups)


def _best_common(holders: Counter[Equipment], least: int) -> Equipment:
    """Among the intersections of these sets, the best one that at least so many holders have."""
    ordered = sorted(holders, key=lambda each: (-holders[each], sorted(each)))
    candidates = {frozenset.intersection(*ordered)}
    for equipment in ordered:
        if len(candidates) < MOST_CANDIDATES:
            candidates |= {equipment, *(equipment & each for each in candidates)}

    def merit(candidate: Equipment) -> tuple[int, list[str]]:
        count = sum(number for equipment, number in holders.items() if equipment >= candidate)
        return count * worth(candidate) * (count >= least), sorted(candidate)

    return max(candidates, key=merit)


def _group(inputs: Inputs, equipment: Equipment, members: Sequence[Profile], least: int) -> LikeSites:
    categories = shareable_categories(inputs)

    def holders(places: Sequence[int]) -> Counter[Cell]:
        return Counter(cell for member in members for cell in {tuple(c[p] for p in places) for c in member.cells})

    shared: list[int] = []
    for place in range(len(categories)):
        counts = holders([*shared, place])
        enough = {cell: sites for cell, sites in counts.items() if sites >= least}
        if any(cell[-1] for cell in enough) and sum(enough.values()) >= LEAST_COVERAGE * counts.total():
            shared.append(place)

    named = [
        {
            categories[place].name: categories[place].values[value - 1]
            for place, value in zip(shared, cell, strict=True)
            if value
        }
        for cell, sites in holders(shared).items()
        if sites >= least
    ]
    kept = inputs.keeping(equipment.union(f"{name} = {value}" for cell in named for name, value in cell.items()))
    cells = (tuple((None, *each.values).index(cell.get(each.name)) for each in kept.categories) for cell in named)
    return LikeSites(
        sites=len(members),
        equipment=tuple(sorted(equipment)),
        inputs=kept.model_copy(update={"age_unit": "min" if MINUTES in equipment else "cuts"}),
        cells=tuple(sorted(cells)),
    )
