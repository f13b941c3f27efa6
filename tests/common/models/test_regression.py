"""A member's coefficients are those of ridge regression."""

from collections import defaultdict

import numpy as np
import pytest

from fedwear_common.models.linear.committee import MEMBERS


@pytest.mark.parametrize("member", MEMBERS, ids=lambda member: member.name)
@pytest.mark.parametrize("curve_columns", [0, 40])
def test_every_candidate_solves_its_normal_equations(member, curve_columns):
    # A group of one signal keeps its whole prior, so each column's penalty is its group's.
    widths = defaultdict(lambda: 1, {"ramps by category": curve_columns, "conditions": 7})
    sizes = [widths[group] for group in member.priors]
    rows = np.random.default_rng(0).normal(size=(30, sum(sizes) + 1))
    rows[:, 0] = 1
    design, wear = rows[:, :-1], rows[:, -1]
    for penalties, found in zip(member.candidates, member.solve(rows.T @ rows, widths), strict=True):
        expected = np.linalg.solve(design.T @ design + np.diag(np.repeat(penalties, sizes)), design.T @ wear)
        np.testing.assert_allclose(found, expected, atol=1e-9)
