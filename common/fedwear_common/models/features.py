"""`features`, the default model: a committee of linear models, trained in four exchanges.

1. `survey`: what is usual, for scaling, and the sums that give the pace of wear under each condition.
2. `fit`: each member's Gram matrix.
3. `validate`: sites take each of their tools out of the summed matrices, and score every prior on it.
4. `calibrate`: they do so again with the weighted committee, and score the tracker's settings.

Among sites with one owner, the result equals pooled training, up to `MOST_LEFT_OUT` tools of a type. A *guarded*
committee is one among sites that must not read each other: its survey has no histograms, and each site integrates its
own effects out of what it sends.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fedwear_common.arrays import Array, Arrays, Shapes, add_up, soft_weights, under
from fedwear_common.data.folds import sample_of
from fedwear_common.history.history import History, root_of, wear_of
from fedwear_common.models.linear import moments
from fedwear_common.models.linear.basis import GUARDED, Basis, Designs, basis_widths, members_for
from fedwear_common.models.linear.effects import EffectVariances, machine_of, setup_of
from fedwear_common.models.linear.pace import Pace, pace_shape
from fedwear_common.models.linear.regression import reading_weight
from fedwear_common.models.linear.site_fit import PACE_GRAM, SiteFit, evident_variances, secret_weight, site_pace_gram
from fedwear_common.models.model import Model, safetensors_of
from fedwear_common.models.survey import AMOUNTS, Survey, survey, survey_shapes
from fedwear_common.models.tracking import calibration
from fedwear_common.models.tracking.calibration import Calibration, held_out_mae_um, scatter_of, score_settings
from fedwear_common.models.tracking.tracker import Curve
from fedwear_common.models.trainer import Predictor, Request, State
from fedwear_common.task.task import Inputs, Task

ADAPTED_SCATTER = "adapted scatter"
"""That of held-out tools around the model once their sites had added their own effects."""
PRIOR_SHARPNESS = 1.5
MEMBER_SHARPNESS = 2.0
"""Both times the root of the number of held-out tools: the more evidence, the more it decides."""
MOST_LEFT_OUT = 100
"""Of a site's tools of one type, unless it is guarded. More would hardly move the weights. All tools are fitted."""
_SCALING = ("survey/", "pace", "span")
_SUMS = (*_SCALING, "gram/", "oldest paced")
_STORED = ("survey/", "pace/", "span", "oldest paced", GUARDED, ADAPTED_SCATTER, "members", "tracker/")


class FeaturesTrainer:
    """The coordinator's side of one committee."""

    def __init__(self, task: Task, *, guarded: bool = False) -> None:
        self.task, self.inputs, self.guarded = task, task.given_inputs, guarded
        self.members = members_for(self.inputs)

    def shapes(self, step: str) -> Shapes:
        """The arrays of a contribution to `step`."""
        widths = basis_widths(self.inputs)
        grams = {member.key: (len(member.groups(widths)) + 1,) * 2 for member in self.members}
        usual = moments.moment_shapes(self.inputs) if self.guarded else survey_shapes(self.inputs)
        misses = calibration.SHAPES["misses"]
        if self.guarded:
            misses = (*misses[:-1], moments.MISS_MOMENTS)
        by_step: dict[str, Shapes] = {
            "survey": {**usual, PACE_GRAM: pace_shape(self.inputs)},
            "fit": {**grams, "paced ages": (moments.MOMENTS if self.guarded else len(AMOUNTS),)},
            # For each prior: the error, the yardstick's on the same cuts, the tools, and their squared errors
            # without and with the site's effects.
            "validate": {f"errors/{member.name}": (5, len(member.candidates)) for member in self.members},
            "calibrate": {**calibration.SHAPES, "misses": misses},
        }
        return by_step[step]

    def advance(self, state: State, total: Arrays) -> State:
        """The state after an exchange."""
        match state.request:
            case Request("survey"):
                return State(Request("fit", arrays=self._scaling(total)))
            case Request("fit", arrays=known):
                grams = {member.key: total[member.key] for member in self.members}
                oldest = np.nan_to_num([self._oldest(total["paced ages"])], nan=1.0)
                return State(Request("validate", arrays={**known, **grams, "oldest paced": oldest}))
            case Request("validate", arrays=known):
                return State(Request("calibrate", arrays={**known, **self._weigh(Survey.from_arrays(known), total)}))
            case Request("calibrate", arrays=known):
                if self.guarded:
                    total = {**total, "misses": moments.miss_counts(total["misses"])}
                calibrated = Calibration.of(float(known["scatter"][0]), total)
                return State(None, {**known, **calibrated.to_arrays(), "held out": total["held out"]})
        raise ValueError("training is over")

    def finish(self, state: State) -> Model:
        """The model holds coefficients, and none of the Gram matrices that gave them."""
        basis, known = Basis.of(self.inputs, state.kept), state.kept
        card = basis.survey.card(self.task, held_out_mae_um=held_out_mae_um(known))
        return Model(card, {**Model.of(card, known, _STORED).arrays, **stored(basis, coefficients_of(basis, known))})

    def learner(self, histories: Sequence[History]) -> "FeaturesLearner":
        """A site's side."""
        return FeaturesLearner(self, histories)

    def _oldest(self, paced_ages: Array) -> Array:
        if self.guarded:
            return moments.scale_of(paced_ages, moments.AMOUNTS_REACH, by_root=True).high
        return AMOUNTS.quantile(paced_ages, 1)

    def _scaling(self, total: Arrays) -> dict[str, Array]:
        surveyed = moments.survey_of_moments(self.inputs, total) if self.guarded else Survey.of(self.inputs, total)
        return {
            **surveyed.to_arrays(),
            **Pace.of(self.inputs, surveyed, total[PACE_GRAM]).to_arrays(),
            **({GUARDED: np.ones(1)} if self.guarded else {}),
            PACE_GRAM: total[PACE_GRAM],
            "span": np.fmax([surveyed.age.high / surveyed.typical_age], 1.0),
        }

    def _weigh(self, surveyed: Survey, total: Arrays) -> dict[str, Array]:
        priors, sums = {}, []
        for member in self.members:
            scores = total[f"errors/{member.name}"]
            errors, _, tools, *_ = scores
            priors[f"priors/{member.name}"] = soft_weights(errors, PRIOR_SHARPNESS * np.sqrt(tools[0]))
            sums.append(scores @ priors[f"priors/{member.name}"])
        error, yardstick, tools, *squared_errors = np.transpose(sums)
        # The extra µm makes a member that no held-out tool could judge as good as the yardstick.
        members = soft_weights((error + 1) / (yardstick + 1), MEMBER_SHARPNESS * np.sqrt(tools[0]))
        scatter, adapted = (
            scatter_of(surveyed, tools=members @ tools, squared_error=members @ s) for s in squared_errors
        )
        return {**priors, "members": members, "scatter": np.array([scatter]), ADAPTED_SCATTER: np.array([adapted])}


def committee_predictor(inputs: Inputs, arrays: Arrays) -> Predictor:
    """One committee's curves. A site that has adapted it stores a pace and coefficients for each of its setups."""
    basis = Basis.of(inputs, arrays)
    usual = coefficients_of(basis, arrays)

    def curve(history: History) -> Curve:
        tool = history.running.first(history.tool)  # its setup is that of its first cut
        own = under(f"{setup_of(inputs, tool)}/", arrays) or under(f"{machine_of(tool)}/", arrays)
        own_basis = replace(basis, pace=Pace.from_arrays(own)) if "pace/shift" in own else basis
        return Designs.of(own_basis, history).curve(coefficients_of(basis, own) if own else usual, arrays["members"])

    return curve


def coefficients_of(basis: Basis, arrays: Arrays) -> list[Array]:
    """Each member's. During training, and in a model of format 1 or 2, they follow from the Gram matrices."""
    if basis.members[0].coefficients_key in arrays:
        return [arrays[member.coefficients_key] for member in basis.members]
    return averaged(basis, arrays, [member.solve(arrays[member.key], basis.widths) for member in basis.members])


def stored(basis: Basis, coefficients: Sequence[Array]) -> dict[str, Array]:
    """A fit as a model holds it: its pace and each member's coefficients."""
    by_key = {member.coefficients_key: each for member, each in zip(basis.members, coefficients, strict=True)}
    return by_key | (basis.pace.to_arrays() if basis.pace else {})


def fit_to(basis: Basis, sums: Arrays) -> tuple[Basis, list[Array]]:
    """The basis with the pace that these sums give, and each member's (candidates, columns) of coefficients."""
    assert basis.pace is not None
    pace = replace(Pace.of(basis.inputs, basis.survey, sums[PACE_GRAM]), shift=basis.pace.shift)
    return replace(basis, pace=pace), [member.solve(sums[member.key], basis.widths) for member in basis.members]


def averaged(basis: Basis, known: Arrays, by_candidate: Sequence[Array]) -> list[Array]:
    """Each member's coefficients or fitted values, averaged over its priors by their weights."""
    return [known[f"priors/{member.name}"] @ each for member, each in zip(basis.members, by_candidate, strict=True)]


class OutOfFold(NamedTuple):
    """A screened history, and what the fit that left it out makes of it. Each list has (candidates, ...) per member."""

    history: History
    fitted: list[Array]  # as a site would get it that has no tools yet
    fitted_here: list[Array]  # with the site's own effects


class FeaturesLearner:
    """A site's side of one committee.

    `kept` never leaves the site. It holds the sums of the other sites, to which the site can add its exact data.
    """

    def __init__(self, trainer: FeaturesTrainer, histories: Sequence[History]) -> None:
        self.trainer, self.histories = trainer, histories
        self.kept: Arrays = {}
        self._latest: tuple[bytes, Arrays, list[OutOfFold]] = (b"", {}, [])
        self._latest_fit: tuple[bytes, SiteFit] | None = None

    def contribute(self, request: Request) -> Arrays:
        """The site's share of the sum."""
        shapes, known = self.trainer.shapes(request.step), request.arrays
        match request.step:
            case "survey":
                return add_up(shapes, [self._survey()])
            case "fit":
                return self._grams(self._fit(known))
            case "validate":
                typical_root, (_, tools) = Survey.from_arrays(known).typical_root, self._out_of_fold(known)
                return add_up(shapes, (self._errors(tool, typical_root) for tool in tools))
        return add_up(shapes, (scores for _, scores in self.scores(known)))

    def scores(self, known: Arrays) -> Iterator[tuple[History, Arrays]]:
        """Each measured tool's share of the last exchange. Notes what the site keeps."""
        basis, (others, tools) = Basis.of(self.trainer.inputs, known), self._out_of_fold(known)
        fitted_here = [history for history in self.histories if history.tool.split != "validation"]
        counts = np.array([len(fitted_here), sum(history.tool.readings for history in fitted_here)], float)
        needed = {name: each for name, each in known.items() if name.startswith(("priors/", "pace/regression"))}
        self.kept = {**others, **needed, "counts": counts}
        for history, fitted, _ in tools:
            if history.tool.readings and not np.isnan(fitted[0]).any():  # else it is the only tool
                curve = basis.curve(averaged(basis, known, fitted), known["members"]).at(history.measured)
                scores = dict(score_settings(basis.survey, history, curve, float(known["scatter"][0])))
                if scores and self.trainer.guarded:
                    scores["misses"] = moments.miss_moments(scores["misses"])
                yield history, scores

    def _survey(self) -> Arrays:
        inputs, fitted = self.trainer.inputs, [each for each in self.histories if each.tool.split != "validation"]
        usual = moments.site_moments(fitted, self._site_weight) if self.trainer.guarded else survey(inputs, fitted)
        return {**usual, PACE_GRAM: self._pace_gram}

    @property
    def _site_weight(self) -> float:
        """Moments over few settings can be solved for each setting's weight, which must not be a count of readings."""
        return secret_weight(self.histories[0], "survey") if self.trainer.guarded and self.histories else 1.0

    @cached_property
    def _pace_gram(self) -> Array:
        return self._site_weight * site_pace_gram(self.trainer.inputs, self.histories, self._variances(None)).shared

    def _variances(self, pace: Pace | None) -> EffectVariances:
        inputs = self.trainer.inputs
        return evident_variances(inputs, self.histories, pace) if self.trainer.guarded else EffectVariances()

    def _fit(self, known: Arrays) -> SiteFit:
        """The same for all exchanges after the survey. The paced age is not damped in the Gram matrices."""
        key = _digest(known, _SCALING)
        if self._latest_fit is None or self._latest_fit[0] != key:
            basis = replace(Basis.of(self.trainer.inputs, known), oldest_paced=np.inf)
            fit = SiteFit(basis, self.histories, self._variances(basis.pace), is_guarded=self.trainer.guarded)
            self._latest_fit = key, fit
        return self._latest_fit[1]

    def _grams(self, fit: SiteFit) -> Arrays:
        ages = fit.paced_ages()
        counted = moments.moments(ages, self._site_weight * len(ages)) if self.trainer.guarded else AMOUNTS.count(ages)
        return {member.key: fit.sums.shared[member.key] for member in fit.basis.members} | {"paced ages": counted}

    def _out_of_fold(self, known: Arrays) -> tuple[Arrays, list[OutOfFold]]:
        """The other sites' sums, and each tool under the fit without it. The last two exchanges ask for the same."""
        key = _digest(known, _SUMS)
        if self._latest[0] != key:
            fit, basis = self._fit(known), Basis.of(self.trainer.inputs, known)
            sent = fit.sums.shared | {PACE_GRAM: self._pace_gram}
            others = {name: known[name] - own for name, own in sent.items()}
            self._latest = key, others, [_without_itself(basis, fit, place, others) for place in self._left_out()]
            self._latest_fit = None  # it holds the columns of every cut, and no later exchange needs it
        return self._latest[1:]

    def _left_out(self) -> list[int]:
        """The places of the tools that are scored. Each type's committee must get the same ones as the common one."""
        by_type: dict[str, list[str]] = defaultdict(list)
        for tool in (history.tool for history in self.histories):
            by_type[(tool.tool_type or "").casefold()].append(tool.name)
        most = len(self.histories) if self.trainer.guarded else MOST_LEFT_OUT
        drawn = {name for names in by_type.values() for name in sample_of(names, most)}
        tools = enumerate(history.tool for history in self.histories)
        return [place for place, tool in tools if tool.name in drawn or tool.split == "validation"]

    def _errors(self, tool: OutOfFold, typical_root: float) -> Arrays:
        """The members are weighed as the site will use them, with its own effects."""
        history, wear_um, members = tool.history, tool.history.wear_um, self.trainer.members
        yardstick = np.abs(wear_of(members[0].roots(tool.fitted_here[0][0], typical_root)) - wear_um)
        errors = {}
        for member, fitted, fitted_here in zip(members, tool.fitted, tool.fitted_here, strict=True):
            cuts = ~np.isnan(fitted[0] + wear_um)
            if cuts.any():
                weight = reading_weight(cuts.sum())
                roots, roots_here = (member.roots(each, typical_root)[:, cuts] for each in (fitted, fitted_here))
                error = np.abs(wear_of(roots_here) - wear_um[cuts]).sum(axis=1)
                squared = (((each - root_of(wear_um[cuts])) ** 2).mean(axis=1) for each in (roots, roots_here))
                parts = np.array(np.broadcast_arrays(weight * error, weight * yardstick[cuts].sum(), 1.0, *squared))
                errors[f"errors/{member.name}"] = parts * (
                    secret_weight(history, member.name) if self.trainer.guarded else 1
                )
        return errors


def _digest(known: Arrays, prefixes: tuple[str, ...]) -> bytes:
    chosen = {name: values for name, values in known.items() if name.startswith(prefixes)}
    return hashlib.sha256(safetensors_of(chosen)).digest()


def _without_itself(basis: Basis, fit: SiteFit, place: int, others: Arrays) -> OutOfFold:
    """The tool is taken out of the Gram matrices, and out of the sums that gave the pace."""
    tool, setup, rest = fit.designs[place], fit.setups[place], fit.without(place)
    basis, coefficients = fit_to(basis, rest.added_to(others))
    fitted = fitted_here = tool.under(basis).fitted(coefficients)
    if any(fit.variances):
        fitted_here = tool.under(rest.paced(basis, setup)).fitted(rest.corrected(coefficients, setup))
    return OutOfFold(tool.history, fitted, fitted_here)
