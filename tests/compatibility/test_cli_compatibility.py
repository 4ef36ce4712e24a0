"""Every released command line must still parse."""

import pytest

from tests.compatibility.comparison import Comparison
from tests.compatibility.interfaces import parse_help
from tests.compatibility.release import RELEASES_DIRECTORY

HELP_PATHS = sorted(RELEASES_DIRECTORY.glob("*/help/*.txt"))


@pytest.mark.parametrize("help_path", HELP_PATHS, ids=lambda path: f"{path.parents[1].name}-{path.stem}")
def test_help_released_command_keeps_its_parameters(installation, help_path):
    expected = parse_help(help_path.read_text())
    actual = parse_help(installation.read_help(help_path.stem.split(".")[1:]))
    argument_count = len(expected["arguments"])
    added_parameters = [
        *actual["arguments"][argument_count:],
        *(
            {"name": name, **option}
            for name, option in actual["options"].items()
            if name not in expected["options"]
        ),
    ]
    del actual["arguments"][argument_count:]

    assert "--help" in expected["options"]
    assert list(Comparison().find_differences(expected, actual)) == []
    assert [parameter["name"] for parameter in added_parameters if parameter["required"]] == []
