import pytest

from rotorwatch.models.inference.loading import load_model
from tests.support.requests import build_tone_body
from tests.support.service import Service, find_free_port
from tests.support.tones import SAMPLE_RATE, WINDOW_LENGTH

SAMPLE_RATE_OPTION = ("--sample-rate", SAMPLE_RATE)


@pytest.fixture
def training_files(save_csv):
    return [
        save_csv(f"site/{label}/1.csv", build_tone_body(label, window_count=40)["samples"])
        for label in ("healthy", "chipped")
    ]


def test_train_from_directory_writes_model_usable_by_diagnose(run_cli, training_files, save_csv, tmp_path):
    options = ("--window", WINDOW_LENGTH, "--method", "asbr", "--set", "features=92", "--set", "epochs=5")
    assert run_cli("train", "site", *SAMPLE_RATE_OPTION, *options, "--out", "site.safetensors")[0] == 0
    model = load_model((tmp_path / "site.safetensors").read_bytes())
    assert (set(model.classes), model.spec.options["epochs"]) == ({"healthy", "chipped"}, 5)
    test_file = save_csv("later.csv", build_tone_body("chipped", seed=1, window_count=4)["samples"])
    stdout = run_cli("diagnose", test_file, *SAMPLE_RATE_OPTION, "--model", "site.safetensors")[1]
    assert stdout.startswith("later.csv: chipped")


def test_train_regression_does_not_overwrite_source_model(run_cli, training_files, save_csv, tmp_path):
    run_cli("train", "site", *SAMPLE_RATE_OPTION, "--window", WINDOW_LENGTH, "--out", "m.safetensors")
    original_bytes = (tmp_path / "m.safetensors").read_bytes()
    mislabeled_file = save_csv("new.csv", build_tone_body("healthy", seed=1, window_count=40)["samples"])
    file_options = ("--from", "m.safetensors", "--out", "m.safetensors")
    exit_code, _, stderr = run_cli(
        "train", mislabeled_file, "--label", "loose", *SAMPLE_RATE_OPTION, *file_options
    )
    assert (exit_code, (tmp_path / "m.safetensors").read_bytes()) == (1, original_bytes)
    assert "m.held-back.safetensors" in stderr


def test_update_and_models_commands_manage_model_lifecycle(run_cli, training_files, tmp_path, monkeypatch):
    with Service(tmp_path / "service") as service:
        monkeypatch.setenv("ROTORWATCH_URL", service.url)
        label_options = ("--label", "[bold]healthy", "--label", "chipped")
        exit_code, stdout, _ = run_cli(
            "update", "gears", *training_files, *label_options, *SAMPLE_RATE_OPTION, "--window", WINDOW_LENGTH
        )
        assert (exit_code, stdout.splitlines()[-1]) == (0, "gears version 1 is active.")
        assert "[bold]healthy" in stdout
        assert run_cli("models", "pull", "gears")[0] == 0
        assert "exists" in run_cli("models", "pull", "gears")[2]
        assert run_cli("models", "push", "gears", "gears.safetensors")[1] == "gears version 2 is active.\n"
        assert run_cli("models", "remove-class", "gears", "chipped")[0] == 0
        assert run_cli("models", "activate", "gears", 1)[1] == "gears version 1 is active.\n"
        assert "1, 2, 3" in run_cli("models", "list")[1]
        assert run_cli("models", "delete", "gears")[0] == 0
        stderr = run_cli("models", "activate", "gears", 1)[2]
        assert stderr.startswith("rotorwatch: There is no model 'gears'")


def test_models_list_unreachable_service_suggests_serve(run_cli):
    exit_code, _, stderr = run_cli("models", "list", "--url", f"http://127.0.0.1:{find_free_port()}")
    assert exit_code == 1
    assert "rotorwatch serve" in stderr
