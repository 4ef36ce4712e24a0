import pytest

from tests.conftest import ROOT


@pytest.mark.parametrize(
    "path", [*sorted(ROOT.glob("scripts/*")), ROOT / ".ci/run"], ids=lambda path: path.name
)
def test_script_is_executable_and_has_shebang(path):
    assert path.stat().st_mode & 0o100
    assert path.read_text().startswith("#!/usr/bin/env ")
