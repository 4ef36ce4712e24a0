import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rotorwatch.models.errors import TrainingError
from rotorwatch.models.methods.exemplars import rules
from rotorwatch.models.methods.exemplars.selection import allocate_class_quotas, select_exemplars

SELECTION_RULES = ["boundary", "boundary-random", "stage", "herding", "random"]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    class_sizes=st.lists(st.integers(1, 30), min_size=1, max_size=7),
    extra_budget=st.integers(0, 60),
    old_fraction=st.floats(0, 1),
    rule=st.sampled_from(SELECTION_RULES),
    has_identical_points=st.booleans(),
)
def test_select_exemplars_any_class_sizes_fills_budget_exactly(
    class_sizes, extra_budget, old_fraction, rule, has_identical_points
):
    generator = np.random.default_rng(0)
    labels = generator.permutation(np.repeat(np.arange(len(class_sizes)), class_sizes))
    points = generator.normal(size=(len(labels), 3)) * (not has_identical_points)
    probabilities = generator.dirichlet(np.ones(len(class_sizes)), len(labels))
    budget = len(class_sizes) + extra_budget
    selected_indices = select_exemplars(
        points, labels, probabilities, budget, rule=rule, existing_count=int(old_fraction * len(labels))
    )
    assert len(set(selected_indices)) == len(selected_indices) == min(budget, len(labels))
    assert list(selected_indices) == sorted(selected_indices)
    assert set(labels[selected_indices]) == set(labels)


def test_class_quotas_are_even_and_redistribute_unused_quota():
    assert sorted(allocate_class_quotas(np.full(14, 50), 100)) == [7] * 12 + [8] * 2
    assert list(allocate_class_quotas(np.array([500, 4, 500]), 100)) == [48, 4, 48]
    with pytest.raises(TrainingError, match="budget of 2"):
        allocate_class_quotas(np.array([5, 5, 5]), 2)


def test_stage_aware_rule_selects_most_central_window_per_period():
    points = np.array([[0.0], [1], [5], [20], [10], [14], [7], [8], [30]])
    assert list(rules.select_stage_aware(points, 3)) == [1, 5, 7]


def test_stage_rule_shrinking_budget_preserves_time_coverage():
    minutes = np.arange(1000.0)[:, None]
    for budget in (100, 50, 33, 25):
        minutes = minutes[select_exemplars(minutes, np.zeros(len(minutes), int), None, budget, rule="stage")]
    assert minutes.min() < 100
    assert minutes.max() > 900


def test_select_exemplars_many_new_windows_reserves_half_quota_for_old():
    selected_indices = select_exemplars(
        np.arange(5020.0)[:, None], np.zeros(5020, int), None, 20, rule="stage", existing_count=20
    )
    assert (selected_indices < 20).sum() == 10


def test_herding_rule_matches_reference_implementation():
    points = np.random.default_rng(1).normal(size=(40, 4))
    expected_indices = []
    for _ in range(8):
        candidate_indices = [i for i in range(40) if i not in expected_indices]
        expected_indices.append(
            min(
                candidate_indices,
                key=lambda i: np.linalg.norm(points[[*expected_indices, i]].mean(0) - points.mean(0)),
            )
        )
    assert list(rules.select_by_herding(points, 8)) == expected_indices


def test_boundary_rule_selects_diverse_points_near_boundary():
    generator = np.random.default_rng(2)
    points = generator.uniform(size=(2000, 2))
    selected_points = points[rules.select_by_boundary_diversity(points, points[:, 0], 12, 0.0, generator)]
    assert (selected_points[1:, 0] < 0.52).all()
    pairwise_distances = np.linalg.norm(selected_points[:, None] - selected_points, axis=2) + np.eye(12)
    assert pairwise_distances.min() > 0.15


def test_boundary_random_rule_selects_one_tenth_randomly():
    points = np.random.default_rng(3).uniform(size=(4000, 2))
    probabilities = np.column_stack([points[:, 0], 1 - points[:, 0]])
    selected_indices = select_exemplars(
        points, np.zeros(4000, int), probabilities, 600, rule="boundary-random"
    )
    # Half of the random selections fall in the half far from the boundary, where no others do.
    assert (points[selected_indices, 0] > 0.52).mean() == pytest.approx(0.05, abs=0.025)
