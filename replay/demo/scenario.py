"""The demo's steps. Every reported outcome is computed from the service's responses."""

import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from itertools import count

import numpy as np

from rotorwatch.models.artifacts.builtin import BUILTIN_NAME
from rotorwatch.replay.demo.display import DemoDisplay
from rotorwatch.replay.demo.machines import DEMO_PREFIX, Asset, Fleet
from rotorwatch.replay.demo.plant import CaptureResult, DemoPlant
from rotorwatch.replay.simulator import replace_bearing
from rotorwatch.streams.contract.client import ApiError, ProgressCallback
from rotorwatch.streams.contract.diagnoses import ModelDiagnosis
from rotorwatch.streams.contract.jobs import Job

WEAR_MODEL, FAN_MODEL = f"{DEMO_PREFIX}wear", f"{DEMO_PREFIX}fan-faults"
OLD_BEARING_MODEL, NEW_BEARING_MODEL = f"{DEMO_PREFIX}old-bearing", f"{DEMO_PREFIX}new-bearing"

_BASELINE_CAPTURE_COUNT = 22  # a baseline requires 20
_TRAINING_CAPTURE_COUNT, _TEST_CAPTURE_COUNT, _MAX_RECOVERY_CAPTURE_COUNT = 12, 8, 40
# The range of life fractions, counted from spall onset, that is simulated for each wear stage.
_STAGE_LIFE_RANGES = ((0.1, 0.25), (0.5, 0.62), (0.82, 0.92))
_KACFORMER_OVERRIDES = {"method": "kacformer", "epochs": 10}
_CONTINUOUS_CYCLE_SECONDS, _CONTINUOUS_LIFE_CAPTURE_COUNT = 2.0, 240

LabeledResults = Sequence[tuple[str, Sequence[CaptureResult]]]


class DemoScenario:
    def __init__(self, fleet: Fleet, plant: DemoPlant, display: DemoDisplay) -> None:
        self._fleet, self._plant, self._display = fleet, plant, display
        self._client, self._print_message = plant.client, display.print_message

    def run_steps(self) -> None:
        for asset in self._fleet.assets:
            self._client.delete_sensor(asset.name)
            self._plant.configure_sensor(asset)
        self._delete_models((WEAR_MODEL, FAN_MODEL, OLD_BEARING_MODEL, NEW_BEARING_MODEL))
        healthy_results = self._run_baseline_step()
        worn_results = self._run_wear_step(healthy_results)
        self._run_novel_fault_step()
        self._run_new_bearing_step(healthy_results, worn_results)
        self._display.print_heading("End of the simulated scenario")
        levels_text = ", ".join(f"{asset.name} {level}" for asset, level in self._plant.alarm_levels.items())
        self._print_message(
            f"{self._plant.sent_count:,} captures were sent, and {self._plant.failed_count:,} failed. "
            f"Alarm levels: {levels_text}."
        )

    def run_forever(self) -> None:
        """Run the conveyor's bearing to failure and replace it, repeatedly and at a lower capture rate."""
        plant, conveyor = self._plant, self._fleet.conveyor
        plant.cycle_seconds = _CONTINUOUS_CYCLE_SECONDS
        self._display.set_activity("Running. Press Ctrl-C to stop.")
        for bearing_seed in count(1):
            for life_fraction in np.linspace(-0.5, 1.0, _CONTINUOUS_LIFE_CAPTURE_COUNT):
                conveyor.set_wear("inner_race", float(life_fraction))
                plant.run_cycles(1, conveyor)
                plant.clear_results()
            self._replace_bearing(conveyor, bearing_seed)

    def _delete_models(self, model_names: Collection[str]) -> None:
        """Wait for jobs that an earlier run left on these models, then delete them."""
        for job in self._client.list_jobs():
            if job.model in model_names:
                self._client.wait_for_job(job.job)
        for model in self._client.list_models():
            if model.name in model_names:
                self._client.delete_model(model.name)

    def _run_baseline_step(self) -> list[CaptureResult]:
        self._display.print_heading("1/4  A healthy plant (simulated)")
        self._print_message(
            f"{len(self._fleet.assets)} machines send one-second captures, over the Redis stream and HTTP."
        )
        self._display.set_activity("Measuring each machine's baseline")
        healthy_results = self._plant.run_cycles(_BASELINE_CAPTURE_COUNT, self._fleet.pump)
        all_results = [result for asset_results in self._plant.results.values() for result in asset_results]
        predictions_text = _format_prediction_counts(all_results, BUILTIN_NAME)
        self._print_message(f"The built-in model was not trained on them. It predicts: {predictions_text}.")
        return healthy_results

    def _run_wear_step(self, healthy_results: list[CaptureResult]) -> list[CaptureResult]:
        plant, pump = self._plant, self._fleet.pump
        self._display.print_heading("2/4  A bearing wears out, and ASBR-CL learns each stage")
        overrides = {"method": "asbr", "stages": True}
        if self._train_model(WEAR_MODEL, [("normal", healthy_results)], overrides):
            plant.configure_sensor(pump, BUILTIN_NAME, WEAR_MODEL)
        worn_results: list[CaptureResult] = []
        for start, end in _STAGE_LIFE_RANGES:
            stage, stage_results = pump.set_wear("outer_race", start), []
            self._print_message(f"The outer race of {pump.name} reaches wear stage {stage}.")
            self._display.set_activity(f"Recording wear stage {stage}")
            for life_fraction in np.linspace(start, end, _TRAINING_CAPTURE_COUNT):
                pump.set_wear("outer_race", float(life_fraction))
                stage_results += plant.run_cycles(1, pump)
            if self._train_model(WEAR_MODEL, [(stage, stage_results)], overrides):
                self._test_model(pump, WEAR_MODEL)
            worn_results += stage_results
        return worn_results

    def _run_novel_fault_step(self) -> None:
        plant, fan = self._plant, self._fleet.fan
        self._display.print_heading("3/4  A fault that is not in the training data")
        healthy_results = plant.results[fan][:_BASELINE_CAPTURE_COUNT]
        if not self._train_model(FAN_MODEL, [("healthy", healthy_results)], {"method": "asbr-ridge"}):
            return
        plant.configure_sensor(fan, FAN_MODEL)
        self._test_model(fan, FAN_MODEL)
        fan.inject_fault("looseness", 0.6)
        self._print_message(f"A mounting bolt of {fan.name} comes loose.")
        self._display.set_activity("Recording the fault")
        results = plant.run_cycles(_TRAINING_CAPTURE_COUNT, fan)
        self._print_message(f"{FAN_MODEL} predicts: {_format_prediction_counts(results, FAN_MODEL)}.")
        self._print_message(
            "That time range is labeled looseness. The captures are already buffered, so none is uploaded."
        )
        time_range = fan.name, results[0].timestamp, results[-1].timestamp
        run_update = partial(self._client.update_from_buffer, FAN_MODEL, "looseness", *time_range)
        if self._run_and_report_update(FAN_MODEL, "looseness", run_update):
            self._test_model(fan, FAN_MODEL)

    def _run_new_bearing_step(
        self, healthy_results: list[CaptureResult], worn_results: list[CaptureResult]
    ) -> None:
        plant, pump = self._plant, self._fleet.pump
        self._display.print_heading("4/4  A new bearing, and a KACFormer hot-swapped under load")
        is_trained = self._train_model(
            OLD_BEARING_MODEL,
            [("healthy", healthy_results), ("outer_race", worn_results[::2])],
            _KACFORMER_OVERRIDES,
        )
        is_forked = is_trained and self._run_and_report_update(
            NEW_BEARING_MODEL, None, partial(self._client.fork_model, NEW_BEARING_MODEL, OLD_BEARING_MODEL)
        )
        self._replace_bearing(pump, 1, *([BUILTIN_NAME, NEW_BEARING_MODEL] if is_forked else []))
        self._display.set_activity("Measuring the new baseline")
        new_bearing_results = plant.run_cycles(_BASELINE_CAPTURE_COUNT, pump)
        if not is_forked:
            return
        predictions_text = _format_prediction_counts(new_bearing_results, NEW_BEARING_MODEL)
        self._print_message(f"For the new, healthy bearing, the fork predicts: {predictions_text}.")
        initial_sent_count, initial_failed_count = plant.sent_count, plant.failed_count
        start_index = len(plant.results[pump])
        plant.run_cycles(1, pump)  # at least one diagnosis by the old version, however fast the update is
        if self._train_model(NEW_BEARING_MODEL, [("healthy", new_bearing_results)], {}):
            self._test_model(pump, NEW_BEARING_MODEL)
        version_counts = Counter(
            diagnosis.version
            for result in plant.results[pump][start_index:]
            if (diagnosis := result.diagnoses.get(NEW_BEARING_MODEL))
        )
        versions_text = " and ".join(
            f"{capture_count} by version {version}" for version, capture_count in version_counts.items()
        )
        self._print_message(
            f"During the swap the plant sent {plant.sent_count - initial_sent_count} captures, "
            f"and {plant.failed_count - initial_failed_count} failed. "
            f"Captures of {pump.name} diagnosed: {versions_text}."
        )
        if plant.alarm_levels[pump] != "normal":
            self._print_message(
                f"{pump.name} stays at {plant.alarm_levels[pump]} until enough consecutive captures are healthy."
            )
        self._display.set_activity("Waiting for the alarm to clear")
        for _ in range(_MAX_RECOVERY_CAPTURE_COUNT):
            if plant.alarm_levels[pump] != "normal":
                plant.run_cycles(1, pump)

    def _replace_bearing(self, asset: Asset, seed: int, *models: str) -> None:
        asset.machine = replace_bearing(asset.machine, seed)
        asset.inject_fault("healthy", 0.0)
        self._plant.configure_sensor(asset, *models)
        self._client.reset_sensor(asset.name)
        self._print_message(f"{asset.name} gets a new bearing, and its sensor is reset.")

    def _train_model(
        self, model: str, labeled_results: LabeledResults, overrides: Mapping[str, object]
    ) -> bool:
        recordings = [(label, result.capture) for label, results in labeled_results for result in results]
        labels_text = " and ".join(label for label, _ in labeled_results)
        return self._run_and_report_update(
            model, labels_text, partial(self._client.update_model, model, recordings, overrides)
        )

    def _run_and_report_update(
        self, model: str, labels_text: str | None, run_update: Callable[[ProgressCallback], Job]
    ) -> bool:
        """Return whether `model` has a new active version. `labels_text` is None for a fork."""
        self._display.set_activity(f"Training on {labels_text}" if labels_text else "Forking")
        start_time = time.monotonic()
        try:
            job = run_update(self._plant.on_update_progress)
        except ApiError as error:
            if error.status_code is None:
                raise
            self._print_message(f"{model} is unchanged. {error}")
            return False
        if not job.promoted:
            self._print_message(f"{model} is unchanged. {job.detail}")
            return False
        model_summary = self._client.get_model(model)
        duration_seconds = time.monotonic() - start_time
        if labels_text:
            action_text = f"trained on {labels_text} in {duration_seconds:.1f} s"
        else:
            action_text = f"forked from {model_summary.source}"
        version_text = f"version {job.version}, {model_summary.exemplars} of {model_summary.budget} exemplars"
        self._print_message(
            f"{model} ({model_summary.method}) {action_text}: {version_text}.{_format_recall(job)}"
        )
        return True

    def _test_model(self, asset: Asset, model: str) -> None:
        self._display.set_activity("Testing on new captures")
        results = self._plant.run_cycles(_TEST_CAPTURE_COUNT, asset)
        self._print_message(f"On new captures, it predicts: {_format_prediction_counts(results, model)}.")


def _format_prediction_counts(results: Sequence[CaptureResult], model: str) -> str:
    prediction_counts = Counter(_format_prediction(result.diagnoses.get(model)) for result in results)
    return ", ".join(
        f"{prediction} for {capture_count} of {len(results)}"
        for prediction, capture_count in prediction_counts.most_common()
    )


def _format_prediction(diagnosis: ModelDiagnosis | None) -> str:
    if diagnosis is None or diagnosis.label is None:
        return "no label"
    return "unfamiliar" if diagnosis.unfamiliar else diagnosis.label


def _format_recall(job: Job) -> str:
    recall_texts = [
        f"{label} {recall.after:.0%}" for label, recall in job.recall.items() if recall.after is not None
    ]
    return f" Held-out recall: {', '.join(recall_texts)}." if len(recall_texts) > 1 else ""
