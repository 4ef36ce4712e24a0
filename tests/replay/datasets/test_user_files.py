import pytest

from rotorwatch.replay.datasets import user_files
from rotorwatch.replay.datasets.dataset_file import DatasetError, load_signals
from rotorwatch.streams.files.errors import MissingSampleRateError
from rotorwatch.streams.files.read_options import ReadOptions
from tests.support.files import format_rows, generate_noise, join_lines

MANIFEST = "file,label,machine,rpm\nb.csv,healthy,pump,1500\nsub/a.csv,chipped,pump,1487.5\n"


def write_csv_files(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(join_lines(*format_rows(generate_noise()[0])))
    return root


def summarize_files(dataset_files):
    return [(file.path.name, file.label, file.group, file.sequence_index) for file in dataset_files]


def test_list_files_derives_label_machine_and_order_from_paths(tmp_path):
    names = ("worn/pump/10.csv", "healthy/pump/9.csv", "healthy/pump/2.csv", "loose/a.csv")
    ignored_names = ("README.md", "loose/.DS_Store", "__MACOSX/loose/a.csv", "loose/photo.JPG")
    assert summarize_files(user_files.list_files(write_csv_files(tmp_path, *names, *ignored_names))) == [
        ("a.csv", "loose", "loose", 0),
        ("2.csv", "healthy", "pump", 0),
        ("9.csv", "healthy", "pump", 1),
        ("10.csv", "worn", "pump", 2),
    ]


def test_load_signals_missing_sample_rate_raises_instead_of_skipping(tmp_path):
    with pytest.raises(MissingSampleRateError):
        list(load_signals(user_files.list_files(write_csv_files(tmp_path, "a.csv"))))


@pytest.mark.parametrize(
    "manifest",
    [
        MANIFEST,
        "\ufeff" + MANIFEST.replace(",", ";").replace("1487.5", "1487,5").replace("\n", "\r\n"),
        "Site 4\n\n" + MANIFEST.replace("file,label", '"File", Label ').replace("/", "\\") + ",,,\n",
    ],
)
def test_list_files_manifest_overrides_paths_and_defaults(tmp_path, manifest):
    (write_csv_files(tmp_path, "sub/a.csv", "b.csv", "unlisted.csv") / "recordings.csv").write_text(manifest)
    dataset_files = user_files.list_files(tmp_path, ReadOptions(sample_rate=1000, rpm=900))
    assert summarize_files(dataset_files) == [
        ("b.csv", "healthy", "pump", 0),
        ("a.csv", "chipped", "pump", 1),
    ]
    assert [file.load_signal().rpm for file in dataset_files] == [1500, 1487.5]


@pytest.mark.parametrize(
    ("old_text", "new_text", "cause"),
    [
        ("b.csv", "c.csv", "line 2: File 'c.csv' not found"),
        ("1500", "1.500", "line 2: Invalid or ambiguous number '1.500'"),
        ("1487.5", "1487,5", "line 3: The row has more cells"),
        ("rpm", "unit", "line 2: Unknown unit"),
        ("chipped", "Healthy", "'healthy' and 'Healthy' differ only in spelling"),
        ("rpm", "speed", "unknown or repeated column 'speed'"),
        ("file", "path", "no column `file`"),
    ],
)
def test_list_files_invalid_manifest_error_names_cause(tmp_path, old_text, new_text, cause):
    write_csv_files(tmp_path, "sub/a.csv", "b.csv")
    (tmp_path / "recordings.csv").write_text(MANIFEST.replace(old_text, new_text))
    with pytest.raises(DatasetError, match=cause):
        user_files.list_files(tmp_path)
