from playwright.sync_api import expect

from rotorwatch.streams.contract.capture import Capture, CaptureMetadata
from tests.support.console import (
    HOSTILE_NAME,
    SAMPLE_RATE,
    confirm_dialog,
    find_button,
    find_region,
    send_captures,
    simulate_samples,
    trigger_refresh,
)

HOSTILE_LABEL = f"{HOSTILE_NAME}/.."


def get_models_by_name(service):
    return {model.name: model for model in service.client.list_models()}


def train_class(service, model, label, condition):
    recordings = [
        (label, Capture(CaptureMetadata(sample_rate=SAMPLE_RATE), simulate_samples(condition, seed)))
        for seed in range(5)
    ]
    return service.client.update_model(model, recordings)


def label_all_captures(page, label):
    page.get_by_role("slider").press("Home")
    page.keyboard.press("Shift+End")
    find_button(page, "Label time range").click()
    page.get_by_label("Class label").fill(label)


def test_novel_fault_trains_fork_and_leaves_shared_model_unchanged(service, page):
    service.client.register_sensor("gear box", {"rpm": 1480})
    timestamps = send_captures(service, "gear box", ["healthy"] * 3 + ["chipped_gear"] * 10)
    page.goto(f"{service.url}/#/sensors/gear%20box")
    find_button(page, "Select anomaly").click()
    page.keyboard.press("Enter")
    page.get_by_label("Class label").fill(HOSTILE_LABEL)
    confirm_dialog(page, "Train")

    update_region = find_region(page, "Update")
    expect(update_region.get_by_role("progressbar")).to_be_visible()
    expect(update_region).to_contain_text("held out by time and never trained on")
    job = service.http.get("/jobs").json()["jobs"][0]
    expect(update_region.get_by_role("rowheader")).to_have_text(list(job["recall"]))
    expect(update_region.locator("tbody tr").last).to_contain_text("new class")
    assert service.client.list_sensors()[0].models == ()

    page.reload()
    find_button(page, "Use for this sensor").click()
    expect(update_region).to_contain_text("gear-box monitors this sensor")
    (sensor,) = service.client.list_sensors()
    assert (sensor.models, sensor.rpm) == (("gear-box",), 1480)
    assert get_models_by_name(service)["fault"].versions == [1]
    send_captures(service, "gear box", ["chipped_gear"], start=timestamps[-1] + 60)
    trigger_refresh(page)
    expect(find_region(page, "Capture").locator("strong").first).to_contain_text(HOSTILE_LABEL)


def test_new_model_requires_unused_name_and_runs_alongside_builtin(service, page):
    send_captures(service, "pump", ["healthy"] * 3)
    send_captures(service, "other", ["healthy"])
    page.goto(f"{service.url}/#/sensors/pump")
    label_all_captures(page, "healthy")
    dialog = page.get_by_role("dialog")
    page.get_by_label("An existing model").check()
    expect(dialog).to_contain_text("This changes fault for 1 other sensor")
    page.get_by_label("A new model").check()
    page.get_by_label("Model name").fill("fault")
    find_button(page, "Train").click()
    expect(dialog).to_contain_text("A model named fault exists")

    page.get_by_label("Model name").fill("own")
    confirm_dialog(page, "Train")
    find_button(page, "Use for this sensor").click()
    expect(find_region(page, "Update")).to_contain_text("own monitors this sensor")
    assert service.http.get("/sensors/pump").json()["models"] == ["fault", "own"]


def test_unpromoted_version_shows_reason_and_can_be_activated(service, page):
    train_class(service, "own", "healthy", "healthy")
    service.client.register_sensor("pump", {"models": ["own"]})
    send_captures(service, "pump", ["healthy"] * 12)
    page.goto(f"{service.url}/#/sensors/pump")
    label_all_captures(page, "cracked")
    expect(page.get_by_label("An existing model")).to_be_checked()
    confirm_dialog(page, "Train")

    expect(find_region(page, "Update")).to_contain_text("Not activated")
    expect(find_region(page, "Update")).to_contain_text("Recall of 'healthy' would fall")
    page.get_by_role("link", name="Review its versions").click()
    find_button(page, "Activate: version 2").click()
    expect(page.get_by_role("dialog")).to_contain_text("was not activated")
    confirm_dialog(page, "Activate version 2")
    assert get_models_by_name(service)["own"].version == 2


def test_model_page_supports_class_removal_rollback_download_and_upload(service, page, tmp_path):
    train_class(service, "own", "healthy", "healthy")
    train_class(service, "own", HOSTILE_LABEL, "inner_race")
    page.goto(f"{service.url}/#/models")
    page.get_by_role("link", name="own").click()
    class_headers = find_region(page, "Classes").get_by_role("rowheader")
    expect(class_headers).to_have_text(["healthy", HOSTILE_LABEL])
    expect(find_region(page, "Exemplars").locator("svg")).to_have_count(
        get_models_by_name(service)["own"].exemplars
    )

    find_button(page, f"Remove {HOSTILE_LABEL}").click()
    confirm_dialog(page, "Remove the class")
    job_card = page.get_by_role("article").first
    expect(job_card).to_contain_text(f"DoneRemove {HOSTILE_LABEL} from own")
    job_card.get_by_role("link").click()
    expect(class_headers).to_have_text(["healthy"])
    find_button(page, "Roll back: version 2").click()
    confirm_dialog(page, "Roll back to version 2")
    expect(class_headers).to_have_text(["healthy", HOSTILE_LABEL])

    with page.expect_download() as download:
        find_button(page, "Download version 3").click()
    download.value.save_as(download_path := tmp_path / download.value.suggested_filename)
    find_button(page, "Upload a version").click()
    page.get_by_label("Model file", exact=True).set_input_files(__file__)
    page.get_by_label("Model name").fill("copy")
    find_button(page, "Upload").click()
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("not a whole safetensors")
    page.get_by_label("Model file", exact=True).set_input_files(download_path)
    confirm_dialog(page, "Upload")
    expect(page.get_by_role("heading", level=1)).to_have_text("copy")
    expect(class_headers).to_have_text(["healthy"])

    find_button(page, "Delete").click()
    confirm_dialog(page, "Delete the model")
    expect(page.get_by_role("rowheader").get_by_role("link")).to_have_text(["fault", "own"])
