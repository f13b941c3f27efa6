"""The weighted ensemble that estimates wear for forecasts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fedwear_client.life.automl.pipeline import Pipeline
from fedwear_client.life.automl.table import Typical, blocks_of
from fedwear_client.life.forecasting.course import Course
from fedwear_client.life.forecasting.curve import WearLaw
from fedwear_client.life.record import Record
from fedwear_common.arrays import Array
from fedwear_common.history.wear_scale import root_of
from fedwear_common.models.estimate import Estimator
from fedwear_common.models.survey import Survey
from fedwear_common.models.tracking.tracker import Curve


@dataclass(frozen=True)
class Ensemble:
    """Its members are the wear models, then the physical curve, then the pipelines."""

    weights: Array
    typical: Typical
    pipelines: tuple[Pipeline, ...] = ()

    def members(self, estimators: Sequence[Estimator], curve: WearLaw, record: Record) -> list[Curve]:
        """Each member's estimates. The first speaks for a pipeline that lacks its signals."""
        first = estimators[0]
        members = [each.predict(history) for each, history in zip(estimators, record.histories, strict=True)]
        members.append(physical_member(curve, first.survey, record))
        if self.pipelines:
            blocks = blocks_of(first.model.task.given_inputs, first.survey, self.typical, record)
            table = np.hstack(list(blocks.values()))
            for pipeline in self.pipelines:
                roots = pipeline.roots(table)
                roots = np.where(np.isnan(roots), members[0].full, roots)
                members.append(Curve(roots, members[0].blind if pipeline.is_signal.any() else roots))
        return members

    def blend(self, members: Sequence[Curve]) -> Curve:
        return Curve(self.weights @ [each.full for each in members], self.weights @ [each.blind for each in members])


def physical_member(curve: WearLaw, survey: Survey, record: Record) -> Curve:
    """The wear that age and conditions alone lead one to expect, held to what a tool can have before it breaks."""
    wear_um = curve.wear_um(curve.exposure(Course.of(survey, record.history)))
    roots = root_of(np.minimum(wear_um, 2 * max(record.limit_um, float(survey.wear_um.high))))
    return Curve(roots, roots)
