import numpy as np
import pytest
import torch

from rotorwatch.models.artifacts.spec import ModelSpec
from rotorwatch.models.errors import TrainingError
from rotorwatch.models.methods.asbr import backbone, training
from rotorwatch.models.methods.base import Examples, TrainingData
from rotorwatch.models.methods.registry import create_learner
from rotorwatch.models.signals.signal import Recording
from rotorwatch.models.training.spec_resolution import SpecOverrides
from rotorwatch.replay.datasets import cwru
from rotorwatch.replay.datasets import xjtu as xjtu_files
from rotorwatch.replay.datasets.stages import STAGES
from tests.support.tones import generate_resonance_signal
from tests.support.training import compute_recalls, train_incrementally


def create_asbr_learner(**options):
    return create_learner(ModelSpec("asbr", 8000, 512, 1, options=options))


def generate_clusters(*class_sizes, seed=0, first_label=0):
    """Generate overlapping Gaussian classes."""
    labels = np.repeat(np.arange(len(class_sizes)) + first_label, class_sizes)
    noise = np.random.default_rng(seed).normal(size=(len(labels), 6))
    return Examples((noise + 0.5 * labels[:, None]).astype(np.float32), labels)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ("92", "boundary-random", 0.5, False)),
        ({"stages": True}, ("23", "stage", 0.3, True)),
        ({"variant": "A3"}, ("23", "stage", 0.3, True)),
        ({"variant": "A3", "stages": False}, ("92", "boundary-random", 0.5, True)),
        ({"variant": "A2", "stages": True, "features": "log"}, ("log", "stage", 0.3, False)),
        ({"variant": "A1", "stages": True}, ("23", "stage", None, False)),
        ({"variant": "A0", "stages": True}, ("23", "boundary", None, False)),
    ],
)
def test_options_defaults_follow_paper_and_are_stored_in_spec(options, expected):
    asbr = create_asbr_learner(**options)
    config = asbr.training_config
    assert asbr.spec.options["features"] == expected[0]
    assert (config.selection_rule, config.replay_ratio, config.keep_best_checkpoint) == expected[1:]
    assert create_learner(asbr.spec).training_config == asbr.training_config


@pytest.mark.parametrize("options", [{"variant": "A4"}, {"epochs": 0}, {"epochs": 10**9}, {"stages": "yes"}])
def test_options_invalid_value_error_names_option(options):
    with pytest.raises(TrainingError, match=next(iter(options))):
        create_asbr_learner(**options)


def test_balanced_replay_many_new_examples_preserves_replay_fraction():
    training_data = TrainingData(
        3, generate_clusters(5000, first_label=2), generate_clusters(10, 30), generate_clusters(0)
    )
    sampling_weights = training.compute_replay_probabilities(training_data, 0.3)
    assert [part.sum() for part in np.split(sampling_weights, [10, 40])] == pytest.approx([0.15, 0.15, 0.7])


def test_variant_a3_selects_epoch_with_best_validation_macro_recall():
    training_data = TrainingData(
        2, generate_clusters(20, 20), generate_clusters(0), generate_clusters(300, 40, seed=1)
    )

    def compute_validation_recall(variant, epochs):
        asbr = create_asbr_learner(variant=variant, stages=True, epochs=epochs)
        classify = asbr.build_classifier(asbr.fit_increment({}, training_data).state, 2)
        predictions = classify(training_data.validation_examples.inputs).argmax(axis=1)
        return np.mean(
            [
                (predictions[training_data.validation_examples.labels == label] == label).mean()
                for label in (0, 1)
            ]
        )

    epoch_recalls = [compute_validation_recall("A2", epochs) for epochs in range(1, 9)]
    assert compute_validation_recall("A3", 8) == max(epoch_recalls) > epoch_recalls[-1]


def test_variant_a3_without_validation_windows_equals_a2():
    training_data = TrainingData(2, generate_clusters(20, 20), generate_clusters(0), generate_clusters(5))
    a2, a3 = (
        create_asbr_learner(variant=v, stages=True, epochs=3).fit_increment({}, training_data).state
        for v in ("A2", "A3")
    )
    assert all(np.array_equal(a2[name], a3[name]) for name in a2)


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_numpy_backbone_matches_torch_network(preset):
    examples = generate_clusters(40, 40)
    state = (
        create_asbr_learner(preset=preset, epochs=3)
        .fit_increment({}, TrainingData(2, examples, generate_clusters(0), generate_clusters(0)))
        .state
    )
    network = training.BackboneNetwork(state, "cpu")
    with torch.no_grad():
        expected = network(network.scale_features(examples.inputs)).numpy()
    logits = backbone.apply_head(state, backbone.compute_embeddings(state, examples.inputs))
    np.testing.assert_allclose(logits, expected, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize("variant", ["A2", "A3"])
@pytest.mark.parametrize("gains", [(1, 1.4, 2, 1e5), (1e3, 1, 1.4, 2)])
def test_update_high_amplitude_stage_preserves_recall_of_other_stages(variant, gains):
    def generate_stage_recordings(seed):
        return [
            generate_resonance_signal(f"x{gain}", 1000, 10 * seed + i, window_count=120, gain=gain)
            for i, gain in enumerate(gains)
        ]

    model = train_incrementally(
        SpecOverrides(method="asbr", options={"variant": variant}),
        *([stage] for stage in generate_stage_recordings(0)),
    )
    assert np.mean(list(compute_recalls(model, generate_stage_recordings(1)).values())) >= 0.93


def test_update_cwru_14_incremental_classes_reaches_paper_recall(data_directory):
    signals = {
        dataset_file.label: dataset_file.load_signal()
        for dataset_file in cwru.list_drive_end_files(data_directory / "cwru")
    }
    updates = [[Recording(label, s.slice_samples(0, s.length * 3 // 5))] for label, s in signals.items()]
    model = train_incrementally(SpecOverrides(method="asbr"), *updates)
    class_recalls = compute_recalls(
        model,
        [Recording(label, s.slice_samples(s.length * 4 // 5, s.length)) for label, s in signals.items()],
    )
    assert (len(class_recalls), len(model.exemplars)) == (14, 100)
    assert np.mean(list(class_recalls.values())) >= 0.935


def test_variant_a3_xjtu_incremental_stages_reaches_target_recall(xjtu_directory):
    recordings = [
        Recording(dataset_file.label, dataset_file.load_signal())
        for dataset_file in xjtu_files.list_files(xjtu_directory)
    ]
    stage_recordings = [
        [recording for recording in recordings if recording.label == stage] for stage in STAGES
    ]
    model = train_incrementally(
        SpecOverrides(method="asbr", options={"variant": "A3"}), *(stage[::2] for stage in stage_recordings)
    )
    class_recalls = compute_recalls(
        model, [recording for stage in stage_recordings for recording in stage[1::2]]
    )
    assert model.classes == STAGES
    assert np.mean(list(class_recalls.values())) >= 0.85
