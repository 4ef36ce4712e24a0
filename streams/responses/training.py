"""Model settings and update results in their wire and storage form."""

from collections.abc import Mapping

from rotorwatch.models.artifacts.spec import ModelSpec
from rotorwatch.models.training import comparison, regression_check
from rotorwatch.streams.contract.jobs import Regression
from rotorwatch.streams.contract.models import Recall, Spec


def convert_spec(spec: ModelSpec) -> Spec:
    return Spec(
        method=spec.method,
        sample_rate=spec.sample_rate,
        window=spec.window,
        channels=spec.channels,
        unit=spec.unit,
        budget=spec.budget,
        relative=spec.relative,
        seed=spec.seed,
        options=spec.options,
    )


def parse_spec(spec: Spec) -> ModelSpec:
    """Convert the wire form back to a `ModelSpec`: the inverse of `convert_spec`."""
    return ModelSpec(
        method=spec.method,
        sample_rate=spec.sample_rate,
        window=spec.window,
        channels=spec.channels,
        unit=spec.unit,
        budget=spec.budget,
        relative=spec.relative,
        seed=spec.seed,
        options=spec.options,
    )


def convert_recalls(recall_by_class: Mapping[str, comparison.Recall]) -> dict[str, Recall]:
    return {
        label: Recall(recall.before, recall.after, recall.window_count)
        for label, recall in recall_by_class.items()
    }


def convert_regression(regression: regression_check.Regression) -> Regression:
    return Regression(
        label=regression.label,
        before=regression.before,
        after=regression.after,
        windows=regression.window_count,
        held_out=regression.is_held_out,
        twin=regression.duplicate_label,
    )
