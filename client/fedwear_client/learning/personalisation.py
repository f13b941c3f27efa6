"""Three models for a site, tried on its own held-out tools: the shared one, that one personalised, and its own."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Literal

import numpy as np
from scipy.special import stdtrit

from fedwear_client.learning.adaptation import Adaptation, HeldOutCurve, HeldOutCurves, mae_um
from fedwear_client.learning.strategy import TRANSFER, LocalStrategy, Pool
from fedwear_common.data.folds import folds_by_tool
from fedwear_common.data.names import counted
from fedwear_common.data.site import Site
from fedwear_common.errors import Problem, UserError
from fedwear_common.extras import require_torch
from fedwear_common.models.alone import train_alone
from fedwear_common.models.catalogue import trainer_for
from fedwear_common.models.estimate import FEWEST_TOOLS, Estimator
from fedwear_common.models.inputs import check_fit
from fedwear_common.models.model import Model
from fedwear_common.progress import Progress, silent

Kind = Literal["shared", "personalised", "own"]
CLOSED_FORM = "features"
FOLDS = 4
CONFIDENCE = 0.95
"""The lowest error on a handful of tools is mostly luck, and following it made estimates worse."""


@dataclass(frozen=True)
class Choice:
    """The model for a site to use. `errors_um` are mean errors on that many held-out `tools`, without readings."""

    model: Model
    chosen: Kind
    errors_um: Mapping[Kind, float] = field(default_factory=dict)
    tools: int = 0
    reason: str = ""


def personalise(
    shared: Model,
    site: Site,
    strategy: LocalStrategy = TRANSFER,
    *,
    contributed: Site | None = None,
    use: Kind | None = None,
    train_own: Callable[[Site], Model] | None = None,
    progress: Progress = silent,
) -> Choice:
    """The personalised model, unless another is clearly better here, or `use` names one. All readings are used.

    `contributed` is what the site gave to the shared model, if that is known. `train_own` replaces the training of its
    own models, for a caller that has them already.
    """
    if not Pool(site):
        return Choice(shared, "shared", reason="Using the shared model: the site has no reading to adapt it with.")
    adaptation = adapt(shared, site, freeze=strategy.freeze, contributed=contributed, progress=progress)
    own_task = shared.task.for_one_site().model_copy(update={"inputs": None})
    own = _OwnModel(site, train_own or partial(train_alone, own_task, progress=progress), shared.task.model)
    found: dict[Kind, HeldOutCurves] = {"shared": adaptation.before, "personalised": adaptation.after}
    if own_trials := own.trials(adaptation.after):
        found["own"] = own_trials

    errors_um = {kind: mae_um(trials) for kind, trials in found.items() if trials}
    winners = [kind for kind, trials in found.items() if _is_clearly_better(trials, adaptation.after)]
    chosen = use or min(winners, key=errors_um.__getitem__, default="personalised")
    model = own.whole if chosen == "own" else {"shared": shared, "personalised": adaptation.model}[chosen]
    tools = len(adaptation.after)
    return Choice(model, chosen, errors_um, tools, _reason(chosen, errors_um, tools, asked=use is not None))


def adapt(
    shared: Model, site: Site, *, freeze: bool = False, contributed: Site | None = None, progress: Progress = silent
) -> Adaptation:
    """The personalised model of a site that has readings."""
    check_fit(shared.task, site)
    if shared.task.model == CLOSED_FORM:
        from fedwear_client.learning.linear_transfer import adapt_linear

        return adapt_linear(shared, site, contributed, progress)

    require_torch(f"model {shared.task.model}")
    from fedwear_client.learning.network_transfer import adapt_network
    from fedwear_common.models.networks.network_trainer import NetworkTrainer

    if not isinstance(trainer := trainer_for(shared.task), NetworkTrainer):
        cause = f"{shared.task.model} is neither {CLOSED_FORM} nor a network, so it cannot be adapted"
        raise UserError(Problem(f"task {shared.task.name}", cause, "Use it as it is, or train it anew."))
    return adapt_network(shared, trainer.architecture, site, freeze=freeze, progress=progress)


class _OwnModel:
    """The same kind of model from the site's data alone, with the site's own inputs."""

    def __init__(self, site: Site, train: Callable[[Site], Model], model: str) -> None:
        self.site, self.train, self.model = site, train, model

    @cached_property
    def whole(self) -> Model:
        return self.train(self.site)

    def trials(self, held: HeldOutCurves) -> HeldOutCurves:
        """On the same tools, or on none where the site's data cannot make such a model without them."""
        trials: dict[str, HeldOutCurve] = {}
        for fold in folds_by_tool(self.site, [each.history.tool for each in held.values()], FOLDS):
            try:  # a network holds these tools out by itself
                estimator = Estimator(self.train(fold.training) if self.model == CLOSED_FORM else self.whole)
                tools = estimator.histories(self.site.with_tools(fold.tested))
            except UserError:
                return {}
            trials |= {history.tool.name: HeldOutCurve(history, estimator.predict(history).full) for history in tools}
        return trials


def _is_clearly_better(rival: HeldOutCurves, usual: HeldOutCurves) -> bool:
    """By a one-sided t-test over the tools, since one tool's cuts err together."""
    if len(rival) < FEWEST_TOOLS:
        return False
    gains_um = np.array([usual[name].error_um - trial.error_um for name, trial in rival.items()])
    margin_um = stdtrit(len(rival) - 1, CONFIDENCE) * gains_um.std(ddof=1) / np.sqrt(len(rival))
    return bool(gains_um.mean() > margin_um and mae_um(rival) < 0.95 * mae_um(usual))


def _reason(chosen: Kind, errors_um: Mapping[Kind, float], tools: int, *, asked: bool) -> str:
    using = f"Using the {chosen} model"
    if chosen not in errors_um:
        return f"{using}. The site has too few measured tools to hold any out and compare models."
    figures = ", ".join(f"{kind} {error_um:.1f} µm" for kind, error_um in errors_um.items())
    compared = f"Mean error on {counted(tools, 'held-out tool')} of this site: {figures}."
    rival = min((kind for kind in errors_um if kind != chosen), key=errors_um.__getitem__)
    lead_um = errors_um[rival] - errors_um[chosen]
    if abs(lead_um) < 0.05:
        return f"{compared} {using}, which did as well as the {rival} one."
    if lead_um < 0:
        why = ", as asked" if asked else ": on these tools, that lead may be chance"
        return f"{compared} The {rival} model did {-lead_um:.1f} µm better. {using}{why}."
    harmed = " Starting from the other model does harm here." if chosen == "own" else ""
    return f"{compared} {using}, {lead_um:.1f} µm better than the {rival} one.{harmed}"
