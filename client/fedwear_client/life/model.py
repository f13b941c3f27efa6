"""A tool-life model as a value, and as a folder: a JSON card and safetensors arrays. Nothing is unpickled.

The keys under which the file holds what it has learned are written out here.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import count, takewhile
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, TypeVar

import numpy as np
import safetensors.numpy
from pydantic import Field, ValidationError
from safetensors import SafetensorError

from fedwear_client.life.automl.ensemble import Ensemble, FeatureGroup, Pipeline, Trees, Typical
from fedwear_client.life.course import Trust
from fedwear_client.life.first_format import from_first_format
from fedwear_client.life.histories import Spectra
from fedwear_client.life.lstm.network import Framing, Lstm
from fedwear_common.arrays import Array, Arrays, prefixed, under
from fedwear_common.errors import Problem, UserError
from fedwear_common.models.life.future import UsualWork
from fedwear_common.models.life.law import Jobs, WearLaw
from fedwear_common.models.life.shape import WearShape
from fedwear_common.models.linear.tool_types import tool_types
from fedwear_common.models.model import Card, Model, load_model, safetensors_of
from fedwear_common.outputs import FolderOutput, has_digest_in, is_document
from fedwear_common.settings import Settings, first_cause
from fedwear_common.task.known_models import require_packages

Part = TypeVar("Part")


class _Keys(Generic[Part]):
    """The key of each array field of a class. The keys are the file format, and stay when a field is renamed."""

    def __init__(self, kind: type[Part], *keys: str, **renamed: str) -> None:
        self._kind, self._keys = kind, {key: key for key in keys} | renamed

    def write(self, prefix: str, part: Part) -> dict[str, Array]:
        return {f"{prefix}/{key}/": np.asarray(getattr(part, field)) for field, key in self._keys.items()}

    def read(self, prefix: str, arrays: Arrays, **nested: Any) -> Part:
        return self._kind(**{field: arrays[f"{prefix}/{key}/"] for field, key in self._keys.items()}, **nested)


_ENSEMBLE = _Keys(Ensemble, "weights")
_TYPICAL = _Keys(Typical, "volume_cm3", "removal_rate")
_PIPELINE = _Keys(Pipeline, "selected", "is_signal", "medians", "slopes", "intercept")
_TREES = _Keys(Trees, "roots", "columns", "thresholds", "children", "values")
_SHAPE = _Keys(WearShape, "exposures", "wears_um", "diffusion")
_JOBS = _Keys(Jobs, "numbers", "effects", "unexplained", "scatters", "limits_um", "outlasted")
_LAW = _Keys(
    WearLaw, "coefficients", "covariance", "job_sd", "slowest", "is_undecided", "ends_are_noticed", "breaks_below_limit"
)
_TRUST = _Keys(Trust, "estimate_sd", "lstm_share", "horizon")
_USUAL_WORK = _Keys(UsualWork, "average", "memory", "pull")
_LSTM = _Keys(Lstm, "gates", "head", "most_steps")
_FRAMING = _Keys(Framing, "window", "stride", "wear_um", "life", "steps", "sees_time", "condition_scales")


@dataclass(frozen=True)
class Learned:
    """The steps from a tool's history to its life left, in their order."""

    ensemble: Ensemble  # the wear to expect
    usual_work: UsualWork  # the cuts to come
    law: WearLaw  # how fast the tool's job wears it
    lstm: Lstm | None  # another opinion on that
    trust: Trust  # how far the ensemble and the LSTM move the belief

    def to_arrays(self) -> dict[str, Array]:
        """As format 2 holds it."""
        arrays = {
            **_ENSEMBLE.write("ensemble", self.ensemble),
            **_TYPICAL.write("ensemble/typical", self.ensemble.typical),
            **_USUAL_WORK.write("habit", self.usual_work),
            **_LAW.write("law", self.law),
            **_SHAPE.write("law/shape", self.law.shape),
            **_JOBS.write("law/jobs", self.law.jobs),
            **_TRUST.write("trust", self.trust),
        }
        for number, pipeline in enumerate(self.ensemble.pipelines):
            arrays |= _PIPELINE.write(f"ensemble/pipelines/{number}", pipeline)
            if pipeline.trees:
                arrays |= _TREES.write(f"ensemble/pipelines/{number}/trees", pipeline.trees)
        if self.lstm:
            arrays |= _LSTM.write("lstm", self.lstm) | _FRAMING.write("lstm/framing", self.lstm.framing)
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Learned":
        """The inverse of `to_arrays`, or the migration of format 1. Raises KeyError for a missing array."""

        def has(prefix: str) -> bool:
            return bool(under(f"{prefix}/", arrays))

        def pipeline(prefix: str) -> Pipeline:
            trees = _TREES.read(f"{prefix}/trees", arrays) if has(f"{prefix}/trees") else None
            return _PIPELINE.read(prefix, arrays, trees=trees)

        pipelines = tuple(map(pipeline, takewhile(has, (f"ensemble/pipelines/{number}" for number in count()))))
        if has("law"):
            shape, jobs = _SHAPE.read("law/shape", arrays), _JOBS.read("law/jobs", arrays)
            law, trust = _LAW.read("law", arrays, shape=shape, jobs=jobs), _TRUST.read("trust", arrays)
        else:
            law, trust = from_first_format(arrays)
        typical = _TYPICAL.read("ensemble/typical", arrays)
        return cls(
            ensemble=_ENSEMBLE.read("ensemble", arrays, typical=typical, pipelines=pipelines),
            usual_work=_USUAL_WORK.read("habit", arrays),
            law=law,
            lstm=_LSTM.read("lstm", arrays, framing=_FRAMING.read("lstm/framing", arrays)) if has("lstm") else None,
            trust=trust,
        )


CARD = "life.json"
ARRAYS = "life.safetensors"


class Importance(Settings):
    """How much the error grows without a feature or group, as a share of all such changes; below zero, it shrinks.

    `spread` is its standard deviation between the members of the ensemble.
    """

    name: str
    group: FeatureGroup
    share: float
    spread: float


class LifeCard(Settings):
    """What a person needs to know about the model. `held_out_mae` is of the life left, in `unit`."""

    format: Literal[1, 2] = 2
    site: str
    simulated: bool
    tools: int
    readings: int
    lives: int | None = None  # that ended; format 1 does not say
    budget_s: float
    pipelines_tried: int
    members: tuple[tuple[str, float], ...]
    held_out_mae: float | None
    held_out_wear_mae_um: float | None
    no_lstm: str | None  # why there is none
    notes: tuple[str, ...]
    importance: tuple[Importance, ...] = ()
    group_importance: tuple[Importance, ...] = ()
    spectra: Spectra
    wear_models: Annotated[tuple[Card, ...], Field(min_length=1)]
    data_digest: str | None = None
    arrays_digest: str | None = None

    @property
    def unit(self) -> Literal["min", "cuts"]:
        """What the model counts age in."""
        return self.wear_models[0].task.given_inputs.age_unit


LIFE_MODEL_OUTPUT = FolderOutput(
    "tool-life model", {CARD: is_document(LifeCard, "arrays_digest"), ARRAYS: has_digest_in(CARD, "arrays_digest")}
)


@dataclass(frozen=True)
class LifeModel:
    """A site's model of tool life. The first of its wear models sets the unit of age and the parameters.

    Where the site trained that one itself and was given the last, `from_given` is what the given one yields alone,
    provided that both count age in the same unit. A tool type with a wear model of its own has its own steps from the
    ensemble's curve to the life left too, in `by_type` under the prefix of that model, and in `given_by_type` for the
    given one.
    """

    card: LifeCard
    wear_models: tuple[Model, ...]
    learned: Learned
    from_given: Learned | None = None
    by_type: Mapping[str, Learned] = field(default_factory=dict)
    given_by_type: Mapping[str, Learned] = field(default_factory=dict)

    def save(self, folder: Path | str) -> None:
        """Write the folder that `load_life_model` reads. It replaces an earlier tool-life model, but no other file."""
        arrays = prefixed("learned/", self.learned.to_arrays())
        if self.from_given:
            arrays |= prefixed("from given/", self.from_given.to_arrays())
        for prefix, learned in self.by_type.items():
            arrays |= prefixed(prefix, learned.to_arrays())
        for prefix, learned in self.given_by_type.items():
            arrays |= prefixed(f"from given/{prefix}", learned.to_arrays())
        for number, model in enumerate(self.wear_models):
            arrays |= prefixed(f"wear model {number}/", model.arrays)
        content = safetensors_of(arrays)
        card = self.card.model_copy(update={"format": 2, "arrays_digest": hashlib.sha256(content).hexdigest()})
        LIFE_MODEL_OUTPUT.write(folder, {ARRAYS: content, CARD: card.model_dump_json(indent=2).encode()})


def load_life_model(folder: Path | str) -> LifeModel:
    """Read the folder that `LifeModel.save` wrote."""
    if not (Path(folder, CARD).is_file() and Path(folder, ARRAYS).is_file()):
        remedy = "Name the folder that `fedwear life train` wrote; a wear model goes there with --from."
        raise UserError(Problem(str(folder), f"not a tool-life model: it needs {CARD} and {ARRAYS}", remedy))
    remedy = "Copy or train the model again; one from a newer fedwear needs an upgrade."
    content = Path(folder, ARRAYS).read_bytes()
    try:
        card = LifeCard.model_validate_json(Path(folder, CARD).read_bytes())
        if card.arrays_digest != hashlib.sha256(content).hexdigest():
            raise UserError(Problem(str(folder), f"{ARRAYS} is damaged, or does not belong to {CARD}", remedy))
        arrays = safetensors.numpy.load(content)
        models = (Model(each, under(f"wear model {number}/", arrays)) for number, each in enumerate(card.wear_models))
        learned, given = Learned.from_arrays(under("learned/", arrays)), under("from given/", arrays)
        from_given = Learned.from_arrays(given) if given else None
        by_type, given_by_type = _by_type(card.wear_models[0], arrays), _by_type(card.wear_models[-1], given)
        return LifeModel(card, tuple(models), learned, from_given, by_type, given_by_type)
    except ValidationError as error:
        raise UserError(Problem(str(folder), f"{CARD} cannot be read ({first_cause(error)})", remedy)) from error
    except (SafetensorError, KeyError) as error:
        raise UserError(Problem(str(folder), f"{ARRAYS} is not what this fedwear writes", remedy)) from error


def _by_type(wear_model: Card, arrays: Arrays) -> dict[str, Learned]:
    found = {prefix: under(prefix, arrays) for prefix in tool_types(wear_model.task.given_inputs).values()}
    return {prefix: Learned.from_arrays(own) for prefix, own in found.items() if own}


def load_any_model(folder: Path | str) -> LifeModel | Model:
    """Read the folder of a tool-life model or of a wear model, whichever it is, provided that it can run here."""
    model = load_life_model(folder) if Path(folder, CARD).exists() else load_model(folder)
    wear_models = model.wear_models if isinstance(model, LifeModel) else (model,)
    for each in wear_models:
        require_packages(each.task.model)
    return model
