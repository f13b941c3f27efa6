"""`features`, the default model: a committee of linear models that equals pooled training after four exchanges.

1. `survey`: histograms, for scaling, and the sums that give the pace of wear under each condition.
2. `fit`: each member's Gram matrix.
3. `validate`: sites take each of their tools out of the summed matrices, and score every prior on it.
4. `calibrate`: they do so again with the weighted committee, and score the tracker's settings.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fedwear_common.arrays import Array, Arrays, Shapes, add_up, soft_weights
from fedwear_common.data.site import Site
from fedwear_common.history.history import History, root_of, training_histories, wear_of
from fedwear_common.models.linear.basis import Basis, Designs, basis_widths, members_for
from fedwear_common.models.linear.pace import Pace, pace_gram, pace_shape
from fedwear_common.models.linear.regression import reading_weight
from fedwear_common.models.model import Model, safetensors_of
from fedwear_common.models.survey import AMOUNTS, Survey, survey, survey_shapes
from fedwear_common.models.tracking import calibration
from fedwear_common.models.tracking.calibration import Calibration, held_out_mae_um, scatter_of, score_settings
from fedwear_common.models.tracking.tracker import Curve
from fedwear_common.models.trainer import Learner, Predictor, Request, State, Unit
from fedwear_common.progress import Progress, silent
from fedwear_common.task.task import Task

COEFFICIENTS = "coefficients/"
"""Stored only by a site that has adapted the model. Elsewhere they follow from the Gram matrices."""
MACHINE = "machine "
PRIOR_SHARPNESS = 1.5
MEMBER_SHARPNESS = 3.0
"""Both times the root of the number of held-out tools: the more evidence, the more it decides."""
_SUMS = ("survey/", "gram/", "pace", "span", "oldest paced")
_STORED = ("survey/", "gram/", "pace/", "span", "oldest paced", "priors/", "members", "tracker/")


class FeaturesTrainer:
    """The `Trainer` of the default model."""

    most_exchanges = 4
    protected_unit: Unit = "tool"

    def __init__(self, task: Task) -> None:
        self.task, self.inputs = task, task.given_inputs
        self.members = members_for(self.inputs)

    def shapes(self, step: str) -> Shapes:
        widths = basis_widths(self.inputs)
        grams = {member.key: (len(member.groups(widths)) + 1,) * 2 for member in self.members}
        by_step: dict[str, Shapes] = {
            "survey": {**survey_shapes(self.inputs), "pace gram": pace_shape(self.inputs)},
            "fit": {**grams, "paced ages": (len(AMOUNTS),)},
            # For each prior: the error, the yardstick's on the same cuts, the tools, and their squared errors.
            "validate": {f"errors/{member.name}": (4, len(member.candidates)) for member in self.members},
            "calibrate": calibration.SHAPES,
        }
        return by_step[step]

    def release(self, step: str) -> None:
        return None

    def start(self) -> State:
        return State(Request("survey"))

    def advance(self, state: State, total: Arrays) -> State:
        match state.request:
            case Request("survey"):
                return State(Request("fit", arrays=self._scaling(total)))
            case Request("fit", arrays=known):
                oldest = np.nan_to_num(AMOUNTS.quantile(total["paced ages"], 1), nan=1.0)
                grams = {member.key: total[member.key] for member in self.members}
                return State(Request("validate", arrays={**known, **grams, "oldest paced": np.array([oldest])}))
            case Request("validate", arrays=known):
                return State(Request("calibrate", arrays={**known, **self._weigh(Survey.from_arrays(known), total)}))
            case Request("calibrate", arrays=known):
                calibrated = Calibration.of(float(known["scatter"][0]), total)
                return State(None, {**known, **calibrated.to_arrays(), "held out": total["held out"]})
        raise ValueError("training is over")

    def finish(self, state: State) -> Model:
        card = Survey.from_arrays(state.kept).card(self.task, held_out_mae_um=held_out_mae_um(state.kept))
        return Model.of(card, state.kept, _STORED)

    def learner(self, site: Site, *, alone: bool = False, progress: Progress = silent) -> Learner:
        return FeaturesLearner(self, training_histories(self.task, site, progress))

    def predictor(self, model: Model) -> Predictor:
        basis = Basis.of(self.inputs, model.arrays)
        usual = _stored(basis, model.arrays, COEFFICIENTS) or averaged(
            basis, model.arrays, candidates(basis, model.arrays)
        )

        def curve(history: History) -> Curve:
            own = _stored(basis, model.arrays, machine_prefix(history))
            return Designs.of(basis, history).curve(own or usual, model.arrays["members"])

        return curve

    def _scaling(self, total: Arrays) -> dict[str, Array]:
        surveyed = Survey.of(self.inputs, total)
        pace = Pace.of(self.inputs, surveyed, total["pace gram"])
        return surveyed.to_arrays() | {
            "pace gram": total["pace gram"],
            "pace/exponents": pace.exponents,
            "pace/shift": np.array([pace.shift]),
            "span": np.fmax([surveyed.age.high / surveyed.typical_age], 1.0),
        }

    def _weigh(self, surveyed: Survey, total: Arrays) -> dict[str, Array]:
        priors, sums = {}, []
        for member in self.members:
            scores = total[f"errors/{member.name}"]
            errors, _, tools, _ = scores
            priors[f"priors/{member.name}"] = soft_weights(errors, PRIOR_SHARPNESS * np.sqrt(tools[0]))
            sums.append(scores @ priors[f"priors/{member.name}"])
        error, yardstick, tools, squared_error = np.transpose(sums)
        # The extra µm makes a member that no held-out tool could judge as good as the yardstick.
        members = soft_weights((error + 1) / (yardstick + 1), MEMBER_SHARPNESS * np.sqrt(tools[0]))
        scatter = scatter_of(surveyed, tools=members @ tools, squared_error=members @ squared_error)
        return {**priors, "members": members, "scatter": np.array([scatter])}


def machine_prefix(history: History) -> str:
    """Under it, a site that has adapted the model stores the coefficients for the machine that this tool began on."""
    return f"{MACHINE}{history.tool.cuts[0].machine}/{COEFFICIENTS}"


def _stored(basis: Basis, arrays: Arrays, prefix: str) -> list[Array]:
    return [arrays[prefix + member.name] for member in basis.members if prefix + member.name in arrays]


def candidates(basis: Basis, known: Arrays, without: Arrays | None = None) -> list[Array]:
    """Each member's coefficients under each of its priors, leaving out the Gram matrices `without`."""
    return [each.solve(known[each.key] - (without or {}).get(each.key, 0), basis.widths) for each in basis.members]


def averaged(basis: Basis, known: Arrays, by_candidate: list[Array]) -> list[Array]:
    """Each member's coefficients or fitted values, averaged over its priors by their weights."""
    return [known[f"priors/{member.name}"] @ each for member, each in zip(basis.members, by_candidate, strict=True)]


class OutOfFold(NamedTuple):
    """A screened history, and each member's (candidates, cuts) from a fit that left the tool out."""

    history: History
    fitted: list[Array]


@dataclass
class FeaturesLearner:
    """The `Learner` of the default model: each answer is a sum over the site's tools."""

    trainer: FeaturesTrainer
    histories: Sequence[History]
    _latest: tuple[bytes, list[OutOfFold]] = (b"", [])

    def contribute(self, request: Request) -> Arrays:
        inputs, known = self.trainer.inputs, request.arrays
        fitted = [history for history in self.histories if history.tool.split != "validation"]
        if request.step == "survey":
            shares = [survey(inputs, fitted), *({"pace gram": pace_gram(inputs, each)} for each in fitted)]
            return add_up(self.trainer.shapes("survey"), shares)
        basis = Basis.of(inputs, known)
        if request.step == "fit":
            return add_up(self.trainer.shapes("fit"), (_sums(Designs.of(basis, history)) for history in fitted))
        score, tools = _errors if request.step == "validate" else _scores, self._out_of_fold(basis, known)
        return add_up(self.trainer.shapes(request.step), (score(basis, tool, known) for tool in tools))

    def _out_of_fold(self, basis: Basis, known: Arrays) -> list[OutOfFold]:
        """The last two exchanges ask for the same fits, so they are kept for as long as the sums stay the same."""
        sums = {name: values for name, values in known.items() if name.startswith(_SUMS)}
        key = hashlib.sha256(safetensors_of(sums)).digest()
        if self._latest[0] != key:
            self._latest = key, [_without_itself(Designs.of(basis, history), known) for history in self.histories]
        return self._latest[1]


def _without_itself(tool: Designs, known: Arrays) -> OutOfFold:
    """The tool is taken out of the Gram matrices, and out of the sums that gave the pace."""
    basis, history, grams = tool.basis, tool.history, tool.grams()
    own = pace_gram(basis.inputs, history) if grams else 0
    pace = replace(Pace.of(basis.inputs, basis.survey, known["pace gram"] - own), shift=float(known["pace/shift"][0]))
    unseen = replace(tool, columns=basis.with_paced(tool.columns, history, pace))
    return OutOfFold(history, unseen.fitted(candidates(basis, known, without=grams)))


def _sums(tool: Designs) -> dict[str, Array]:
    paced_ages = tool.columns["paced age"][tool.history.measured, 0] + 1
    return tool.grams() | {"paced ages": AMOUNTS.count(paced_ages)}


def _errors(basis: Basis, tool: OutOfFold, known: Arrays) -> Arrays:
    wear_um, typical_root = tool.history.wear_um, basis.survey.typical_root
    roots = [member.roots(each, typical_root) for member, each in zip(basis.members, tool.fitted, strict=True)]
    yardstick = np.abs(wear_of(roots[0][0]) - wear_um)
    errors = {}
    for member, root in zip(basis.members, roots, strict=True):
        cuts = ~np.isnan(root[0] + wear_um)
        if cuts.any():
            weight = reading_weight(cuts.sum())
            error = weight * np.abs(wear_of(root) - wear_um)[:, cuts].sum(axis=1)
            squared = ((root - root_of(wear_um)) ** 2)[:, cuts].mean(axis=1)
            parts = (error, weight * yardstick[cuts].sum(), 1.0, squared)
            errors[f"errors/{member.name}"] = np.array(np.broadcast_arrays(*parts))
    return errors


def _scores(basis: Basis, tool: OutOfFold, known: Arrays) -> Arrays:
    if np.isnan(tool.fitted[0]).any():  # the only tool there is
        return {}
    curve = basis.curve(averaged(basis, known, tool.fitted), known["members"]).at(tool.history.measured)
    return score_settings(basis.survey, tool.history, curve, float(known["scatter"][0]))
