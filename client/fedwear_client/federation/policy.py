"""A site's policy: what may leave it, and in whose company. The site enforces it, whatever the coordinator says."""

import json
import textwrap
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, ValidationError

from fedwear_client.learning.strategy import TRANSFER, LocalStrategy
from fedwear_common.data.site import Site
from fedwear_common.errors import Problem, UserError
from fedwear_common.extras import INSTALL_TORCH, has_torch
from fedwear_common.models.inputs import teaching_tools
from fedwear_common.models.optimisers import check_privacy
from fedwear_common.protocol.roster import MOST_SITES, Roster
from fedwear_common.settings import Identifier, Settings
from fedwear_common.task.known_models import model_names, require_packages
from fedwear_common.task.task import Task


class RefusalError(Exception):
    """A site's refusal of a request.

    `rule` and `reason` go to the coordinator, and so must say nothing of the data. `detail` stays at the site.
    """

    def __init__(self, rule: str, reason: str, detail: str = "") -> None:
        super().__init__(f"{reason} {detail}".rstrip())
        self.rule = rule
        self.reason = reason
        self.detail = detail


PolicyName = Literal["default", "one-owner"]

_ONE_OWNER = {
    "one_owner": True,
    "allow_unmasked": True,
    "min_sites": 1,
    "min_tools": 0,
    "min_sites_per_input": 1,
    "allow_smaller_group": True,
    "renew_after_tools": 0,
}
"""Where the one-owner policy differs from the default one."""

CHECKED_MODELS = ("features",)
"""Those for which the rules of disclosure hold without noise. A network reads raw recordings or photos, which cannot be
blurred, and its many rounds of updates can neither be checked by a site nor be kept from showing single cuts."""

_Sites = Annotated[int, Field(ge=1, le=MOST_SITES)]


class Policy(Settings):
    """The rules in a site's policy.toml. Each `check_` method raises RefusalError, which names the rule."""

    format: Literal[1] = 1
    one_owner: bool = Field(
        default=False,
        description="All sites belong to one company, so this one sends exact values and trusts each request.",
    )
    models: tuple[Identifier, ...] = Field(
        default_factory=lambda: tuple(model_names()), description="The models that this site trains and accepts."
    )
    exempt_models: tuple[Identifier, ...] = Field(
        default=(),
        description="Networks and plug-ins that this site trains without noise, although their sums can show its data.",
    )
    allow_unmasked: bool = Field(
        default=False,
        description="Let the coordinator see this site's own contributions. The median and trimmed mean need that.",
    )
    require_noise: bool = Field(default=False, description="Refuse every task without differential privacy.")
    budget_epsilon: float = Field(
        default=10.0, gt=0, description="What all contributions with noise may cost together, over all runs."
    )
    budget_delta: float = Field(default=1e-5, ge=1e-12, le=1e-2, description="The delta at which that is counted.")
    min_sites: _Sites = Field(
        default=3, description="The fewest sites with data in any sum. Of two, each can work out the other's share."
    )
    min_tools: int = Field(
        default=2,
        ge=0,
        le=10**6,
        description="With fewer measured or worn tools, this site adds nothing, and does not count.",
    )
    min_sites_per_input: _Sites = Field(
        default=3,
        description="A channel, parameter or material stays out of the model if it sets fewer sites than this apart "
        "from the others. The highest number among the participants applies; 1 allows every input.",
    )
    allow_smaller_group: Literal["two-thirds", True, False] = Field(
        default="two-thirds",
        description='Take part while some contributors are away: "two-thirds" if that many of the roster remain, true '
        "with any that the coordinator picks, and false never. `min_sites` holds in each case.",
    )
    renew_after_tools: int = Field(
        default=3, ge=0, description="Contribute the same frozen data until this many new tools have readings."
    )
    learning: LocalStrategy = TRANSFER

    def as_named(self, name: PolicyName) -> "Policy":
        """This policy, with the rules of disclosure of a named one."""
        if name == "one-owner":
            return self.model_copy(update=_ONE_OWNER)
        return self.model_copy(update={rule: Policy.model_fields[rule].default for rule in _ONE_OWNER})

    @property
    def name(self) -> PolicyName:
        """The named policy that this one is, or was made from."""
        return "one-owner" if self.one_owner else "default"

    @property
    def needs_census(self) -> bool:
        """Whether a rule depends on what the other sites hold."""
        return self.min_sites > 1 or self.min_sites_per_input > 1

    @property
    def min_like_sites(self) -> int:
        """The fewest sites that may share an input. A group's part of a sum is a sum too, so `min_sites` holds."""
        return max(self.min_sites, self.min_sites_per_input) if self.min_sites_per_input > 1 else 1

    def protects(self, task: Task) -> bool:
        """Whether the rules of disclosure, and not noise or the owner's trust, are what guards the site in a task."""
        return not (self.one_owner or task.privacy.noise or task.model in self.exempt_models)

    def checks_requests(self, task: Task) -> bool:
        """Whether the site works out each request itself. Unmasked replies are not for the other sites to see."""
        return self.protects(task) and task.privacy.masked

    def check_model(self, model: str) -> None:
        """Refuse a model that the site does not list."""
        if model not in self.models:
            raise RefusalError("models", f"The model {model} is not among the `models` in its policy.toml.")
        try:
            require_packages(model)
        except UserError as error:
            raise RefusalError("install", f"It lacks a package for the {error}") from error

    def check_task(self, task: Task) -> None:
        """Refuse a task for its model, or for a lack of masking or noise."""
        self.check_model(task.model)
        try:
            check_privacy(task)
        except UserError as error:
            raise RefusalError("control-variates", str(error)) from error
        if self.learning.readings in ("uncertainty", "paper") and not has_torch():
            raise RefusalError("install", f"The `learning.rule` in its policy.toml needs torch. {INSTALL_TORCH}")
        if not task.privacy.masked and not self.allow_unmasked:
            reason = "The task asks for unmasked contributions, which need `allow_unmasked = true` in its policy.toml."
            raise RefusalError("allow-unmasked", reason)
        if self.require_noise and task.privacy.noise is None:
            epsilon = min(self.budget_epsilon, 3)
            reason = (
                f"Its policy.toml has `require_noise = true`. The task needs `epsilon = {epsilon:g}` or the like under "
                f"[privacy.noise], and public bounds: `fedwear task SITE --epsilon {epsilon:g} --out task.toml` "
                "writes one, for `fedwear server run --task task.toml`."
            )
            raise RefusalError("require-noise", reason)
        if self.protects(task) and task.model not in CHECKED_MODELS:
            reason = (
                f"Without noise, the sums of {task.model} can show one site's data. Give the task noise, with "
                f'`fedwear task SITE --epsilon 8`, or have its owner set `exempt_models = ["{task.model}"]` in its '
                "policy.toml. Sites of one company enrol with `--policy one-owner`."
            )
            raise RefusalError("exempt-models", reason)

    def check_group(self, participants: tuple[str, ...], roster: Roster) -> None:
        """Refuse a group that leaves out more of the roster than the policy allows."""
        contributors = len(roster.contributors)
        fewest = {"two-thirds": roster.two_thirds, True: 1, False: contributors}[self.allow_smaller_group]
        if len(participants) < fewest:
            enough = '"two-thirds"' if len(participants) >= roster.two_thirds else "true"
            reason = (
                f"Only {len(participants)} of the roster's {contributors} contributors take part, and it asks for "
                f"{fewest}. This group needs `allow_smaller_group = {enough}` in its policy.toml."
            )
            raise RefusalError("allow-smaller-group", reason)

    def check_count(self, sites: int) -> None:
        """Refuse a sum of fewer than `min_sites` sites."""
        if sites < self.min_sites and self.min_sites > 1:
            reason = (
                f"Its policy.toml has `min_sites = {self.min_sites}`, but {sites} would contribute. Receivers and "
                "sites with too few tools do not count."
            )
            raise RefusalError("min-sites", reason)

    def share_of(self, site: Site) -> Site:
        """What the site's contributions are computed from: all of it, or nothing."""
        return site if len(learned_tools(site)) >= self.min_tools else site.with_tools(())

    def to_toml(self) -> str:
        """The file, with each rule explained."""
        lines = ["# What may leave this site. A change applies from the next request on.", *_explained(self)]
        return "\n".join(lines) + "\n"


def policy_named(name: PolicyName, **changes: object) -> Policy:
    """One of the two policies that come with fedwear, with any rules changed.

    >>> policy_named("default").min_sites, policy_named("one-owner").min_sites
    (3, 1)
    """
    return Policy().as_named(name).model_copy(update=changes)


def _explained(settings: Settings, prefix: str = "") -> Iterator[str]:
    """With dotted keys: under a table's heading, a rule added at the end of the file would belong to that table."""
    for name, field in type(settings).model_fields.items():
        value = getattr(settings, name)
        if isinstance(value, Settings):
            yield from _explained(value, f"{name}.")
        else:
            comment = textwrap.wrap(field.description or "", 100, initial_indent="# ", subsequent_indent="# ")
            yield from ["", *comment, f"{prefix}{name} = {json.dumps(value)}"]


def learned_tools(site: Site) -> frozenset[str]:
    """The names of the tools that a model is fitted to. Those that only validate it hide nobody in the sum."""
    return frozenset(tool.name for tool in teaching_tools(site) if tool.split != "validation")


def load_policy(path: Path) -> Policy:
    """Read a policy.toml.

    A missing or faulty file is an error: the defaults could be laxer than what its owner meant.
    """
    try:
        return Policy.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except FileNotFoundError as error:
        raise UserError(Problem(str(path), "missing", "Restore it; an empty file stands for the defaults.")) from error
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UserError(Problem(str(path), f"not TOML in UTF-8 ({error})", "Correct the file.")) from error
    except ValidationError as error:
        remedy = f"The rules are: {', '.join(name for name in Policy.model_fields if name != 'format')}."
        problems = (Problem(f"{path}, {'.'.join(map(str, e['loc']))}", e["msg"], remedy) for e in error.errors())
        raise UserError(*problems) from error
