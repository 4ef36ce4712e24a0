"""The methods of a comparison, each a learner with its options."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pkgutil import resolve_name

from rotorwatch.models.artifacts.spec import OptionValue
from rotorwatch.models.features.sets import FeatureSet
from rotorwatch.models.methods.asbr.learner import Asbr
from rotorwatch.models.methods.base import Learner
from rotorwatch.models.methods.exemplars.selection import SelectionRule
from rotorwatch.models.methods.registry import create_learner
from rotorwatch.replay.evaluation.continual.scenario import ClassIncrementalScenario


@dataclass(frozen=True)
class MethodConfig:
    """One row of a comparison.

    `baseline_class_name` names a class in `baselines`, which is imported lazily because it loads torch.
    `selection_rule` overrides the exemplar selection rule.
    """

    name: str
    method: str = "asbr"
    options: Mapping[str, OptionValue] = field(default_factory=dict)
    baseline_class_name: str | None = None
    selection_rule: SelectionRule | None = None

    def get_feature_set(self, scenario: ClassIncrementalScenario) -> FeatureSet:
        if self.method != "asbr" or self.options.get("features") == "log-shape":
            return "log-shape"
        return "23" if scenario.has_stage_labels else "92"

    def build_learner(
        self, scenario: ClassIncrementalScenario, seed: int, budget: int, device: str
    ) -> Learner:
        options = (
            {"stages": scenario.has_stage_labels, **self.options} if self.method == "asbr" else self.options
        )
        spec = replace(scenario.spec, method=self.method, seed=seed, budget=budget, options=options)
        if self.baseline_class_name:
            all_examples = scenario.examples[self.get_feature_set(scenario), "training"]
            baseline_learner: Learner = resolve_name(f"{__package__}.baselines:{self.baseline_class_name}")(
                spec, device, all_examples
            )
            return baseline_learner
        learner = create_learner(spec, device)
        if self.selection_rule and isinstance(learner, Asbr):
            learner.training_config = replace(learner.training_config, selection_rule=self.selection_rule)
        return learner


RIDGE = MethodConfig("asbr-ridge", "asbr-ridge")
ER = MethodConfig("ER", baseline_class_name="ExperienceReplay")
ICARL = MethodConfig("iCaRL", baseline_class_name="Icarl")
JOINT = MethodConfig("Joint training", baseline_class_name="JointTraining")
BASELINES = (
    MethodConfig("Fine-tuning", baseline_class_name="FineTuning"),
    MethodConfig("LwF", baseline_class_name="LwF"),
    MethodConfig("EWC", baseline_class_name="Ewc"),
    ER,
    ICARL,
    JOINT,
)


def build_variant_config(name: str) -> MethodConfig:
    return MethodConfig(f"asbr {name}", options={"variant": name})


def build_published_config(scenario: ClassIncrementalScenario) -> MethodConfig:
    """Return the variant that the paper's rule selects, which is also the default of `asbr`."""
    return build_variant_config("A3" if scenario.has_stage_labels else "A2")


def build_log_feature_config(base_config: MethodConfig) -> MethodConfig:
    return MethodConfig(
        f"{base_config.name}, log features", options={**base_config.options, "features": "log-shape"}
    )


def list_ablations(base_config: MethodConfig) -> list[MethodConfig]:
    """Return variations of `base_config` that each change one component."""
    return [
        replace(base_config, name=f"{base_config.name}, random memory", selection_rule="random"),
        replace(base_config, name=f"{base_config.name}, herding memory", selection_rule="herding"),
        MethodConfig(f"{base_config.name}, paper preset", options={**base_config.options, "preset": "paper"}),
        build_log_feature_config(base_config),
    ]
