"""Dealing a dataset's tools to made-up sites: evenly, or skewed by a Dirichlet draw over sizes or over conditions."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Annotated, Literal, Self, get_args

import numpy as np
from pydantic import Field, ValidationError

from fedwear_common.data.names import counted, listing, natural_key, shown
from fedwear_common.data.site import Site, Tool
from fedwear_common.errors import Problem, UserError
from fedwear_common.models.inputs import teaching_tools
from fedwear_common.settings import Settings, first_cause

Skew = Literal["even", "sizes", "conditions"]
SPELLINGS = "even:N, sizes:N or conditions:N"
_SETTINGS = {"even": ("seed",), "sizes": ("alpha", "seed"), "conditions": ("by", "alpha", "seed")}

Condition = tuple[tuple[bool, float, str], ...]
"""A tool's usual values, in a form that sorts: whether each is missing, its number, and its text."""


class Deal(Settings):
    """A way to make up `sites` sites. The smaller the Dirichlet concentration `alpha`, the more they differ.

    `by` names the one condition to skew over, in place of all.

    >>> str(Deal.parse("Sizes:5, seed=2"))
    'sizes:5,alpha=0.5,seed=2'
    """

    skew: Skew
    sites: Annotated[int, Field(ge=1)]
    by: Annotated[str, Field(min_length=1)] | None = None
    alpha: Annotated[float, Field(ge=1e-3, le=1e6)] = 0.5
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0

    @classmethod
    def parse(cls, text: str) -> Self | None:
        """The deal that `text` spells. None if it does not begin like one, and so may be the name of a column."""
        skew, _, rest = (part.strip() for part in text.casefold().partition(":"))
        if skew not in get_args(Skew):
            return None
        sites, *settings = (part.strip() for part in rest.split(","))
        values = {name.strip(): value.strip() for name, _, value in (each.partition("=") for each in settings)}
        known = _SETTINGS[skew]
        remedy = f"Write it like {cls(skew=skew, sites=3)}. The settings of {skew} are: {', '.join(known)}."
        if not sites.isdecimal():
            raise _refusal(text, "the number of sites has to follow the colon", remedy)
        if unknown := [name for name in values if name not in known]:
            raise _refusal(text, f"there is no setting {shown(unknown[0])}", remedy)
        if len(values) < len(settings):
            raise _refusal(text, "a setting is given twice", remedy)
        try:
            return cls.model_validate({"skew": skew, "sites": sites} | values)
        except ValidationError as error:
            raise _refusal(text, first_cause(error), remedy) from error

    def __str__(self) -> str:
        """The spelling with every setting, which is the one that results record."""
        values = ((name, getattr(self, name)) for name in _SETTINGS[self.skew])
        return ",".join([f"{self.skew}:{self.sites}", *(f"{n}={value}" for n, value in values if value is not None)])

    def owners(self, dataset: Site) -> dict[str, str]:
        """The site of each training tool, by their names. Every site gets a tool that a model can learn from.

        The tools that teach nothing are dealt in turn, and those of the `validation` and `test` splits are left out.
        """
        training = [tool for tool in dataset.tools if tool.split not in ("validation", "test")]
        training.sort(key=lambda tool: natural_key(tool.name))
        teaching = teaching_tools(dataset.with_tools(training))
        if len(teaching) < self.sites:
            cause = f"{dataset.name} has {counted(len(teaching), 'training tool')} with a reading or a known life"
            raise _refusal(str(self), f"{cause}, and each site needs one", "Ask for fewer sites.")

        random = np.random.RandomState(self.seed)  # unlike a Generator, it draws the same in every release of NumPy
        sizes, classes = self._sizes(len(teaching), random), self._classes(dataset, teaching)
        names = [f"site-{number}" for number in range(1, self.sites + 1)]
        owners: dict[str, str] = {}
        left = np.arange(len(teaching))
        for name, size in zip(names, sizes, strict=True):
            # The largest sums of a log weight and a Gumbel draw are a weighted sample without replacement.
            log_weights = _log_dirichlet(self.alpha, classes.max() + 1, random)[classes[left]]
            taken, left = np.split(left[np.argsort(-log_weights - random.gumbel(size=len(left)))], [size])
            owners |= {teaching[index].name: name for index in taken}
        others = [tool.name for tool in training if tool.name not in owners]
        return owners | dict(zip(others, cycle(names)))

    def _sizes(self, tools: int, random: np.random.RandomState) -> list[int]:
        """Each site gets one tool. The rest are shared equally, or in the proportions of a Dirichlet draw."""
        if self.skew != "sizes":
            return [len(range(site, tools, self.sites)) for site in range(self.sites)]
        shares = np.exp(_log_dirichlet(self.alpha, self.sites, random))
        ends = np.rint(np.cumsum(shares) * (tools - self.sites)).astype(int)
        return (1 + np.diff(ends, prepend=0)).tolist()

    def _classes(self, dataset: Site, tools: Sequence[Tool]) -> np.ndarray:
        """Each tool's class of conditions. Unless the skew is over conditions, all tools are of one class."""
        if self.skew != "conditions":
            return np.zeros(len(tools), int)
        usual = [_usual_values(tool) for tool in tools]
        names = [name.casefold() for name in ("tool_type", *dataset.parameters)]
        conditions = _conditions(usual, [self.by] if self.by else names)
        if len(set(conditions)) > 1:
            return _merged(conditions, self.sites)
        columns = sorted({name for own in usual for name in own})
        varying = [name for name in columns if len({own.get(name) for own in usual}) > 1]
        cause = f"the training tools of {dataset.name} do not differ in {shown(self.by) if self.by else 'conditions'}"
        remedy = f"Add by=NAME with one of {listing(varying)}, or use" if varying else "Use"
        raise _refusal(str(self), cause, f"{remedy} even:{self.sites} or sizes:{self.sites}.")


def _refusal(text: str, cause: str, remedy: str) -> UserError:
    return UserError(Problem(f"--partition {text}", cause, remedy))


def _log_dirichlet(alpha: float, parts: int, random: np.random.RandomState) -> np.ndarray:
    """The logarithms of a symmetric Dirichlet draw, whose own values underflow at a small `alpha`.

    It is a normalised draw of Gamma(alpha), which is distributed as Gamma(alpha + 1) * Uniform ** (1 / alpha).
    """
    log_gammas = np.log(random.gamma(alpha + 1, size=parts)) - random.exponential(size=parts) / alpha
    return log_gammas - np.logaddexp.reduce(log_gammas)


def _usual_values(tool: Tool) -> dict[str, float | str]:
    """The value that each column has most often over the tool's cuts."""
    counts = Counter(pair for cut in tool.cuts for pair in {"machine": cut.machine, **cut.parameters}.items())
    rarest_first = reversed([pair for pair, _ in counts.most_common()])
    values = {"tool_type": tool.tool_type, **dict(rarest_first), **tool.labels}
    return {name.casefold(): value for name, value in values.items() if value is not None}


def _conditions(usual: Sequence[Mapping[str, float | str]], names: Sequence[str]) -> list[Condition]:
    """Categories come before numbers, so that tools of one material are neighbours whatever their feed."""

    def sortable(value: float | str | None) -> tuple[bool, float, str]:
        if isinstance(value, str):
            return False, 0, value
        return value is None, value or 0, ""

    in_order = sorted(names, key=lambda name: not any(isinstance(own.get(name), str) for own in usual))
    return [tuple(sortable(own.get(name)) for name in in_order) for own in usual]


def _merged(conditions: Sequence[Condition], most: int) -> np.ndarray:
    """A class for each condition or, if there are more than `most`, for neighbouring ones with about as many tools.

    Without merging, a laboratory that gives every tool its own condition could not be skewed at all.
    """
    counts = Counter(conditions)
    classes, before = {}, 0
    for number, condition in enumerate(sorted(counts)):
        middle = (before + counts[condition] / 2) / len(conditions)
        classes[condition] = number if len(counts) <= most else math.floor(middle * most)
        before += counts[condition]
    return np.array([classes[condition] for condition in conditions])
