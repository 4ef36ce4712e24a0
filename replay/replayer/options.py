"""Build the timeline and the target model from the options of `rotorwatch replay`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from rotorwatch.models.artifacts.builtin import BUILTIN_NAME
from rotorwatch.models.errors import InputError
from rotorwatch.replay.datasets.dataset_file import WarningCallback
from rotorwatch.replay.datasets.discovery import open_source
from rotorwatch.replay.replayer.recorded import (
    PlaybackOptions,
    build_chronological_timeline,
    build_class_incremental_timeline,
)
from rotorwatch.replay.replayer.run import TargetModel
from rotorwatch.replay.replayer.simulated import SimulationOptions, build_simulated_timeline
from rotorwatch.replay.replayer.timeline import Timeline, insert_updates
from rotorwatch.streams.contract.client import Client
from rotorwatch.streams.files.read_options import ReadOptions


@dataclass(frozen=True)
class ReplayOptions:
    """The options of `rotorwatch replay`. A `path` of None selects the simulator."""

    path: Path | None
    read_options: ReadOptions = field(default_factory=ReadOptions)
    sensor_count: int | None = None
    capture_seconds: float | None = None
    repeat_forever: bool = False
    model: str | None = None
    training_model: str | None = None
    is_class_incremental: bool | None = None
    captures_per_update: int = 20
    overrides: Mapping[str, object] = field(default_factory=dict)
    has_stage_labels: bool = False
    captures_per_life: int = 120
    seed: int | None = None

    def __post_init__(self) -> None:
        """Reject options that conflict or would have no effect."""
        has_training_options = self.is_class_incremental is not None or any(
            value is not None for value in self.overrides.values()
        )
        for is_invalid, message in (
            (self.training_model and self.model, "--teach already selects the model to score. Omit --model."),
            (
                has_training_options and not self.training_model,
                "--order and a new model's settings require --teach MODEL.",
            ),
            (
                self.training_model and self.repeat_forever and self.path,
                "--forever with --teach would score captures that were used for training.",
            ),
            (
                self.is_class_incremental and not self.path,
                "The simulator supports only chronological training. Omit --order.",
            ),
            (
                not self.path and self.read_options != ReadOptions(),
                "The simulator sets its own sample rate, running speed and bearing.",
            ),
        ):
            if is_invalid:
                raise InputError(message)


def prepare_replay(
    options: ReplayOptions, client: Client, warn: WarningCallback, on_progress: Callable[[int, int], None]
) -> tuple[Timeline, TargetModel]:
    model = options.training_model or options.model or BUILTIN_NAME
    classes = _find_model_classes(client, model)
    if classes is None and not options.training_model:
        raise InputError(
            f"The service has no model {model!r}. Create it with --teach, or specify another model."
        )
    if classes is not None and options.training_model:
        warn(
            f"{model} exists and will be updated. If it was trained on these captures, its scores are inflated."
        )
    is_class_incremental = bool(
        options.training_model and options.path and options.is_class_incremental is not False
    )
    if options.path is None:
        simulation_options = SimulationOptions(
            options.sensor_count or 8,
            options.capture_seconds or 1.0,
            options.captures_per_life,
            options.seed or 0,
            options.has_stage_labels,
        )
        timeline = build_simulated_timeline(simulation_options, options.repeat_forever)
    else:
        source = open_source(
            options.path, options.read_options, None if options.training_model else classes, warn, on_progress
        )
        playback_options = PlaybackOptions(options.capture_seconds, options.sensor_count)
        timeline = (
            build_class_incremental_timeline(source, playback_options, warn)
            if is_class_incremental
            else build_chronological_timeline(source, playback_options, options.repeat_forever)
        )
    if options.training_model and not is_class_incremental:
        timeline = replace(timeline, steps=insert_updates(timeline.steps, options.captures_per_update))
    overrides = dict(options.overrides)
    if classes is None:
        overrides["seed"] = options.seed
        if overrides.get("variant") and not overrides.get("method"):
            overrides["method"] = "asbr"
        if overrides.get("method") == "asbr" and (timeline.has_stage_labels or options.has_stage_labels):
            overrides["stages"] = True
    return timeline, TargetModel(model, classes is not None, overrides)


def _find_model_classes(client: Client, model: str) -> tuple[str, ...] | None:
    """Return the classes of `model`, or None if the service has no such model."""
    model_name = model.partition("@")[0]
    return next((summary.classes for summary in client.list_models() if summary.name == model_name), None)
