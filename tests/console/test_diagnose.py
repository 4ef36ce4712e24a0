from playwright.sync_api import expect
from scipy.io import savemat

from tests.support.console import SAMPLE_RATE, find_button, find_region, simulate_samples

DROP_FILE_SCRIPT = """([name, text]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([text], name));
    document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true, cancelable: true}));
}"""


def drop_file(page, name, condition):
    page.evaluate(DROP_FILE_SCRIPT, [name, "\n".join(map(str, simulate_samples(condition)[0]))])


def list_invalid_fields(page):
    return page.locator("[aria-invalid]").evaluate_all("inputs => inputs.map(input => input.name)")


def submit_field(page, label, text):
    expect(page.get_by_label(label)).to_be_focused()
    page.keyboard.type(text)
    page.keyboard.press("Enter")


def test_dropped_file_prompts_for_missing_metadata_then_is_diagnosed(service, page):
    page.goto(service.url)
    drop_file(page, "<b>bearing rpm.csv", "inner_race")
    expect(find_region(page, "Settings")).to_contain_text(
        "<b>bearing rpm.csv: No sample rate in the file. Fill"
    )
    assert list_invalid_fields(page) == ["sample_rate"]
    submit_field(page, "Sample rate", str(SAMPLE_RATE))
    expect(page.get_by_label("Running speed")).to_be_focused()
    assert list_invalid_fields(page) == ["rpm", "bearing"]
    submit_field(page, "Running speed", "1480")
    submit_field(page, "Bearing", "6205")

    expect(find_region(page, "Diagnosis").locator(".headline")).to_have_text("inner_race")
    top_fault_row = find_region(page, "Evidence").locator("tbody tr").first
    expect(top_fault_row).to_contain_text("Inner race13")  # 5.415 x 24.7 Hz = 134 Hz
    assert service.client.list_sensors() == []

    drop_file(page, "next.csv", "outer_race")
    expect(page.get_by_label("Sample rate")).to_be_focused()
    expect(find_region(page, "Diagnosis")).to_be_hidden()
    find_button(page, "Use the last file's settings").click()
    expect(find_region(page, "Diagnosis").locator(".headline")).to_have_text("outer_race")


def test_selected_file_with_two_signals_prompts_for_channel(service, page, tmp_path):
    signals = {"left": simulate_samples("healthy")[0], "right": simulate_samples("flat")[0]}
    savemat(tmp_path / "two.mat", {**signals, "fs": SAMPLE_RATE, "rpm": 1480})
    page.goto(f"{service.url}/#/diagnose")
    with page.expect_file_chooser() as chooser:
        find_button(page, "Choose a file").click()
    chooser.value.set_files(tmp_path / "two.mat")

    submit_field(page, "Channel", "right")
    submit_field(page, "Bearing", "6205")
    expect(find_region(page, "Diagnosis")).to_contain_text("flat line")
    expect(find_region(page, "Diagnosis").locator(".headline")).to_have_text("No diagnosis")
    expect(find_region(page, "Capture")).to_contain_text("too flat for an envelope spectrum")
