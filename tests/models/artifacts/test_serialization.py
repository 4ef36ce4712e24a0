import json
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
from safetensors import safe_open

from rotorwatch.models.artifacts.builtin import read_builtin_model
from rotorwatch.models.artifacts.checksum import compute_model_checksum
from rotorwatch.models.artifacts.serialization import read_header_and_tensors, serialize_model
from rotorwatch.models.errors import ModelFileError
from rotorwatch.models.inference.loading import load_model
from rotorwatch.models.machines.labels import ClassOverride
from tests.support.tones import SAMPLE_RATE, WINDOW_LENGTH, generate_resonance_signal, train_initial_model


@pytest.fixture(scope="module")
def model():
    return train_initial_model(
        generate_resonance_signal("healthy", 500, 0), generate_resonance_signal("chipped", 1500, 0)
    ).model


def test_model_file_metadata_is_readable_by_safetensors(model, tmp_path):
    (tmp_path / "model").write_bytes(serialize_model(model))
    with safe_open(tmp_path / "model", "np") as file:
        metadata = file.metadata()
    metadata_values = [
        json.loads(metadata[key])
        for key in ("format_version", "classes", "sample_rate", "window", "channels")
    ]
    assert (metadata["method"], metadata_values) == (
        "asbr-ridge",
        [1, ["healthy", "chipped"], SAMPLE_RATE, WINDOW_LENGTH, 1],
    )


@pytest.mark.parametrize(
    "corrupt_model",
    [
        lambda m: replace(m, classes=("healthy", "healthy")),
        lambda m: replace(m, classes=(*m.classes, "third"), recording_counts=(1, 1, 1)),
        lambda m: replace(m, spec=replace(m.spec, budget=2)),
        lambda m: replace(m, spec=replace(m.spec, channels=2)),
        lambda m: replace(m, spec=replace(m.spec, method="magic")),
        lambda m: replace(m, state={}),
        lambda m: replace(m, novelty_statistics={}),
        lambda m: replace(m, exemplars=()),
        lambda m: replace(m, state={name: tensor * np.float32("nan") for name, tensor in m.state.items()}),
    ],
)
def test_load_model_valid_checksum_with_inconsistent_contents_raises(model, corrupt_model):
    with pytest.raises(ModelFileError, match="inconsistent"):
        load_model(serialize_model(corrupt_model(model)))


def test_novelty_statistics_and_training_hashes_share_file_prefix_and_load_separately(model):
    content = serialize_model(model)
    loaded = load_model(content)
    assert {"familiarity/0/moments", "familiarity/0/trained"} <= read_header_and_tensors(content)[1].keys()
    assert loaded.novelty_statistics.keys() == {"0/moments", "0/extremes", "1/moments", "1/extremes"}
    assert loaded.training_hashes.keys() == {"0/trained", "1/trained"}


def replace_header_values(content, **values):
    header, tensors = read_header_and_tensors(content)
    header |= values
    return safetensors.numpy.save(tensors, header | {"checksum": compute_model_checksum(header, tensors)})


def test_feature_map_version_is_written_for_order_models_only(model):
    order_header, _ = read_header_and_tensors(serialize_model(load_model(read_builtin_model())))
    waveform_header, _ = read_header_and_tensors(serialize_model(model))
    assert order_header["feature_map_version"] == "1"
    assert "feature_map_version" not in waveform_header


def test_load_model_without_feature_map_version_assumes_version_1():
    assert "feature_map_version" not in read_header_and_tensors(read_builtin_model())[0]
    assert load_model(read_builtin_model()).spec.options["input"] == "orders"


def test_load_model_unknown_feature_map_version_raises():
    with pytest.raises(ModelFileError, match=r"^The model has feature map version 2, .* version 1\. Upgrade"):
        load_model(replace_header_values(read_builtin_model(), feature_map_version="2"))


def test_load_waveform_model_ignores_feature_map_version(model, monkeypatch):
    content = serialize_model(model)
    monkeypatch.setattr("rotorwatch.models.artifacts.serialization.FEATURE_MAP_VERSION", 2)
    assert load_model(content).classes == model.classes


def test_class_overrides_round_trip_stores_only_set_fields(model):
    overrides = {"healthy": ClassOverride(is_healthy=False), "chipped": ClassOverride(severity="severe")}
    content = serialize_model(replace(model, class_overrides=overrides))
    assert json.loads(read_header_and_tensors(content)[0]["class_overrides"]) == {
        "chipped": {"severity": "severe"},
        "healthy": {"is_healthy": False},
    }
    assert load_model(content).class_overrides == overrides


@pytest.mark.parametrize("overrides", [{}, {"chipped": ClassOverride()}])
def test_class_overrides_unset_are_absent_from_header(model, overrides):
    header, _ = read_header_and_tensors(serialize_model(replace(model, class_overrides=overrides)))
    assert "class_overrides" not in header


@pytest.mark.parametrize(
    ("header_value", "cause"),
    [
        ('{"idle": {"is_healthy": true}}', "'idle', which is not one of its classes"),
        ('{"chipped": {"is_healthy": 1}}', "is_healthy is 1"),
        ('{"chipped": {"severity": "fatal"}}', "severity is 'fatal'"),
        ('{"chipped": {"color": "red"}}', "color"),
        ('{"chipped": true}', "mapping"),
        ("[]", "list"),
    ],
)
def test_load_model_invalid_class_overrides_raises(model, header_value, cause):
    with pytest.raises(ModelFileError, match=f"inconsistent.*{cause}"):
        load_model(replace_header_values(serialize_model(model), class_overrides=header_value))
