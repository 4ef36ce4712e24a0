"""Southeast University's drivetrain data: `<class>_<shaft Hz>_<load>.csv`, in `gearset` and `bearingset`."""

from pathlib import Path

from rotorwatch.replay.datasets.dataset_file import DatasetFile, find_matching_files
from rotorwatch.streams.files.read_options import ReadOptions

GEAR_CLASSES = ("Health", "Chipped", "Miss", "Root", "Surface")
BEARING_CLASSES = ("health", "ball", "comb", "inner", "outer")

# The planetary gearbox's x, y and z, as in ASBR-CL. The other channels are the motor and a second gearbox.
_CHANNELS = ("1", "2", "3")


def list_files(directory: Path) -> list[DatasetFile]:
    """List the gear classes in the paper's order, or the bearing classes if `directory` has no gear faults.

    Labels come from the filenames, because the titles inside some files are wrong.
    """
    matches = find_matching_files(directory, r"([a-z]+)_([23]0)_(\d)\.csv")
    for classes in (GEAR_CLASSES, BEARING_CLASSES):
        labels = {label.lower(): label for label in classes}
        # Both subsets have a healthy file. Use the one in the same directory as the subset's fault files.
        fault_directories = {
            path.parent for path, match in matches if match[1].lower() in labels.keys() - {"health"}
        }
        dataset_files = [
            DatasetFile(
                path,
                label,
                group=label,
                sequence_index=int(match[2] == "30"),
                condition=f"{match[2]}_{match[3]}",
                read_options=ReadOptions(_CHANNELS, 5120.0, int(match[2]) * 60.0),
            )
            for lowercase_label, label in labels.items()
            for path, match in matches
            if match[1].lower() == lowercase_label and path.parent in fault_directories
        ]
        if dataset_files:
            return dataset_files
    return []
